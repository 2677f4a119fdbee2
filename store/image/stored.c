#include "store/image/stored.h"

#include <fcntl.h>
#include <string.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/io.h"
#include "base/json.h"
#include "base/path.h"
#include "base/text.h"
#include "base/tree_entry.h"
#include "policy/keys/files.h"
#include "store/folders.h"
#include "store/image/reference.h"

#define DOCUMENT_MAX (16U << 20)
#define ORIGIN_MAX 4096
#define DERIVED_LEN_MAX 120

/* The Python package derives the same name, in image_name(). */
char *image_stored_name(const char *reference)
{
	const size_t len =
		strlen(reference) - (text_ends_with(reference, ":latest") ? strlen(":latest") : 0);
	AUTO_FREE char *name = xstrndup(reference, len);
	char hex[SHA256_HEX + 1];

	for (char *c = name; *c; c++)
		if (!ascii_is_alnum(*c) && !strchr("._-", *c))
			*c = '_';
	if (len <= DERIVED_LEN_MAX)
		return xasprintf(POLICY_IMAGE "%s", name);
	sha256_hex(reference, strlen(reference), hex);
	return xasprintf(POLICY_IMAGE "%.100s-%.12s", name, hex);
}

void stored_names(const char *name, struct strv *names)
{
	const char *text = text_after(name, POLICY_IMAGE) ?: name;
	AUTO_REFERENCE struct reference reference = { 0 };

	if (text_after(text, DIGEST_PREFIX)) {
		strv_push(names, text);
		return;
	}
	strv_push(names, name);
	strv_take(names, image_stored_name(text));
	for (int full = 0; full < 2; full++) {
		AUTO_FREE char *spelled = NULL;

		if (!full && reference_parse(&reference, text, NULL) < 0)
			return;
		spelled = reference_format(&reference, full);
		strv_take(names, image_stored_name(spelled));
	}
}

int stored_states(const char *state, struct strv *states, struct error *err)
{
	AUTO_FREE char *list = xstrdup(getenv("AGENTRUN_IMAGES") ?: "");

	strv_push(states, state);
	for (char *rest = list, *folder; (folder = strsep(&rest, ":"));) {
		AUTO_FREE char *real = *folder ? realpath(folder, NULL) : NULL;
		AUTO_FREE char *names = real ? path_join(real, "snapshots/names") : NULL;

		if (!*folder || (real && strv_contains(states, real)))
			continue;
		if (real && access(names, R_OK | X_OK) == 0)
			strv_push(states, real);
		else if (errno == EACCES)
			return fail(err, EACCES,
				    "AGENTRUN_IMAGES has %s, which you cannot read; its owner can "
				    "make a store for others with `agentrun image share`",
				    folder);
		else if (!real || errno != ENOENT)
			return fail(err, EINVAL, "AGENTRUN_IMAGES has %s: %s", folder,
				    strerror(errno));
	}
	return 0;
}

json_t *stored_origin(const struct snapshot *image, const char *name)
{
	AUTO_FREE char *folder = stored_path(image, STORED_ORIGINS),
		       *path = path_join(folder, name);
	AUTO_BUF struct buf text = { 0 };

	if (read_file(AT_FDCWD, path, ORIGIN_MAX, &text) < 0)
		return NULL;
	return json_loadb(buf_str(&text), text.len, 0, NULL);
}

/* To be freed. Text that is no reference stays as it is. */
static char *spell_in_full(const char *text)
{
	AUTO_REFERENCE struct reference reference = { 0 };

	return reference_parse(&reference, text, NULL) < 0 ? xstrdup(text) :
							     reference_format(&reference, true);
}

bool stored_is_from(const struct snapshot *image, const char *name, const char *reference)
{
	AUTO_JSON json_t *origin = stored_origin(image, name);
	AUTO_FREE char *noted = spell_in_full(json_get_text(origin, "reference", ""));
	AUTO_FREE char *wanted = spell_in_full(reference);

	return strcmp(noted, wanted) == 0;
}

