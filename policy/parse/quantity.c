#include "policy/parse/quantity.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "base/alloc.h"
#include "base/text.h"
#include "policy/keys/key.h"

#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define DAY_MS 86400000ULL
#define DURATION_MAX_DAYS 36500 /* so that a deadline in nanoseconds fits in 63 bits */
#define SIZE_UNITS "kmgt"
#define SIZE_MAX_TIB 8192 /* so that a double holds every size exactly */

/* Largest first. The first name is the one that is printed. */
static const struct unit {
	uint64_t ms;
	const char *names[5];
} units[] = {
	{ DAY_MS, { "d", "day", "days" } },
	{ 3600000, { "h", "hr", "hrs", "hour", "hours" } },
	{ 60000, { "m", "min", "mins", "minute", "minutes" } },
	{ 1000, { "s", "sec", "secs", "second", "seconds" } },
	{ 1, { "ms", "msec", "millisecond", "milliseconds" } },
};

static uint64_t unit_ms(const char *name, size_t len)
{
	for (const struct unit *u = units; u < units + ARRAY_LEN(units); u++)
		for (size_t i = 0; i < ARRAY_LEN(u->names) && u->names[i]; i++)
			if (strlen(u->names[i]) == len && strncasecmp(u->names[i], name, len) == 0)
				return u->ms;
	return 0;
}

/* Reads "12", "1.5" or ".5" whatever the locale, and moves past it. */
static bool take_number(const char **at, double *out)
{
	const char *c = *at;
	size_t whole = strspn(c, DIGITS);
	size_t fraction = c[whole] == '.' ? strspn(c + whole + 1, DIGITS) : 0;
	double value = 0, scale = 1;

	for (size_t i = 0; i < whole; i++)
		value = value * 10 + (*c++ - '0');
	c += fraction > 0;
	for (size_t i = 0; i < fraction; i++) {
		scale /= 10;
		value += scale * (*c++ - '0');
	}
	*at = c;
	*out = value;
	return whole + fraction > 0;
}

int quantity_parse_duration(const char *text, uint64_t *ms, struct error *err)
{
	const char *c = text;
	uint64_t previous = 0;
	double total = 0;

	do {
		double number;
		bool has_number = take_number(&c, &number);
		size_t len;
		uint64_t unit;

		c += strspn(c, " \t");
		len = strspn(c, LETTERS);
		unit = !*c && !previous ? 1000 : unit_ms(c, len);
		if (!has_number || !unit || (previous && unit >= previous))
			return fail(err, EINVAL,
				    "\"%.80s\" is not a duration such as 90s, 30m, 1.5h or 1h30m",
				    text);
		total += number * (double)unit;
		previous = unit;
		c += len + strspn(c + len, " \t");
	} while (*c);
	if (total > (double)(DURATION_MAX_DAYS * DAY_MS))
		return fail(err, ERANGE, "\"%.80s\" is more than %d days", text, DURATION_MAX_DAYS);
	*ms = total > 0 && total < 1 ? 1 : (uint64_t)(total * 2 + 1) / 2;
	return 0;
}

char *quantity_format_duration(uint64_t ms)
{
	const struct unit *u = units;

	if (ms == 0)
		return xstrdup("0s");
	while (ms % u->ms)
		u++;
	return xasprintf("%" PRIu64 "%s", ms / u->ms, u->names[0]);
}

int quantity_parse_size(const char *text, uint64_t *bytes, struct error *err)
{
	const char *c = text, *unit;
	double number;
	bool has_number = take_number(&c, &number);

	c += strspn(c, " \t");
	unit = *c ? strchr(SIZE_UNITS, ascii_lower(*c)) : NULL;
	if (unit) {
		number *= (double)(1ULL << 10 * (unit - SIZE_UNITS + 1));
		c += ascii_lower(c[1]) == 'i' ? 2 : 1;
	}
	c += ascii_lower(*c) == 'b';
	if (!has_number || *c || (!unit && strchr(text, '.')))
		return fail(err, EINVAL, "\"%.80s\" is not a size such as 512M, 4G or 1.5GiB",
			    text);
	if (number > (double)((uint64_t)SIZE_MAX_TIB << 40))
		return fail(err, ERANGE, "\"%.80s\" is more than %dT", text, SIZE_MAX_TIB);
	*bytes = (uint64_t)number;
	return 0;
}

