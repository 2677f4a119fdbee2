/* Finds a device in the spec folders. A spec is YAML or JSON, and libyaml reads both. */
#include <fcntl.h>
#include <glob.h>
#include <string.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/json.h"
#include "base/text.h"
#include "base/yaml.h"
#include "launcher/devices/cdi.h"

#define DEFAULT_FOLDERS "/etc/cdi:/var/run/cdi"
#define SPEC_MAX (4U << 20)

static json_t *read_spec(const char *path, json_t *warnings)
{
	AUTO_BUF struct buf text = { 0 };
	struct error err;
	json_t *spec = NULL;
	int r;

	if (read_file(AT_FDCWD, path, SPEC_MAX, &text) < 0) {
		cdi_warn(warnings, "cannot read %s: %s", path, strerror(errno));
		return NULL;
	}
	r = yaml_to_json(buf_str(&text), text.len, &spec, &err);
	if (r == -EINVAL) {
		cdi_warn(warnings, "%s:%s", path, err.text);
	} else if (!json_get_text(spec, "kind", NULL) || !json_get_text(spec, "cdiVersion", NULL)) {
		cdi_warn(warnings, "%s is not a CDI spec", path);
		json_decref(take_ptr(spec));
	}
	return spec;
}

/* A later folder's device replaces an earlier one's. Two in one folder are in conflict. */
static void add_devices(json_t *devices, json_t *spec, const char *path, const char *folder)
{
	json_t *device;
	size_t i;

	json_array_foreach(json_object_get(spec, "devices"), i, device) {
		AUTO_FREE char *name = xasprintf("%s=%s", json_get_text(spec, "kind", ""),
						 json_get_text(device, "name", ""));
		json_t *earlier = json_object_get(devices, name);
		bool conflict = strcmp(json_get_text(earlier, "folder", ""), folder) == 0;

		json_object_set_new(devices, name,
				    json_pack("{so so sO* sO* sO*}", "folder",
					      json_from_text(folder), "file", json_from_text(path),
					      "common", json_object_get(spec, "containerEdits"),
					      "own", json_object_get(device, "containerEdits"),
					      "rival",
					      conflict ? json_object_get(earlier, "file") : NULL));
	}
}

static json_t *read_folders(const char *list, json_t *warnings)
{
	AUTO_FREE char *folders = xstrdup(list);
	json_t *devices = json_object();

	for (char *rest = folders, *folder; (folder = strsep(&rest, ":"));) {
		AUTO_FREE char *pattern = xasprintf("%s/*.{json,yaml}", folder);
		glob_t found = { 0 };

		if (*folder && glob(pattern, GLOB_BRACE, NULL, &found) != 0)
			continue;
		for (size_t i = 0; i < found.gl_pathc; i++) {
			AUTO_JSON json_t *spec = read_spec(found.gl_pathv[i], warnings);

			add_devices(devices, spec, found.gl_pathv[i], folder);
		}
		globfree(&found);
	}
	return devices;
}

static int explain_missing(json_t *devices, const char *folders, json_t *warnings,
			   struct error *err)
{
	AUTO_BUF struct buf hint = { 0 };
	const char *name;
	json_t *device;

	if (json_array_size(warnings))
		buf_printf(&hint, "; %s", json_string_value(json_array_get(warnings, 0)));
	if (!json_object_size(devices))
		return fail(err, ENOENT,
			    "no CDI spec in %s has any device%s; for an NVIDIA GPU, run "
			    "sudo nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml",
			    folders, buf_str(&hint));
	buf_printf(&hint, "; there are:");
	json_object_foreach(devices, name, device)
		buf_printf(&hint, " %s", name);
	return fail(err, ENOENT, "no CDI spec in %s has it%s", folders, buf_str(&hint));
}

static void append_once(json_t *list, json_t *edits)
{
	json_t *earlier;
	size_t i;

	json_array_foreach(list, i, earlier)
		if (earlier == edits)
			return;
	if (edits && !json_is_null(edits))
		json_array_append(list, edits);
}

int cdi_find(const char *name, json_t *edits, json_t *warnings, struct error *err)
{
	static json_t *devices;
	const char *chosen = getenv("AGENTRUN_CDI");
	const char *folders = chosen && *chosen ? chosen : DEFAULT_FOLDERS;
	json_t *device;

	devices = devices ?: read_folders(folders, warnings);
	device = json_object_get(devices, name);
	if (!device)
		return explain_missing(devices, folders, warnings, err);
	if (json_object_get(device, "rival"))
		return fail(err, EEXIST, "both %s and %s define it; remove one",
			    json_get_text(device, "rival", ""), json_get_text(device, "file", ""));
	append_once(edits, json_object_get(device, "common"));
	append_once(edits, json_object_get(device, "own"));
	return 0;
}
