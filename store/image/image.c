/*
 * image.json has:
 *
 *   format                 1
 *   id                     the digest of the configuration; null for a plain root
 *   layers                 the digest of each uncompressed layer, the lowest first
 *   env, working_dir       Env, and WorkingDir or null
 *   user, entrypoint, cmd  User, Entrypoint and Cmd, if the image has them
 *
 * config.json, if it is there, is the configuration byte for byte. Beside the tree, and outside its
 * digest, lie a list of the root's entries and one for each layer (layer/list.c), with the files
 * that a later layer replaced. Later images are put together from these.
 */
#include "store/image/image.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/json.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/keys/files.h"
#include "store/image/draft.h"
#include "store/image/oci.h"
#include "store/image/stored.h"

static json_t *load_document(const struct snapshot *image, const char *name)
{
	AUTO_BUF struct buf text = { 0 };

	return stored_read(image, name, &text) < 0 ? NULL :
						     json_loadb(buf_str(&text), text.len, 0, NULL);
}

/* A bundle can store any tree, so the root is checked before it is opened by its path. */
static json_t *load_info(const struct snapshot *image)
{
	AUTO_FREE char *root = path_join(image->tree, IMAGE_ROOT);
	AUTO_JSON json_t *info = load_document(image, IMAGE_INFO);
	struct stat st;

	if (lstat(root, &st) < 0 || !S_ISDIR(st.st_mode) ||
	    json_integer_value(json_object_get(info, "format")) != IMAGE_FORMAT)
		return NULL;
	return take_ptr(info);
}

static int damaged(const char *name, struct error *err)
{
	return fail(err, EPROTO, "%s is damaged, or from a newer agentrun; import it again", name);
}

/* In a sandbox, another user's files could not be changed, and some not even read. */
static bool runs_in_place(const struct snapshot *image)
{
	AUTO_FREE char *mark = stored_path(image, STORED_FOR_ALL);
	struct stat st;

	return fstat(image->pin, &st) == 0 && st.st_uid == geteuid() && access(mark, F_OK) < 0;
}

/* Opens this store's copy of another store's image, and makes it the first time. */
static int open_copy(struct snapshot *copy, const char *state, const struct snapshot *image,
		     struct error *err)
{
	AUTO_SNAPSHOT_TURN struct snapshot_turn turn = SNAPSHOT_TURN_INIT;
	int r = snapshot_open(copy, state, image->digest, err);

	if (r != -ENOENT || (r = snapshot_take_turn(&turn, state, image->digest, err)) < 0)
		return r;
	r = snapshot_open(copy, state, image->digest, err);
	if (r == -ENOENT)
		r = image_copy(copy, state, NULL, image, false, err);
	if (r == 0 && strcmp(copy->digest, image->digest) != 0) {
		snapshot_close(copy);
		r = fail(err, EUCLEAN, "its files or their modes have changed");
	}
	if (r < 0)
		error_prefix(err, "cannot copy the shared image in %s", image->tree);
	return r == -ENOENT ? -EUCLEAN : r;
}

int image_open(struct snapshot *snapshot, json_t **info, const char *state, const char *name,
	       struct error *err)
{
	AUTO_SNAPSHOT struct snapshot image = SNAPSHOT_INIT;
	AUTO_JSON json_t *parsed = NULL;
	AUTO_FREE char *found = NULL;
	int r = stored_find(&image, &found, state, name, err);

	if (r < 0)
		return r;
	parsed = load_info(&image);
	if (!parsed)
		return damaged(name, err);
	if (stored_is_in(&image, state) || runs_in_place(&image)) {
		*snapshot = image;
		image = (struct snapshot)SNAPSHOT_INIT;
	} else if ((r = open_copy(snapshot, state, &image, err)) < 0) {
		return r;
	}
	if (info)
		*info = take_ptr(parsed);
	return 0;
}

bool image_find_by_config(struct snapshot *image, const char *state, const struct buf *config)
{
	AUTO_FREE char *path = NULL;
	char id[DIGEST_SIZE];

	digest_bytes(buf_str(config), config->len, id);
	path = path_join(STORED_IDS, id);
	if (stored_find_with(image, state, path) && stored_is_in(image, state))
		return true;
	snapshot_close(image);
	return false;
}

