/* A stage's files, and the cache. */
#include <fcntl.h>
#include <string.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/json.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/keys/files.h"
#include "store/image/build/builder.h"
#include "store/image/build/copy.h"
#include "store/image/build/paths.h"

#define LOCK_FILE "snapshots/build.lock"

static int hash_text(const char *bytes, size_t len, void *hash)
{
	sha256_add(hash, bytes, len);
	return 0;
}

struct key key_of(json_t *value)
{
	AUTO_JSON json_t *whole = json_pack("[io]", BUILD_FORMAT, value);
	struct sha256 hash;
	struct key key;

	sha256_init(&hash);
	if (json_dump_callback(whole, hash_text, &hash, JSON_COMPACT | JSON_SORT_KEYS) < 0)
		out_of_memory();
	sha256_finish_hex(&hash, key.hex);
	return key;
}

struct key files_key(const struct files *files)
{
	json_t *parts = json_pack("[s]", files->image.pin >= 0 ? files->image.digest : "");

	for (size_t i = 0; i < files->n_pending; i++)
		json_array_append_new(parts, json_string(files->pending[i]->key.hex));
	return key_of(parts);
}

static struct files *origin_of(struct builder *b, const json_t *spec)
{
	const json_t *from = json_object_get(spec, "from");

	return from ? &b->stages[json_integer_value(from)] : NULL;
}

/* NOLINTBEGIN(misc-no-recursion): a stage copies only from earlier ones */
static int open_origin(struct builder *b, struct files *origin, struct error *err)
{
	const struct stage *stage = &b->plan.stages[origin - b->stages];
	int r;

	if (origin->source.owners)
		return 0;
	r = files_settle(b, origin, err) ?: owners_load(&origin->owners, &origin->settled, err);
	if (r < 0)
		return r;
	origin->source = (struct source){
		.top = kernel_open(origin->settled.pin, SNAPSHOT_TREE "/" IMAGE_ROOT,
				   O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS),
		.name = stage->name	   ?:
				stage->end ? "that stage" :
					     "that image",
		.owners = &origin->owners,
	};
	return origin->source.top < 0 ? fail_errno(err, "cannot open %s", origin->settled.tree) : 0;
}

static int list_sources(struct builder *b, struct copy *copy, bool shallow, struct error *err)
{
	const json_t *spec = copy->spec, *sources = json_object_get(spec, "sources");
	const json_t *patterns = json_object_get(spec, "exclude");
	struct files *origin = origin_of(b, spec);
	AUTO_STRV struct strv exclude = { 0 };
	struct source_request request = {
		.exclude = &exclude,
		.parents = json_is_true(json_object_get(spec, "parents")),
		.literal = json_object_get(spec, "target") != NULL,
		.digests = !origin && !shallow,
		.shallow = shallow,
	};
	int r = origin ? open_origin(b, origin, err) : 0;

	for (size_t i = 0; r == 0 && i < json_array_size(patterns); i++)
		r = patterns_add(&exclude, json_string_value(json_array_get(patterns, i)), err);
	for (size_t i = 0; r == 0 && i < json_array_size(sources); i++) {
		request.path = json_string_value(json_array_get(sources, i));
		if (!paths_is_url(request.path) || !json_is_true(json_object_get(spec, "add")))
			r = source_list(origin ? &origin->source : &b->context, &request,
					&copy->list, err);
		else if (!shallow)
			r = download(b, copy, request.path, &exclude, err);
	}
	copy->listed = true;
	return r;
}

int copy_apply(struct builder *b, struct copy *copy, const json_t *spec, struct destination *to,
	       struct error *err)
{
	const unsigned int line = b->line;
	int r;

	b->line = copy->step->line;
	if (copy->step->kind == STEP_MKDIR)
		r = copy_make_folder(to, copy->spec, err);
	else
		r = (copy->listed ? 0 : list_sources(b, copy, false, err)) ?:
			    copy_files(to, spec ?: copy->spec, &copy->list,
				       !origin_of(b, copy->spec), err);
	if (r == 0)
		b->line = line;
	return r;
}

int files_draft(struct builder *b, struct files *files, struct destination *to, struct error *err)
{
	int r = destination_open(to, b->request->state, &files->image, err);

	for (size_t i = 0; r == 0 && i < files->n_pending; i++)
		r = copy_apply(b, files->pending[i], NULL, to, err);
	return r;
}

static int open_again(const struct builder *b, const struct snapshot *image, struct snapshot *again,
		      struct error *err)
{
	AUTO_FREE char *name = xasprintf(POLICY_IMAGE "%s", image->digest);