/* "a/b_c" and "a_b/c" have one name in the store, and neither may stand in for the other. */
static bool is_namesake(const struct snapshot *image, const char *name, const char *asked)
{
	const char *text = text_after(asked, POLICY_IMAGE) ?: asked;
	AUTO_JSON json_t *origin = NULL;
	AUTO_STRV struct strv names = { 0 };

	if (strcmp(name, asked) == 0 || !strpbrk(text, ":/") || stored_is_from(image, name, text))
		return false;
	origin = stored_origin(image, name);
	stored_names(json_get_text(origin, "reference", ""), &names);
	/* A name that the user chose with --name does not follow from the reference. */
	return strpbrk(names.v[0], ":/") && strv_contains(&names, name);
}

static int find_in(struct snapshot *image, char **found, const char *state,
		   const struct strv *names, struct error *err)
{
	int r = -ENOENT;

	for (size_t i = 0; r == -ENOENT && i < names->n; i++) {
		r = snapshot_open(image, state, names->v[i], err);
		if (r == 0 && is_namesake(image, names->v[i], names->v[0])) {
			snapshot_close(image);
			r = -ENOENT;
		} else if (r == 0) {
			*found = xstrdup(names->v[i]);
		}
	}
	return r;
}

static int no_image(const char *name, struct error *err)
{
	const char *text = text_after(name, POLICY_IMAGE) ?: name;

	if (strpbrk(text, ":/") && !text_after(text, DIGEST_PREFIX))
		return fail(err, ENOENT,
			    "there is no image '%.300s'; `agentrun image pull %.300s` fetches it",
			    text, text);
	return fail(err, ENOENT, "there is no image '%.200s'; `agentrun image ls` lists them",
		    text);
}

int stored_find(struct snapshot *image, char **found, const char *state, const char *name,
		struct error *err)
{
	AUTO_STRV struct strv names = { 0 }, states = { 0 };
	AUTO_FREE char *former = NULL;
	int r;

	stored_names(name, &names);
	r = find_in(image, found, state, &names, err);
	if (r != -ENOENT || (r = stored_states(state, &states, err)) < 0)
		return r;
	for (size_t i = 1; i < states.n; i++) {
		r = find_in(image, found, states.v[i], &names, err);
		if (r < 0 && r != -ENOENT)
			error_prefix(err, "%s", states.v[i]);
		if (r != -ENOENT)
			return r;
	}
	/* A recording names its image by the digest that its own release gave it. */
	former = path_join(STORED_FORMER, names.v[0]);
	if (!digest_is_valid(names.v[0]) || !stored_find_with(image, state, former))
		return no_image(name, err);
	*found = xstrdup(image->digest);
	return 0;
}

bool stored_find_with(struct snapshot *image, const char *state, const char *path)
{
	AUTO_STRV struct strv states = { 0 };

	(void)!stored_states(state, &states, NULL);
	for (size_t i = 0; i < states.n; i++) {
		AUTO_FREE char *folder = path_join(states.v[i], "snapshots/trees");
		AUTO_STRV struct strv trees = { 0 };

		store_list(AT_FDCWD, folder, &trees);
		for (size_t k = 0; k < trees.n; k++) {
			AUTO_FREE char *wanted = xasprintf("%s/%s/%s", folder, trees.v[k], path);
			AUTO_FREE char *digest = xasprintf(DIGEST_PREFIX "%s", trees.v[k]);

			if (access(wanted, R_OK) == 0 &&
			    snapshot_open(image, states.v[i], digest, NULL) == 0)
				return true;
		}
	}
	return false;
}

char *stored_path(const struct snapshot *image, const char *path)
{
	return xasprintf("%.*s%s", (int)(strlen(image->tree) - strlen(SNAPSHOT_TREE)), image->tree,
			 path);
}

/* A bundle can store any tree, so no symlink is followed. */
int stored_read(const struct snapshot *image, const char *name, struct buf *text)
{
	AUTO_CLOSE int tree = kernel_open(AT_FDCWD, image->tree, O_PATH | O_DIRECTORY, 0);
	AUTO_ENTRY struct node file = ENTRY_INIT;
	int r = tree < 0 ? tree : entry_find(&file, tree, name, false);

	if (r == 0 && !S_ISREG(file.st.st_mode))
		return -EINVAL;
	return r ?: entry_read(&file, DOCUMENT_MAX, text);
}

bool stored_is_in(const struct snapshot *image, const char *state)
{
	const char *rest = path_below(image->tree, state);

	return rest && text_after(rest, "snapshots/trees/");
}
