/*
 * A RUN. Its bind, cache and tmpfs mounts are not mounts: their files are put in a root that only
 * this step uses, and what it writes at those paths is left out of its result. So they have their
 * owners, and no folder of the host's is ever open to a Dockerfile.
 */
#include <string.h>
#include <strings.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/path.h"
#include "base/text.h"
#include "store/image/build/builder.h"
#include "store/image/build/destination.h"
#include "store/image/build/paths.h"
#include "store/image/owners_layer.h"

struct mount {
	const json_t *spec;
	struct copy *copy;
	char *real;	       /* its target, from the root and with no symlink */
	char *name;	       /* of a cache, in the store */
	struct snapshot cache; /* open if there is one yet */
};

struct running {
	struct builder *b;
	struct files *files;
	const struct step *step;
	struct mount *mounts;
	size_t n_mounts;
	struct strv omit, stubs;
	struct identity who;
	struct build_job job;
	char *name; /* of the result */
	struct snapshot root, result;
};

static void running_free(struct running *run)
{
	for (size_t i = 0; i < run->n_mounts; i++) {
		free(run->mounts[i].real);
		free(run->mounts[i].name);
		snapshot_close(&run->mounts[i].cache);
	}
	free(run->mounts);
	strv_free(&run->omit);
	strv_free(&run->stubs);
	free(run->who.home);
	strv_free(&run->job.argv);
	strv_free(&run->job.env);
	free(run->job.user);
	free(run->job.secrets);
	free(run->name);
	snapshot_close(&run->root);
	snapshot_close(&run->result);
}

static bool is(const struct mount *m, const char *type)
{
	return strcmp(json_get_text(m->spec, "type", ""), type) == 0;
}

static uint32_t number(const struct mount *m, const char *key)
{
	return (uint32_t)json_integer_value(json_object_get(m->spec, key));
}

/* A mount within another comes after it. */
static int compare_mounts(const void *a, const void *b)
{
	return strcmp(json_get_text(((const struct mount *)a)->spec, "target", ""),
		      json_get_text(((const struct mount *)b)->spec, "target", ""));
}

/* Neither a secret's value nor what a cache holds is part of the key. */
static int name_result(struct running *run, struct error *err)
{
	const json_t *mounts = json_object_get(run->step->spec, "mounts");
	json_t *spec = json_copy(run->step->spec), *keys = json_array();
	int r = 0;

	for (size_t i = 0; r == 0 && i < json_array_size(mounts); i++) {
		struct mount m = { json_array_get(mounts, i), .cache = SNAPSHOT_INIT };

		r = copy_prepare(run->b, run->step, m.spec, &m.copy, err);
		json_array_append_new(keys, json_string(m.copy->key.hex));
		if (is(&m, "secret"))
			json_array_append_new(keys, json_boolean(json_object_get(
							    run->b->request->secrets,
							    json_get_text(m.spec, "id", ""))));
		ARRAY_PUSH(run->mounts, run->n_mounts, m);
	}
	if (run->n_mounts)
		qsort(run->mounts, run->n_mounts, sizeof(*run->mounts), compare_mounts);
	json_object_set_new(spec, "mounts", keys);
	run->name = xasprintf(BUILD_STEP "%s", key_of(json_pack("[ss o]", files_key(run->files).hex,
								run->b->request->conditions, spec))
						       .hex);
	return r;
}

static int add_secret(struct running *run, const struct mount *m, struct error *err)
{
	const char *id = json_get_text(m->spec, "id", "");
	const json_t *value = json_object_get(run->b->request->secrets, id);

	if (!value && json_is_true(json_object_get(m->spec, "required")))
		return fail(err, ENOENT, "the step needs a secret: pass --secret id=%.80s,src=FILE",
			    id);
	if (value && json_object_get(m->spec, "env"))
		strv_setenv(&run->job.env, json_get_text(m->spec, "env", ""),
			    json_string_value(value));
	if (!value || !m->real)
		return 0;
	/* The file is root's, whoever it is meant for. */
	ARRAY_PUSH(run->job.secrets, run->job.n_secrets,
		   (struct build_secret){
			   m->real, json_string_value(value), json_string_length(value),
			   number(m, "mode") | (number(m, "uid") || number(m, "gid") ? 0444 : 0) });
	return 0;
}

static void move_below(char **path, const char *folder)
{
	char *moved = path_join(folder, *path);

	free(*path);
	*path = moved;
}

/* A cache is stored as an image of its own, whose files are linked in below the target. */
static int link_cache(struct destination *to, const struct mount *m, struct error *err)
{
	struct layer *layer;
	int r;

	json_decref(take_ptr(to->draft.base_layers));
	r = image_draft_add_image(&to->draft, &m->cache, err);
	layer = to->draft.layers[to->draft.n_layers - 1];
	for (size_t i = 0; r == 0 && i < layer->n; i++) {
		move_below(&layer->v[i].path, m->real);
		if (layer->v[i].kind == LAYER_HARD_LINK)
			move_below(&layer->v[i].target, m->real);
	}
	return r;
}

