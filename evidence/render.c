/* Events as lines for people. */
#include "evidence/event.h"

#include <stdbool.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/json.h"

#define VALUE_MAX 280 /* bytes shown of a value: any host name fits */

static const struct {
	const char *key;
	int width;
} columns[] = { { "time", 0 }, { "event", 7 }, { "decision", 5 }, { "target", 0 } };

static const char *const unshown[] = { "format", "seq", "run", "prev" };

/* Text that could be mistaken for several fields is shown as a JSON string. */
static bool is_word(const char *text, size_t len)
{
	for (size_t i = 0; i < len; i++)
		if (text[i] <= ' ' || text[i] > '~' || strchr("\"\\=", text[i]))
			return false;
	return len > 0;
}

/* Returns the number of columns used. */
static int print_value(const json_t *value, FILE *out)
{
	const char *text = json_string_value(value);
	AUTO_FREE char *dump = NULL;
	int used = 0;

	if (!text || !is_word(text, json_string_length(value))) {
		dump = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
		text = dump ? dump : "?";
	}
	/* A long table is shown by its length; a long command is worth showing in part. */
	if (json_is_object(json_array_get(value, 0)) && strlen(text) > VALUE_MAX)
		return fprintf(out, "(%zu)", json_array_size(value));
	for (; text[used] && used < VALUE_MAX; used++) {
		if (text[used] == 0x7f) /* the one control character that JSON leaves alone */
			(void)fputs("\\u007F", out);
		else
			(void)fputc(text[used], out);
	}
	if (text[used])
		(void)fputs("...", out);
	return used;
}

static bool is_field(const char *key)
{
	for (size_t i = 0; i < ARRAY_LEN(columns); i++)
		if (strcmp(key, columns[i].key) == 0)
			return false;
	for (size_t i = 0; i < ARRAY_LEN(unshown); i++)
		if (strcmp(key, unshown[i]) == 0)
			return false;
	return true;
}

void render_event(json_t *event, FILE *out)
{
	const char *key;
	json_t *value;
	int gap = 0;

	for (size_t i = 0; i < ARRAY_LEN(columns); i++) {
		value = json_object_get(event, columns[i].key);
		if (!value)
			continue;
		(void)fprintf(out, "%*s", gap, "");
		int used = print_value(value, out);
		gap = 1 + (used < columns[i].width ? columns[i].width - used : 0);
	}
	json_object_foreach(event, key, value) {
		if (!is_field(key) || json_is_null(value))
			continue;

		AUTO_JSON json_t *name = json_from_text(key);
		(void)fprintf(out, "%*s", gap, "");
		print_value(name, out);
		(void)fputc('=', out);
		print_value(value, out);
		gap = 1;
	}
	(void)fputc('\n', out);
}
