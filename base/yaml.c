#include "base/yaml.h"

#include <string.h>
#include <yaml.h>

#include "base/alloc.h"
#include "base/json.h"

/* Aliases can make a small document endless. */
#define DEPTH_MAX 16
#define NODES_MAX 1000000

static bool is_null(const yaml_node_t *node)
{
	const char *text = (const char *)node->data.scalar.value;

	return node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
	       (!*text || strcmp(text, "null") == 0 || strcmp(text, "~") == 0);
}

/* NULL past a limit. */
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

int yaml_to_json(const char *text, size_t len, json_t **out, struct error *err)
{
	size_t budget = NODES_MAX;
	yaml_document_t document;
	yaml_parser_t parser;
	int r = 0;

	if (!yaml_parser_initialize(&parser))
		out_of_memory();
	yaml_parser_set_input_string(&parser, (const unsigned char *)text, len);
	if (yaml_parser_load(&parser, &document)) {
		*out = yaml_document_get_root_node(&document) ? to_json(&document, 1, 0, &budget) :
								json_null();
		yaml_document_delete(&document);
		if (!*out)
			r = fail(err, E2BIG, "1: it is too deep or too large, or a key is no text");
	} else {
		r = fail(err, EINVAL, "%zu: %s", parser.problem_mark.line + 1, parser.problem);
	}
	yaml_parser_delete(&parser);
	return r;
}