static int fill_mount(struct running *run, struct mount *m, struct destination *to,
		      struct error *err)
{
	AUTO_JSON json_t *spec = json_copy((json_t *)m->spec);
	const struct layer_entry folder = { .mode = (uint16_t)(is(m, "cache") ? number(m, "mode") :
							       is(m, "tmpfs") ? 01777 :
										0755),
					    .uid = number(m, "uid"),
					    .gid = number(m, "gid"),
					    .mtime.tv_nsec = UTIME_OMIT };
	int r = is(m, "bind") ? 0 : destination_make_folders(to, m->real, &folder, NULL, err);

	if (r == 0 && is(m, "cache")) {
		m->name = xasprintf(
			BUILD_CACHE "%s",
			key_of(json_pack("[s iii]", json_get_text(m->spec, "id", ""),
					 number(m, "uid"), number(m, "gid"), number(m, "mode")))
				.hex);
		if (!run->b->request->no_cache &&
		    snapshot_open(&m->cache, run->b->request->state, m->name, NULL) == 0)
			return link_cache(to, m, err);
	}
	json_object_set(spec, "dest", json_object_get(spec, "target"));
	return r ?: copy_apply(run->b, m->copy, spec, to, err);
}

static int add_mount(struct running *run, struct mount *m, struct destination *to,
		     struct error *err)
{
	static const struct layer_entry stub = { .mode = 0755, .mtime.tv_nsec = UTIME_OMIT };
	const char *target = json_get_text(m->spec, "target", NULL);
	AUTO_FREE char *parent = NULL;
	int r = target ? destination_find(to, target, true, &m->real, err) : 0;

	if (r < 0 || is(m, "secret"))
		return r < 0 ? r : add_secret(run, m, err);
	if (!*m->real || path_below(m->real, "proc") || path_below(m->real, "sys") ||
	    path_below(m->real, "dev"))
		return is(m, "tmpfs") && strcmp(m->real, "dev/shm") == 0 ?
			       0 :
			       fail(err, EINVAL, "nothing can be mounted on /%.200s", m->real);
	parent = xstrndup(m->real, (size_t)MAX(paths_last_name(m->real) - m->real - 1, 0));
	strv_push(&run->omit, m->real);
	return destination_make_folders(to, parent, &stub, &run->stubs, err) ?:
		       destination_clear(to, m->real, err)		     ?:
		       fill_mount(run, m, to, err);
}

bool is_proxy_variable(const char *name)
{
	static const char *const names[] = { "http_proxy", "https_proxy", "ftp_proxy", "no_proxy",
					     "all_proxy" };

	for (size_t i = 0; i < ARRAY_LEN(names); i++)
		if (strcasecmp(name, names[i]) == 0)
			return true;
	return false;
}

static void describe_job(struct running *run)
{
	const json_t *spec = run->step->spec, *argv = json_object_get(spec, "argv"), *value;
	const struct identity *who = &run->who;
	struct build_job *job = &run->job;
	const char *name;

	for (size_t i = 0; i < json_array_size(argv); i++)
		strv_push(&job->argv, json_string_value(json_array_get(argv, i)));
	strv_setenv(&job->env, "HOME",
		    who->home && *who->home ? who->home :
		    who->uid		    ? "/" :
					      "/root");
	/* These need no ARG, and are no part of the key. */
	json_object_foreach((json_t *)run->b->request->args, name, value)
		if (is_proxy_variable(name))
			strv_setenv(&job->env, name, json_string_value(value));
	json_object_foreach(json_object_get(spec, "env"), name, value)
		strv_setenv(&job->env, name, json_string_value(value));
	job->cwd = json_get_text(spec, "cwd", "/");
	job->offline = json_is_true(json_object_get(spec, "offline"));
	if (who->uid || who->gid)
		job->user = who->plain ? xasprintf("%u", who->uid) :
					 xasprintf("%u:%u", who->uid, who->gid);
}

/* These refuse a file that has several links, as those that two steps share have. */
static bool compresses(const struct strv *argv)
{
	static const char *const programs[] = { "gzip ", "bzip2 ", "xz " };

	for (size_t i = 0; i < argv->n * ARRAY_LEN(programs); i++)
		if (strstr(argv->v[i % argv->n], programs[i / argv->n]))
			return true;
	return false;
}