int image_config(const struct snapshot *image, json_t **config, struct error *err)
{
	AUTO_JSON json_t *stored = load_document(image, IMAGE_CONFIG), *info = NULL;

	if (json_is_object(stored)) {
		*config = take_ptr(stored);
		return 0;
	}
	info = load_info(image);
	if (!info)
		return damaged(image->digest, err);
	*config =
		json_pack("{ss ss s{sO* sO* sO* sO* ss} s{ss sO*}}", "os", "linux", "architecture",
			  OCI_ARCHITECTURE, "config", "Env", json_object_get(info, "env"), "User",
			  json_object_get(info, "user"), "Entrypoint",
			  json_object_get(info, "entrypoint"), "Cmd", json_object_get(info, "cmd"),
			  "WorkingDir", json_get_text(info, "working_dir", ""), "rootfs", "type",
			  "layers", "diff_ids", json_object_get(info, "layers"));
	return 0;
}

/* Turns a row of snapshot_list() into an image's. */
static void describe(json_t *row, const char *store, bool with_config)
{
	static const char *const settings[][2] = { { "labels", "Labels" },
						   { "healthcheck", "Healthcheck" },
						   { "exposed_ports", "ExposedPorts" } };
	AUTO_FREE char *name = xstrdup(json_get_text(row, "name", ""));
	AUTO_JSON json_t *info = NULL, *config = NULL, *origin = NULL;
	AUTO_SNAPSHOT struct snapshot image = SNAPSHOT_INIT;

	json_object_set_new(row, "name", json_string(text_after(name, POLICY_IMAGE)));
	if (snapshot_open(&image, store, json_get_text(row, "digest", ""), NULL) < 0 ||
	    image_config(&image, &config, NULL) < 0)
		return;
	info = load_info(&image);
	json_object_del(info, "format");
	json_object_update_missing(row, info);
	for (size_t i = 0; i < ARRAY_LEN(settings); i++)
		json_object_set(row, settings[i][0],
				json_object_get(json_object_get(config, "config"), settings[i][1]));
	origin = stored_origin(&image, name);
	json_object_update_missing(row, origin);
	if (with_config)
		json_object_set(row, "config", config);
}

/* All images, or only the one whose name or digest is `only`. */
static int list(const char *state, const char *only, json_t *rows, struct error *err)
{
	AUTO_STRV struct strv states = { 0 };
	AUTO_JSON json_t *seen = json_object();
	int r = stored_states(state, &states, err);

	for (size_t i = 0; r == 0 && i < states.n; i++) {
		AUTO_JSON json_t *all = NULL;

		r = snapshot_list(states.v[i], &all, err);
		for (size_t k = 0; k < json_array_size(all); k++) {
			json_t *row = json_array_get(all, k);
			const char *name = json_get_text(row, "name", "");

			if (!text_after(name, POLICY_IMAGE) || json_object_get(seen, name) ||
			    (only && strcmp(only, name) != 0 &&
			     strcmp(only, json_get_text(row, "digest", "")) != 0))
				continue;
			json_object_set_new(seen, name, json_true());
			if (i > 0)
				json_object_set_new(row, "shared", json_from_text(states.v[i]));
			describe(row, states.v[i], only);
			json_array_append(rows, row);
		}
	}
	return r;
}

int image_list(const char *state, json_t **rows, struct error *err)
{
	AUTO_JSON json_t *found = json_array();
	int r = list(state, NULL, found, err);

	if (r == 0)
		*rows = take_ptr(found);
	return r;
}

int image_inspect(const char *state, const char *name, json_t **row, struct error *err)
{
	AUTO_SNAPSHOT struct snapshot image = SNAPSHOT_INIT;
	AUTO_JSON json_t *rows = json_array();
	AUTO_FREE char *found = NULL;
	int r = stored_find(&image, &found, state, name, err);

	snapshot_close(&image); /* or else it would show as in use */
	r = r ?: list(state, found, rows, err);
	if (r == 0 && !(*row = json_incref(json_array_get(rows, 0))))
		return fail(err, ENOENT, "the image %s has no name any more", found);
	return r;
}