	return image_open(again, NULL, b->request->state, name, err);
}

int files_settle(struct builder *b, struct files *files, struct error *err)
{
	AUTO_DESTINATION struct destination to = DESTINATION_INIT;
	int r = 0;

	if (files->settled.pin >= 0)
		return 0;
	if (files->n_pending || files->image.pin < 0)
		r = files_draft(b, files, &to, err);
	if (r == 0 && files->image.pin >= 0 && (!to.layer || !to.layer->n))
		return open_again(b, &files->image, &files->settled, err);
	return r ?: builder_store(b, &to.draft, NULL, &files->settled, err);
}
/* NOLINTEND(misc-no-recursion) */

int copy_check(struct builder *b, const json_t *spec, struct error *err)
{
	struct copy copy = { .spec = spec };
	int r = origin_of(b, spec) ? 0 : list_sources(b, &copy, true, err);

	source_list_free(&copy.list);
	return r;
}

int copy_prepare(struct builder *b, const struct step *step, const json_t *spec, struct copy **out,
		 struct error *err)
{
	const struct files *origin = origin_of(b, spec);
	struct copy *copy = xcalloc(1, sizeof(*copy));
	AUTO_JSON json_t *facts = json_copy((json_t *)spec);
	struct sha256 hash;
	struct key content;
	int r = 0;

	*copy = (struct copy){ .step = step, .spec = spec };
	ARRAY_PUSH(b->copies, b->n_copies, *out = copy);
	if (origin) {
		json_object_set_new(facts, "from", json_string(files_key(origin).hex));
	} else if (!json_object_get(spec, "checksum")) {
		r = list_sources(b, copy, false, err);
		sha256_init(&hash);
		source_list_hash(&copy->list, &hash);
		sha256_finish_hex(&hash, content.hex);
		json_object_set_new(facts, "content", json_string(content.hex));
	}
	copy->key = key_of(take_ptr(facts));
	return r;
}

void files_clear(struct files *files)
{
	snapshot_close(&files->image);
	snapshot_close(&files->settled);
	free(take_ptr(files->pending));
	files->n_pending = 0;
	if (files->source.owners)
		close_fd(&files->source.top);
	files->source.owners = NULL;
	owners_free(&files->owners);
}

int files_reset(struct builder *b, struct files *files, const struct snapshot *image,
		struct error *err)
{
	files_clear(files);
	return image->pin < 0 ? 0 : open_again(b, image, &files->image, err);
}

/* A tree's digest covers no times, so the stamp keeps it apart from one that differs only in them.
 */
int builder_store(struct builder *b, struct image_draft *draft, const char *name,
		  struct snapshot *image, struct error *err)
{
	AUTO_JSON json_t *config =
		json_pack("{ss ss}", "architecture", plan_architecture(), "os", "linux");

	b->wrote = true;
	draft->transient = !name;
	run_layer_stamp(config);
	return image_draft_store(draft, name, config, image, err);
}

/* One byte of the lock file stands for each name, so no file is ever left over. */
static int lock_name(const struct builder *b, const char *name, struct error *err)
{
	AUTO_FREE char *path = path_join(b->request->state, LOCK_FILE);
	AUTO_FREE char *folder = xstrndup(path, (size_t)(paths_last_name(path) - path));
	AUTO_FREE char *digits = xstrndup(strchr(name, ':') + 1, 15);
	struct flock range = { .l_type = F_WRLCK,
			       .l_start = strtoll(digits, NULL, 16),
			       .l_len = 1 };
	AUTO_CLOSE int fd = -1;

	(void)mkdir(folder, 0700);
	fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
	if (fd >= 0 && fcntl(fd, F_OFD_SETLK, &range) == 0)
		return take_fd(&fd);
	if (fd >= 0 && !b->request->quiet)
		say("waiting for another build of the same step");
	if (fd < 0 || TEMP_FAILURE_RETRY(fcntl(fd, F_OFD_SETLKW, &range)) < 0)
		return fail_errno(err, "cannot lock %s", path);
	return take_fd(&fd);
}

int builder_look_up(struct builder *b, const char *name, struct snapshot *image, int *lock,
		    struct error *err)
{
	if (b->request->no_cache)
		return 0;
	if (snapshot_open(image, b->request->state, name, NULL) == 0)
		return 1;
	*lock = lock_name(b, name, err);
	if (*lock < 0)
		return *lock;
	return snapshot_open(image, b->request->state, name, NULL) == 0;
}
