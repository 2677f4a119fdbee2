/* Finds a device in the spec folders. A spec is YAML or JSON, and libyaml reads both. */
#include <fcntl.h>
#include <glob.h>
#include <string.h>
#include <yaml.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/json.h"
#include "base/text.h"
#include "launcher/devices/cdi.h"

#define DEFAULT_FOLDERS "/etc/cdi:/var/run/cdi"
#define SPEC_MAX (4U << 20)
/* Aliases can make a small document endless. */
#define DEPTH_MAX 16
#define NODES_MAX 1000000

static bool is_null(const yaml_node_t *node)
{
	const char *text = (const char *)node->data.scalar.value;

	return node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
	       (!*text || strcmp(text, "null") == 0 || strcmp(text, "~") == 0);
}

/* Every scalar but null becomes a text, so `name: 0` is the device "0". NULL past a limit. */
static json_t *to_json(yaml_document_t *document, int index, int depth, size_t *budget)
{
	const yaml_node_t *node = yaml_document_get_node(document, index);
	AUTO_JSON json_t *json = NULL;

	if (!node || depth > DEPTH_MAX || (*budget)-- == 0)
		return NULL;
	if (node->type == YAML_SCALAR_NODE)
		return is_null(node) ? json_null() : json_string((char *)node->data.scalar.value);
	if (node->type == YAML_SEQUENCE_NODE) {
		json = json_array();
		for (const int *item = node->data.sequence.items.start;
		     item < node->data.sequence.items.top; item++)
			if (json_array_append_new(json,
						  to_json(document, *item, depth + 1, budget)))
				return NULL;
		return take_ptr(json);
	}
	json = json_object();
	for (const yaml_node_pair_t *pair = node->data.mapping.pairs.start;
	     pair < node->data.mapping.pairs.top; pair++) {
		AUTO_JSON json_t *key = to_json(document, pair->key, depth + 1, budget);

		if (!json_is_string(key) ||
		    json_object_set_new(json, json_string_value(key),
					to_json(document, pair->value, depth + 1, budget)))
			return NULL;
	}
	return take_ptr(json);
}

static json_t *read_spec(const char *path, json_t *warnings)
{
	AUTO_BUF struct buf text = { 0 };
	size_t budget = NODES_MAX;
	yaml_document_t document;
	yaml_parser_t parser;
	json_t *spec = NULL;

	if (read_file(AT_FDCWD, path, SPEC_MAX, &text) < 0) {
		cdi_warn(warnings, "cannot read %s: %s", path, strerror(errno));
		return NULL;
	}
	if (!yaml_parser_initialize(&parser))
		out_of_memory();
	yaml_parser_set_input_string(&parser, (const unsigned char *)buf_str(&text), text.len);
	if (yaml_parser_load(&parser, &document)) {
		spec = to_json(&document, 1, 0, &budget);
		yaml_document_delete(&document);
		if (!json_get_text(spec, "kind", NULL) ||
		    !json_get_text(spec, "cdiVersion", NULL)) {
			cdi_warn(warnings, "%s is not a CDI spec", path);
			json_decref(take_ptr(spec));
		}
	} else {
		cdi_warn(warnings, "%s:%zu: %s", path, parser.problem_mark.line + 1,
			 parser.problem);
	}
	yaml_parser_delete(&parser);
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