int image_tag(const char *state, const struct snapshot *image, const char *name,
	      const char *reference, struct error *err)
{
	AUTO_SNAPSHOT struct snapshot own = SNAPSHOT_INIT;
	int r = open_copy(&own, state, image, err) ?: snapshot_name(state, &own, name, err);

	if (r == 0 && reference)
		image_note_origin(&own, name, reference, NULL);
	return r;
}

void image_note_origin(const struct snapshot *image, const char *name, const char *reference,
		       const char *manifest)
{
	AUTO_JSON json_t *origin =
		json_pack("{ss ss*}", "reference", reference, "manifest", manifest);
	AUTO_FREE char *folder = stored_path(image, STORED_ORIGINS);
	AUTO_FREE char *path = path_join(folder, name), *text = json_dumps(origin, 0);
	AUTO_FREE char *temporary = xasprintf("%s/.%d", folder, getpid());

	(void)mkdir(folder, 0700);
	if (!text || write_new(AT_FDCWD, temporary, 0600, text, strlen(text)) < 0 ||
	    rename(temporary, path) < 0)
		(void)unlink(temporary);
}

int image_remove(const char *state, const char *name, struct error *err)
{
	AUTO_SNAPSHOT struct snapshot image = SNAPSHOT_INIT;
	AUTO_STRV struct strv names = { 0 };
	AUTO_FREE char *found = NULL;
	int r = -ENOENT;

	stored_names(name, &names);
	for (size_t i = 0; r == -ENOENT && i < names.n; i++)
		r = snapshot_remove(state, names.v[i], err);
	if (r != -ENOENT)
		return r ?: snapshot_sweep(state, &(size_t){ 0 }, err);
	r = stored_find(&image, &found, state, name, err);
	if (r == 0 && digest_is_valid(found))
		return fail(err, EINVAL, "remove an image by its name; `agentrun image ls` has it");
	return r     ?:
		       fail(err, EROFS, "%s is in a store of AGENTRUN_IMAGES, which is only read",
			    name);
}

static int share_origin(const struct snapshot *copy, const struct snapshot *image, const char *name,
			struct error *err)
{
	AUTO_JSON json_t *origin = stored_origin(image, name);
	AUTO_FREE char *folder = stored_path(copy, STORED_ORIGINS), *path = path_join(folder, name);
	const char *reference = json_get_text(origin, "reference", NULL);

	if (!reference)
		return 0;
	image_note_origin(copy, name, reference, json_get_text(origin, "manifest", NULL));
	if (chmod(path, 0644) < 0 || chmod(folder, 0755) < 0)
		return fail_errno(err, "cannot note where %s came from in %s", name, folder);
	return 0;
}

int image_share(const char *state, const char *name, const char *folder, struct error *err)
{
	AUTO_SNAPSHOT struct snapshot image = SNAPSHOT_INIT, copy = SNAPSHOT_INIT;
	AUTO_FREE char *found = NULL, *real = NULL, *runs = NULL;
	int r = stored_find(&image, &found, state, name, err);

	if (r < 0)
		return r;
	if (digest_is_valid(found))
		return fail(err, EINVAL, "share an image by its name; `agentrun image ls` has it");
	if (mkdir(folder, 0755) == 0)
		(void)chmod(folder, 0755);
	else if (errno != EEXIST)
		return fail_errno(err, "cannot make %s", folder);
	real = realpath(folder, NULL);
	if (!real)
		return fail_errno(err, "cannot find %s", folder);
	runs = path_join(real, "runs");
	if (path_below(real, state) || access(runs, F_OK) == 0)
		return fail(err, EINVAL, "%s is in a state directory, which stays private", folder);
	r = image_copy(&copy, real, found, &image, true, err) ?:
		    share_origin(&copy, &image, found, err);
	return r ?: snapshot_sweep(real, &(size_t){ 0 }, err);
}
