#include <fcntl.h>
#include <string.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/path.h"
#include "base/text.h"
#include "base/tree.h"
#include "policy/keys/files.h"
#include "store/image/build/builder.h"
#include "store/image/build/destination.h"
#include "store/image/owners_layer.h"
#include "store/image/pull/pull.h"
#include "store/image/reference.h"
#include "store/image/stored.h"

#define ATTEMPTS_MAX 3

static bool fits(const json_t *config, const char *platform)
{
	AUTO_FREE char *own = xasprintf("linux/%s", json_get_text(config, "architecture", ""));

	return !platform || text_after(platform, own) || !strchr(platform, '/');
}

/* A Dockerfile must not replace an image of another reference, nor one for this machine. */
static bool may_take_name(const char *state, const char *reference, const char *platform)
{
	AUTO_FREE char *name = image_stored_name(reference);
	AUTO_SNAPSHOT struct snapshot holder = SNAPSHOT_INIT;

	if (platform &&
	    !path_below(text_after(platform, "linux/") ?: platform, plan_architecture()))
		return false;
	return snapshot_open(&holder, state, name, NULL) < 0 ||
	       stored_is_from(&holder, name, reference);
}

/* An image that cannot have its usual name goes into the build's cache. */
static int pull_base(const struct builder *b, struct snapshot *image, const char *text,
		     const char *platform, struct error *err)
{
	const char *state = b->request->state;
	AUTO_REFERENCE struct reference parsed = { 0 };
	AUTO_FREE char *reference = NULL, *cached = NULL;
	int r = reference_parse(&parsed, text, err);

	if (r < 0)
		return r;
	reference = reference_format(&parsed, false);
	if (!may_take_name(state, reference, platform)) {
		cached = xasprintf(BUILD_STEP "%s",
				   key_of(json_pack("[ss?]", reference, platform)).hex);
		if (!b->request->pull && snapshot_open(image, state, cached, NULL) == 0)
			return 0;
	}
	if (b->request->admit_pull && (r = b->request->admit_pull(reference, err)) < 0)
		return r;
	if (!b->request->quiet)
		say("pulling %s", text);
	return image_pull(image, state,
			  &(struct pull_request){
				  .reference = reference, .name = cached, .platform = platform },
			  err);
}

static int find_image(void *arg, size_t stage, const char *reference, const char *platform,
		      json_t **config, struct error *err)
{
	struct builder *b = arg;
	struct snapshot *image = &b->stages[stage].base;
	const char *state = b->request->state;
	AUTO_FREE char *name = xasprintf(POLICY_IMAGE "%s", reference);
	int r = b->request->pull ? -ENOENT : image_open(image, NULL, state, name, err);

	r = r ?: image_config(image, config, err);
	if (r == 0 && fits(*config, platform))
		return 0;
	if (r < 0 && r != -ENOENT)
		return r;
	json_decref(take_ptr(*config));
	snapshot_close(image);
	r = pull_base(b, image, reference, platform, err);
	return r ?: image_config(image, config, err);
}

/* A source that is missing should not come to light only after an hour of other steps. */
static int check_sources(struct builder *b, const struct stage *stage, struct error *err)
{
	int r = 0;

	for (const struct step *s = stage->steps; r == 0 && s < stage->steps + stage->n_steps;
	     s++) {
		const json_t *mounts = json_object_get(s->spec, "mounts");

		b->line = s->line;
		r = copy_check(b, s->spec, err);
		for (size_t i = 0; r == 0 && i < json_array_size(mounts); i++)
			r = copy_check(b, json_array_get(mounts, i), err);
	}
	return r;
}

static int build_stage(struct builder *b, size_t index, struct error *err)
{
	const struct stage *stage = &b->plan.stages[index];
	const struct files *parent =
		stage->parent ? &b->stages[stage->parent - b->plan.stages] : NULL;
	struct files *files = &b->stages[index];
	int r = files_reset(b, files, parent ? &parent->image : &files->base, err);
	struct copy *copy;

	for (size_t i = 0; parent && i < parent->n_pending; i++)
		ARRAY_PUSH(files->pending, files->n_pending, parent->pending[i]);
	for (const struct step *s = stage->steps; r == 0 && s < stage->steps + stage->n_steps;
	     s++) {
		b->line = s->line;
		if (s->kind == STEP_RUN) {
			r = run_step(b, files, s, err);
			continue;
		}
		if (!b->request->quiet)
			say("line %u: %.300s", s->line, s->text);
		r = copy_prepare(b, s, s->spec, &copy, err);
		ARRAY_PUSH(files->pending, files->n_pending, copy);
	}
	return r;
}

