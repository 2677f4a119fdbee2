#include "store/run_manifest.h"

#include "base/io.h"
#include "base/json.h"

#define MANIFEST_MAX (64 << 20)

int run_manifest_load(int dir, json_t **manifest, struct error *err)
{
	AUTO_BUF struct buf text = { 0 };
	AUTO_JSON json_t *loaded = NULL;
	int r = read_file(dir, MANIFEST_NAME, MANIFEST_MAX, &text);

	if (r == -ENOENT)
		return fail(err, ENOENT, "it has no files: its sandbox has not started");
	if (r < 0)
		return fail_errno(err, "cannot read its " MANIFEST_NAME);
	loaded = json_loadb(buf_str(&text), text.len, 0, NULL);
	if (!loaded)
		return fail(err, EBADMSG, "its " MANIFEST_NAME " is damaged");
	if (json_integer_value(json_object_get(loaded, "format")) != MANIFEST_FORMAT)
		return fail(err, EPROTO,
			    "its " MANIFEST_NAME
			    " is not in format %d: a newer agentrun may read it",
			    MANIFEST_FORMAT);
	*manifest = take_ptr(loaded);
	return 0;
}
