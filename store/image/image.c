#include "store/image/image.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/json.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/keys/files.h"

#define INFO_MAX (16U << 20)

static int explain(int r, const char *name, struct error *err)
{
	if (r != -ENOENT)
		return r;
	return fail(err, ENOENT, "there is no image '%.200s'; `agentrun image ls` lists them",
		    text_after(name, POLICY_IMAGE));
}

/* A bundle can store any tree, so an image's entries are checked before they are opened by path. */
static bool holds(const char *tree, const char *name, mode_t type)
{
	AUTO_FREE char *path = path_join(tree, name);
	struct stat st;

	return lstat(path, &st) == 0 && (st.st_mode & S_IFMT) == type;
}

int image_open(struct snapshot *snapshot, json_t **info, const char *state, const char *name,
	       struct error *err)
{
	AUTO_BUF struct buf text = { 0 };
	AUTO_JSON json_t *parsed = NULL;
	AUTO_FREE char *path = NULL;
	const char *digest = text_after(name, POLICY_IMAGE "sha256:");
	int r = snapshot_open(snapshot, state, digest ? name + strlen(POLICY_IMAGE) : name, err);

	if (r < 0)
		return explain(r, name, err);
	path = path_join(snapshot->tree, IMAGE_INFO);
	if (holds(snapshot->tree, IMAGE_ROOT, S_IFDIR) &&
	    holds(snapshot->tree, IMAGE_INFO, S_IFREG) &&
	    read_file(AT_FDCWD, path, INFO_MAX, &text) == 0)
		parsed = json_loads(buf_str(&text), 0, NULL);
	if (json_integer_value(json_object_get(parsed, "format")) != IMAGE_FORMAT) {
		snapshot_close(snapshot);
		return fail(err, EPROTO, "%s is damaged, or from a newer agentrun; import it again",
			    name);
	}
	*info = take_ptr(parsed);
	return 0;
}

int image_list(const char *state, json_t **list, struct error *err)
{
	AUTO_JSON json_t *all = NULL;
	int r = snapshot_list(state, &all, err);

	if (r < 0)
		return r;
	*list = json_array();
	for (size_t i = 0; i < json_array_size(all); i++) {
		json_t *entry = json_array_get(all, i);
		const char *name = json_get_text(entry, "name", "");
		AUTO_SNAPSHOT struct snapshot snapshot = SNAPSHOT_INIT;
		AUTO_JSON json_t *info = NULL;

		if (!text_after(name, POLICY_IMAGE))
			continue;
		if (image_open(&snapshot, &info, state, name, NULL) == 0) {
			json_object_del(info, "format");
			json_object_update(entry, info);
		}
		json_object_set_new(entry, "name", json_string(text_after(name, POLICY_IMAGE)));
		json_array_append(*list, entry);
	}
	return 0;
}

int image_remove(const char *state, const char *name, struct error *err)
{
	size_t freed = 0;

	return explain(snapshot_remove(state, name, err), name, err) ?:
		       snapshot_sweep(state, &freed, err);
}
