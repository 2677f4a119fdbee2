#include "docker/prune.h"

#include <math.h>
#include <string.h>
#include <time.h>

#include "base/text.h"
#include "docker/engine.h"
#include "policy/parse/quantity.h"

int64_t time_parse(const char *text)
{
	struct tm parts = { 0 }, zone = { 0 };
	const char *rest = strptime(text, "%Y-%m-%d", &parts);

	if (rest && *rest && (rest = strptime(rest, "T%H:%M:%S", &parts)))
		(void)strptime(rest + strspn(rest, ".0123456789"), "%z", &zone);
	return rest ? timegm(&parts) - zone.tm_gmtoff : 0;
}

int filters_until(const json_t *filters, double *until, struct error *err)
{
	const char *text = json_string_value(json_array_get(json_object_get(filters, "until"), 0));
	uint64_t ms;

	if (!text)
		*until = INFINITY;
	else if (ascii_is_digit(*text) && !text[strspn(text, ".0123456789")])
		*until = strtod(text, NULL);
	else if (quantity_parse_duration(text, &ms, NULL) == 0)
		*until = (double)engine_now() / 1e9 - (double)ms / 1e3;
	else if ((*until = (double)time_parse(text)) == 0)
		return fail(err, EINVAL, "invalid filter 'until=%s': give a time or a duration",
			    text);
	return 0;
}

static bool asks_for(const char *wanted, const void *value)
{
	return (strcmp(wanted, "1") == 0 || strcasecmp(wanted, "true") == 0) ==
	       *(const bool *)value;
}

bool filters_flag(const json_t *filters, const char *name, bool value)
{
	return filters_any(filters, name, asks_for, &value);
}
