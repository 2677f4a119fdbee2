/* `docker load`: an archive is unpacked once, and each of its images is imported from there. */
#include <fcntl.h>

#include "base/alloc.h"
#include "base/text.h"
#include "base/tree.h"
#include "policy/keys/files.h"
#include "store/image/import/import.h"
#include "store/image/import/layout.h"
#include "store/image/import/unpack.h"
#include "store/image/reference.h"

static int load_one(const char *state, const char *folder, const char *tag, const char *unnamed,
		    json_t *loaded, struct error *err)
{
	AUTO_REFERENCE struct reference parsed = { 0 };
	AUTO_SNAPSHOT struct snapshot image = SNAPSHOT_INIT;
	AUTO_FREE char *reference = NULL, *name = NULL;
	int r = tag ? reference_parse(&parsed, tag, err) : 0;

	if (r < 0)
		return r;
	reference = tag ? reference_format(&parsed, false) : NULL;
	name = tag ? image_stored_name(reference) : xstrdup(unnamed);
	r = image_import(&image, state, name, folder, tag, err);
	if (r < 0)
		return r;
	if (reference)
		image_note_origin(&image, name, reference, NULL);
	json_array_append_new(loaded,
			      json_pack("{ss? ss ss}", "reference", reference, "name",
					text_after(name, POLICY_IMAGE), "digest", image.digest));
	return 0;
}

static int load_all(const char *state, int dir, const char *folder, const char *unnamed,
		    json_t *loaded, struct error *err)
{
	AUTO_STRV struct strv tags = { 0 };
	int r;

	if (faccessat(dir, "manifest.json", F_OK, AT_SYMLINK_NOFOLLOW) < 0 &&
	    faccessat(dir, "oci-layout", F_OK, AT_SYMLINK_NOFOLLOW) < 0)
		return fail(err, EBADMSG, "`docker save` did not write this; import a plain root");
	r = layout_tags(dir, &tags, err);
	if (r == 0 && !tags.n)
		return unnamed ? load_one(state, folder, NULL, unnamed, loaded, err) :
				 fail(err, EINVAL, "its image has no tag; pass --name NAME");
	for (size_t i = 0; r == 0 && i < tags.n; i++)
		r = load_one(state, folder, tags.v[i], NULL, loaded, err);
	return r;
}

int image_load(const char *state, int archive, const char *unnamed, json_t *loaded,
	       struct error *err)
{
	AUTO_FREE char *folder = NULL;
	AUTO_CLOSE int dir = snapshot_draft(state, &folder, err);
	int r;

	if (dir < 0)
		return dir;
	r = unpack_into(dir, archive, NULL, err);
	r = r ?: load_all(state, dir, folder, unnamed, loaded, err);
	if (r < 0)
		error_prefix(err, "cannot load the archive");
	(void)!tree_remove(AT_FDCWD, folder, NULL); /* or else a sweep will */
	return r;
}