char *quantity_format_size(uint64_t bytes)
{
	static const char *const names[] = { "", "K", "M", "G", "T" };
	size_t i = 0;

	for (; bytes && bytes % 1024 == 0 && i + 1 < ARRAY_LEN(names); i++)
		bytes /= 1024;
	return xasprintf("%" PRIu64 "%s", bytes, names[i]);
}

static bool take_none(const struct value *v, uint64_t *field)
{
	if (strcasecmp(v->text, "none") != 0)
		return false;
	*field = LIMIT_NONE;
	return true;
}

static int parse_duration(const struct value *v, void *field, struct error *err)
{
	return quantity_parse_duration(v->text, field, err);
}

static int parse_timeout(const struct value *v, void *field, struct error *err)
{
	int r = take_none(v, field) ? 0 : parse_duration(v, field, err);

	if (r == 0 && *(uint64_t *)field == 0)
		return fail(err, EINVAL,
			    "zero would end the run at once; for no limit, write none");
	if (r < 0)
		return fail(err, -r, "%s; for no limit, write none", err->text);
	return 0;
}

static void format_duration(const struct key *key, const void *field, struct strv *out)
{
	const uint64_t *ms = field;

	strv_take(out, *ms == LIMIT_NONE ? xstrdup("none") : quantity_format_duration(*ms));
}

const struct key_type type_duration = { .parse = parse_duration, .format = format_duration };
const struct key_type type_timeout = { .parse = parse_timeout, .format = format_duration };

/* 2000000, 2_000_000, 2,000,000, 2000k or 2M. A group has three digits, so 1,5 is refused. */
static bool read_count(const char *text, uint64_t *out)
{
	size_t digits = strspn(text, DIGITS);
	uint64_t count = strtoull(text, NULL, 10);
	const char *c = text + digits;

	if (digits == 0)
		return false;
	for (; (*c == '_' || *c == ',') && strspn(c + 1, DIGITS) == 3; c += 4, digits += 3)
		count = count * 1000 + strtoull(c + 1, NULL, 10);
	if (c == text + strspn(text, DIGITS) &&
	    (ascii_lower(*c) == 'k' || ascii_lower(*c) == 'm')) {
		bool millions = ascii_lower(*c++) == 'm';

		count *= millions ? 1000000 : 1000;
		digits += millions ? 6 : 3;
	}
	if (*c || digits > 18)
		return false;
	*out = count;
	return true;
}

static int parse_count(const struct value *v, void *field, struct error *err)
{
	if (take_none(v, field) || read_count(v->text, field))
		return 0;
	return fail(
		err, EINVAL,
		"\"%.80s\" is not a whole number of up to 18 digits, such as 500 or 2M, or none",
		v->text);
}

static void format_count(const struct key *key, const void *field, struct strv *out)
{
	const uint64_t *count = field;

	strv_take(out, *count == LIMIT_NONE ? xstrdup("none") : xasprintf("%" PRIu64, *count));
}

const struct key_type type_count = { .parse = parse_count, .format = format_count };

static int parse_size(const struct value *v, void *field, struct error *err)
{
	int r = take_none(v, field) ? 0 : quantity_parse_size(v->text, field, err);

	if (r == 0 && *(uint64_t *)field == 0)
		return fail(err, EINVAL,
			    "zero would leave the run no room; for no limit, write none");
	return r;
}

static void format_size(const struct key *key, const void *field, struct strv *out)
{
	const uint64_t *bytes = field;

	strv_take(out, *bytes == LIMIT_NONE ? xstrdup("none") : quantity_format_size(*bytes));
}

const struct key_type type_size = { .parse = parse_size, .format = format_size };
