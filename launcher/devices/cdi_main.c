/* agentrun-cdi: see cdi.h. */
#include "base/json.h"
#include "launcher/devices/cdi.h"

static int resolve(char **names, json_t *answer, struct error *err)
{
	AUTO_JSON json_t *edits = json_array(), *hooks = json_array();

	for (size_t done = 0; *names; names++) {
		int r = cdi_find(*names, edits, json_object_get(answer, "warnings"), err);

		while (r == 0 && done < json_array_size(edits))
			r = cdi_apply(json_array_get(edits, done++), answer, hooks, err);
		if (r < 0) {
			error_prefix(err, "%s", *names);
			return r;
		}
	}
	cdi_imitate_hooks(hooks, answer);
	return 0;
}

int main(int argc, char **argv)
{
	AUTO_JSON json_t *answer = json_pack("{s[] s[] s[]}", "mounts", "env", "warnings");
	struct error err;

	if (resolve(argv + 1, answer, &err) < 0) {
		json_object_clear(answer);
		json_object_set_new(answer, "error", json_from_text(err.text));
	}
	return json_dumpfd(answer, STDOUT_FILENO, JSON_COMPACT) < 0;
}
