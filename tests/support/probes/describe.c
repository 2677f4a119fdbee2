/* Prints the product's own tables as JSON, for the tests that compare the manual with them. */
#include <jansson.h>
#include <stdio.h>

#include "policy/keys/key.h"
#include "protocol/schema.h"

int main(void)
{
	json_t *events = json_array(), *result = json_array(), *sections = json_object();
	json_t *all =
		json_pack("{so so so}", "events", events, "result", result, "sections", sections);

	for (const struct schema_event *event = schema_events; event->name; event++)
		json_array_append_new(events, json_string(event->name));
	for (const struct schema_field *field = schema_result; field->name; field++)
		json_array_append_new(result, json_string(field->name));
	for (const struct section *const *section = policy_sections; *section; section++) {
		json_t *keys = json_array();

		for (const struct key *key = (*section)->keys; key && key->name; key++)
			json_array_append_new(keys, json_string(key->name));
		json_object_set_new(sections, (*section)->name, keys);
	}

	int r = json_dumpf(all, stdout, 0);
	json_decref(all);
	return r != 0;
}
