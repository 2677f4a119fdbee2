#include "docker/fields.h"

#include <regex.h>
#include <string.h>

#include "base/text.h"

#define EXPRESSION_MAX 256
#define REPEATS_MAX 4

json_t *field(const json_t *object, const char *key)
{
	json_t *found = json_object_get(object, key), *value;
	const char *name;

	if (!found)
		json_object_foreach((json_t *)object, name, value)
			if (strcasecmp(name, key) == 0)
				found = value;
	return json_is_null(found) ? NULL : found;
}

const char *field_text(const json_t *object, const char *key)
{
	return json_string_value(field(object, key)) ?: "";
}

int64_t field_number(const json_t *object, const char *key)
{
	return json_integer_value(field(object, key));
}

bool field_flag(const json_t *object, const char *key)
{
	return json_is_true(field(object, key));
}

bool field_is_set(const json_t *object, const char *key)
{
	const json_t *value = field(object, key);

	return json_is_true(value) || json_number_value(value) != 0 || json_string_length(value) ||
	       json_array_size(value) || json_object_size(value);
}

int field_texts(const json_t *object, const char *key, struct strv *out, struct error *err)
{
	const json_t *value = field(object, key), *entry;
	size_t i;

	if (json_is_string(value))
		strv_push(out, json_string_value(value));
	else if (value && !json_is_array(value))
		return fail(err, EINVAL, "%s must be an array of strings", key);
	json_array_foreach(value, i, entry) {
		if (!json_is_string(entry))
			return fail(err, EINVAL, "%s must be an array of strings", key);
		strv_push(out, json_string_value(entry));
	}
	return 0;
}

/* Clients send either ["a"] or {"a": true}. Returns NULL for anything else. */
static json_t *filter_values(json_t *given)
{
	AUTO_JSON json_t *values = json_array();
	const char *key;
	json_t *value;
	size_t i;

	json_object_foreach(given, key, value)
		json_array_append_new(values, json_string(key));
	json_array_foreach(given, i, value)
		if (!json_is_string(value) || json_array_append(values, value) < 0)
			return NULL;
	return json_is_object(given) || json_is_array(given) ? take_ptr(values) : NULL;
}

int filters_parse(const struct request *request, const char *const *known, json_t **filters,
		  struct error *err)
{
	AUTO_JSON json_t *given = json_loads(query_text(request, "filters", "{}"), 0, NULL);
	AUTO_JSON json_t *parsed = json_object();
	const char *name;
	json_t *values;

	if (!json_is_object(given))
		return fail(err, EINVAL, "invalid filter: filters must be a JSON object");
	json_object_foreach(given, name, values) {
		const char *const *k = known;

		while (*k && strcmp(*k, name) != 0)
			k++;
		if (!*k || json_object_set_new(parsed, name, filter_values(values)) < 0)
			return fail(err, EINVAL, "invalid filter '%s'", name);
	}
	*filters = take_ptr(parsed);
	return 0;
}

bool filters_any(const json_t *filters, const char *name,
		 bool (*matches)(const char *wanted, const void *subject), const void *subject)
{
	const json_t *values = json_object_get(filters, name), *value;
	size_t i;

	json_array_foreach(values, i, value)
		if (matches(json_string_value(value), subject))
			return true;
	return json_array_size(values) == 0;
}

static bool is_equal(const char *wanted, const void *text)
{
	return strcmp(wanted, text) == 0;
}

static bool is_prefix(const char *wanted, const void *text)
{
	return text_after(text, wanted);
}

/* Counted or nested repeats and back references can cost the C library without bound. */
static bool is_simple(const char *expression)
{
	size_t repeats = 0;

	for (const char *at = expression; *at; at++) {
		if (*at == '{' || (*at == '\\' && ascii_is_digit(at[1])))
			return false;
		repeats += *at == '*' || *at == '+';
	}
	return repeats <= REPEATS_MAX && strlen(expression) <= EXPRESSION_MAX;
}

static bool is_found(const char *wanted, const void *text)
{
	bool found = strstr(text, wanted);
	regex_t expression;

	if (found || !is_simple(wanted) ||
	    regcomp(&expression, wanted, REG_EXTENDED | REG_NOSUB) != 0)
		return found;
	found = regexec(&expression, text, 0, NULL, 0) == 0;
	regfree(&expression);
	return found;
}

bool filters_equal(const json_t *filters, const char *name, const char *text)
{
	return filters_any(filters, name, is_equal, text);
}

bool filters_prefix(const json_t *filters, const char *name, const char *text)
{
	return filters_any(filters, name, is_prefix, text);
}

bool filters_search(const json_t *filters, const char *name, const char *text)
{
	return filters_any(filters, name, is_found, text);
}

static bool has_label(const char *wanted, const void *labels)
{
	const size_t len = strcspn(wanted, "=");
	const char *value = json_string_value(json_object_getn(labels, wanted, len));

	return value && (!wanted[len] || strcmp(wanted + len + 1, value) == 0);
}

bool filters_labels(const json_t *filters, const json_t *labels)
{
	const json_t *value;
	size_t i;

	json_array_foreach(json_object_get(filters, "label"), i, value)
		if (!has_label(json_string_value(value), labels))
			return false;
	return !json_array_size(json_object_get(filters, "label!")) ||
	       !filters_any(filters, "label!", has_label, labels);
}