static int finish(struct builder *b, size_t index, struct snapshot *image, struct error *err)
{
	AUTO_JSON json_t *config = json_deep_copy(b->plan.stages[index].config);
	json_t *settings = json_object_get(config, "config");
	AUTO_DESTINATION struct destination to = DESTINATION_INIT;
	struct files *files = &b->stages[index];
	AUTO_FREE char *name = NULL;
	AUTO_CLOSE int lock = -1;
	int r;

	b->line = 0;
	if (json_object_size(b->request->labels) &&
	    !json_is_object(json_object_get(settings, "Labels")))
		json_object_set_new(settings, "Labels", json_object());
	json_object_update(json_object_get(settings, "Labels"), (json_t *)b->request->labels);
	name = xasprintf(BUILD_STEP "%s",
			 key_of(json_pack("[sO]", files_key(files).hex, config)).hex);
	r = builder_look_up(b, name, image, &lock, err);
	if (r != 0)
		return MIN(r, 0);
	b->wrote = true;
	run_layer_stamp(config);
	r = files_draft(b, files, &to, err);
	to.draft.unshare_data = true;
	return r ?: image_draft_store(&to.draft, name, config, image, err);
}

static int follow_plan(struct builder *b, struct snapshot *image, struct error *err)
{
	const struct build_plan *plan = &b->plan;
	int r = 0;

	b->request->n_cached = 0;
	for (size_t i = 0; r == 0 && i < plan->n_order; i++)
		r = check_sources(b, &plan->stages[plan->order[i]], err);
	for (size_t i = 0; r == 0 && i < plan->n_order; i++)
		r = build_stage(b, plan->order[i], err);
	return r ?: finish(b, plan->order[plan->n_order - 1], image, err);
}

static void warn_of_unused(const struct builder *b)
{
	const json_t *value;
	const char *name;

	json_object_foreach((json_t *)b->request->args, name, value)
		if (!json_object_get(b->plan.args, name) && !is_proxy_variable(name))
			say("warning: --build-arg %s has no effect, since no ARG of this build has that name",
			    name);
	json_object_foreach((json_t *)b->request->secrets, name, value)
		if (!json_object_get(b->plan.secrets, name))
			say("warning: --secret id=%s has no effect, since no RUN of this build mounts it",
			    name);
}

static int plan_and_build(struct builder *b, struct snapshot *image, struct error *err)
{
	const struct plan_request request = { &b->dockerfile, b->request->args, b->request->target,
					      find_image, b };
	int r = build_plan_make(&b->plan, &request, err);

	b->line = b->plan.line;
	if (r < 0)
		return r;
	if (!b->request->quiet)
		warn_of_unused(b);
	/* A file that is edited between its hashing and its copying would go under a wrong key. */
	for (int attempt = 1; (r = follow_plan(b, image, err)) == -ESTALE && attempt < ATTEMPTS_MAX;
	     attempt++)
		if (!b->request->quiet)
			say("the context has changed; starting again");
	return r;
}

static void builder_free(struct builder *b)
{
	for (size_t i = 0; i < ARRAY_LEN(b->stages); i++) {
		files_clear(&b->stages[i]);
		snapshot_close(&b->stages[i].base);
	}
	for (size_t i = 0; i < b->n_copies; i++) {
		source_list_free(&b->copies[i]->list);
		free(b->copies[i]);
	}
	if (b->scratch >= 0)
		(void)!tree_remove(AT_FDCWD, b->scratch_path, NULL); /* or else a sweep will */
	close_fd(&b->scratch);
	close_fd(&b->context.top);
	strv_free(&b->context.ignore);
	strv_free(&b->context.omit);
	build_plan_free(&b->plan);
	dockerfile_free(&b->dockerfile);
	free(b->scratch_path);
	free(b->copies);
	free(b->file);
}

int image_build(struct snapshot *image, struct build_request *request, struct error *err)
{
	AUTO_FREE struct builder *b = xcalloc(1, sizeof(*b));
	int r;

	b->request = request;
	b->scratch = b->context.top = -1;
	for (struct files *f = b->stages; f < b->stages + ARRAY_LEN(b->stages); f++)
		f->base = f->image = f->settled = (struct snapshot)SNAPSHOT_INIT;
	r = context_open(b, err);
	if (r == 0 && (r = plan_and_build(b, image, err)) < 0) {
		if (b->line)
			error_prefix(err, "%s:%u", b->file, b->line);
		else
			error_prefix(err, "%s", b->file);
	}
	builder_free(b);
	if (b->wrote)
		(void)!snapshot_sweep(request->state, &(size_t){ 0 }, NULL); /* or else gc will */
	return r;
}

int image_build_prune(const char *state, size_t *count, struct error *err)
{
	AUTO_JSON json_t *all = NULL;
	int r = snapshot_list(state, &all, err);

	for (size_t i = 0; r == 0 && i < json_array_size(all); i++) {
		const char *name = json_get_text(json_array_get(all, i), "name", "");

		/* One that is in use stays. */
		if (text_after(name, BUILD_STEP) || text_after(name, BUILD_CACHE))
			*count += snapshot_remove(state, name, NULL) == 0;
	}
	return r ?: snapshot_sweep(state, &(size_t){ 0 }, err) ?: owners_layer_sweep(state, err);
}