/* A sandbox puts a tmpfs where its root lacks one of these, and what is written there is lost. */
static int add_usual_folders(struct running *run, struct destination *to, struct error *err)
{
	static const struct layer_entry folders[] = {
		{ (char *)"tmp", .mode = 01777, .mtime.tv_nsec = UTIME_OMIT },
		{ (char *)"root", .mode = 0700, .mtime.tv_nsec = UTIME_OMIT },
		{ (char *)"run", .mode = 0755, .mtime.tv_nsec = UTIME_OMIT },
	};
	int r = 0;

	for (size_t i = 0; r >= 0 && i < ARRAY_LEN(folders); i++) {
		AUTO_FREE char *real = NULL;

		r = destination_find(to, folders[i].path, false, &real, err) ?:
			    destination_make_folders(to, real, &folders[i], &run->stubs, err);
	}
	return MIN(r, 0);
}

static int make_root(struct running *run, struct error *err)
{
	static const struct layer_entry folder = { .mode = 0755, .mtime.tv_nsec = UTIME_OMIT };
	const struct snapshot *settled = &run->files->settled;
	AUTO_DESTINATION struct destination to = DESTINATION_INIT;
	AUTO_FREE char *cwd = NULL;
	int r = files_settle(run->b, run->files, err) ?:
			destination_open(&to, run->b->request->state, settled, err);

	r = r	  ?:
		    destination_identify(&to, json_get_text(run->step->spec, "user", ""), false,
					 &run->who, err);
	if (r < 0)
		return r;
	describe_job(run);
	r = add_usual_folders(run, &to, err);
	for (size_t i = 0; r == 0 && i < run->n_mounts; i++)
		r = add_mount(run, &run->mounts[i], &to, err);
	r = r ?: MIN(destination_find(&to, run->job.cwd, true, &cwd, err), 0);
	r = r ?: destination_make_folders(&to, cwd, &folder, NULL, err);
	to.draft.unshare_data = compresses(&run->job.argv);
	if (r == 0 && (to.layer->n || to.draft.unshare_data))
		r = builder_store(run->b, &to.draft, NULL, &run->root, err);
	run->job.image = run->root.pin >= 0 ? run->root.digest : settled->digest;
	return r;
}

/* `base` may be closed. */
static int store_layer(struct running *run, const struct run_layer *layer, const char *part,
		       const struct snapshot *base, const char *name, struct snapshot *out,
		       struct error *err)
{
	const struct run_layer_options options = { part, &run->omit, part ? NULL : &run->stubs,
						   run->who.uid, run->who.gid };
	AUTO_IMAGE_DRAFT struct image_draft draft = IMAGE_DRAFT_INIT;
	int r = image_draft_open(&draft, run->b->request->state, err);

	if (r == 0 && base->pin >= 0)
		r = image_draft_add_image(&draft, base, err);
	r = r ?: run_layer_add(&draft, layer, &options, err);
	if (r == 0 && part && draft.n_layers == (base->pin >= 0))
		return 0;
	return r ?: builder_store(run->b, &draft, name, out, err);
}

static int collect(const struct run_layer *layer, void *arg, struct error *err)
{
	struct running *run = arg;
	int r = 0;

	for (const struct mount *m = run->mounts; r == 0 && m < run->mounts + run->n_mounts; m++) {
		AUTO_SNAPSHOT struct snapshot cache = SNAPSHOT_INIT;

		if (m->name && !json_is_true(json_object_get(m->spec, "read_only")) &&
		    (m->cache.pin >= 0 || !json_object_get(m->spec, "from")))
			r = store_layer(run, layer, m->real, &m->cache, m->name, &cache, err);
	}
	return r     ?:
		       store_layer(run, layer, NULL, &run->files->settled, run->name, &run->result,
				   err);
}

/* The root of a step is seldom run in again, unless it is an image that FROM names. */
static void drop_owners(const struct running *run)
{
	const struct builder *b = run->b;

	for (size_t i = 0; i < b->plan.n_stages; i++)
		if (b->stages[i].base.pin >= 0 &&
		    strcmp(b->stages[i].base.digest, run->job.image) == 0)
			return;
	(void)!owners_layer_drop(b->request->state, run->job.image, NULL); /* or else gc will */
}

int run_step(struct builder *b, struct files *files, const struct step *step, struct error *err)
{
	__attribute__((cleanup(running_free))) struct running run = {
		b,
		files,
		step,
		.job = { .output = -1, .collect = collect, .arg = &run },
		.root = SNAPSHOT_INIT,
		.result = SNAPSHOT_INIT,
	};
	AUTO_CLOSE int lock = -1;
	int r = name_result(&run, err) ?: builder_look_up(b, run.name, &run.result, &lock, err);

	if (r >= 0 && !b->request->quiet)
		say("line %u%s: %.300s", step->line, r ? ", cached" : "", step->text);
	b->request->n_cached += r > 0;
	if (r == 0 && (r = make_root(&run, err)) == 0) {
		r = b->request->run(&run.job, err);
		drop_owners(&run);
	}
	return r < 0 ? r : files_reset(b, files, &run.result, err);
}
