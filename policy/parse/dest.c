#include "policy/parse/dest.h"

#include <string.h>
#include <strings.h>

#include "base/alloc.h"
#include "policy/decide/name.h"
#include "policy/decide/rules.h"

#define DIGITS "0123456789"

static const struct scheme {
	const char *name;
	enum proto proto;
	uint16_t port;
} schemes[] = {
	{ "tcp", PROTO_TCP, 0 }, { "udp", PROTO_UDP, 0 }, { "http", 0, 80 }, { "https", 0, 443 },
	{ "ws", 0, 80 },	 { "wss", 0, 443 },	  { "ssh", 0, 22 },  { "git", 0, 9418 },
};

static const struct scheme *find_scheme(const char *name)
{
	for (size_t i = 0; i < ARRAY_LEN(schemes); i++)
		if (strcasecmp(schemes[i].name, name) == 0)
			return &schemes[i];
	return NULL;
}

static bool parse_number(const char *text, size_t len, unsigned long max, unsigned long *out)
{
	if (len == 0 || len > 5 || strspn(text, DIGITS) != len)
		return false;
	*out = strtoul(text, NULL, 10);
	return *out <= max;
}

static int parse_ports(const char *text, struct ports *out, struct error *err)
{
	size_t len = strcspn(text, "-");
	const char *end = text[len] ? text + len + 1 : text;
	unsigned long first, last;

	if (strcmp(text, "*") == 0) {
		*out = PORTS_ALL;
		return 0;
	}
	if (!parse_number(text, len, UINT16_MAX, &first) ||
	    !parse_number(end, strlen(end), UINT16_MAX, &last) || first == 0 || first > last)
		return fail(err, EINVAL,
			    "\"%.80s\" is not a port (1 to 65535), a range FIRST-LAST or *", text);
	*out = (struct ports){ (uint16_t)first, (uint16_t)last };
	return 0;
}

static int parse_range(const struct addr *addr, bool written_as_v4, const char *length,
		       struct prefix *out, struct error *err)
{
	unsigned long max = written_as_v4 ? 32 : 128, bits = max;
	char text[ADDR_TEXT_MAX];

	if (length && !parse_number(length, strlen(length), max, &bits))
		return fail(err, EINVAL, "\"/%.80s\" is not a prefix length from 0 to %lu", length,
			    max);
	*out = prefix_of(addr, (unsigned)(bits + 128 - max));
	if (!addr_equal(&out->addr, addr))
		return fail(
			err, EINVAL,
			"the address is not the first of its range; write %s, or the address alone",
			prefix_format(out, text));
	return 0;
}

static const char *why_not_a_name(const char *text)
{
	for (const char *c = text; *c; c++)
		if ((unsigned char)*c >= 0x80)
			return "write an international name in its xn-- form";
	if (*text == '.')
		return "for the names below a domain, write *.DOMAIN";
	if (strchr(text, '*'))
		return "* stands alone, or as the first label: *.DOMAIN";
	if (text[strspn(text, DIGITS)] == '\0')
		return "each port needs its host: HOST:80, HOST:8080";
	if (strchr(DIGITS, *text))
		return "an address is four numbers up to 255, without leading zeros";
	return "a name has labels of up to 63 letters, digits, - and _, and does not end in a number";
}

static int parse_host(char *text, struct host *out, struct error *err)
{
	char *length = text, name[NAME_TEXT_MAX];
	bool wildcard = strncmp(text, "*.", 2) == 0;
	const char *bare = text + (wildcard ? 2 : 0);
	struct addr addr;

	strsep(&length, "/");
	if (addr_parse(text, &addr)) {
		out->kind = HOST_RANGE;
		return parse_range(&addr, !strchr(text, ':'), length, &out->range, err);
	}
	if (!*text)
		return fail(err, EINVAL, "the host is missing");
	if (length)
		return fail(err, EINVAL, "\"%.80s\" is not an address, so it takes no /%s", text,
			    length);
	if (strcmp(text, "*") == 0) {
		out->kind = HOST_ANY;
		return 0;
	}
	if (!name_normalise(bare, strlen(bare), name))
		return fail(err, EINVAL, "\"%.80s\" is not a host: %s", text, why_not_a_name(bare));
	out->kind = wildcard ? HOST_WILDCARD : HOST_NAME;
	out->name = xstrdup(name);
	return 0;
}

/* Takes off a final "/". Only a prefix length may follow any other. */
static int refuse_path(char *text, bool is_url, struct error *err)
{
	size_t len = strlen(text);
	const char *slash;

	if (len > 0 && text[len - 1] == '/')
		text[len - 1] = '\0';
	slash = strchr(text, '/');
	if (!slash || (!is_url && slash[1] && strchr(DIGITS, slash[1])))
		return 0;
	return fail(err, EINVAL, "a rule covers a whole host, not a path; write %.*s",
		    (int)(slash - text), text);
}

/* Leaves the host at `*text`. An IPv6 address has ports only if it has brackets. */
static int cut_ports(char **text, struct ports *out, struct error *err)
{
	char *colon = strchr(*text, ':');

	if (**text == '[') {
		char *close = strchr(++*text, ']');

		if (!close || !colon || colon > close || !strchr(":/", close[1]))
			return fail(err, EINVAL,
				    "brackets are for an IPv6 address: [2001:db8::1]:443");
		memmove(close, close + 1, strlen(close));
		colon = strchr(close, ':');
	} else if (colon && strchr(colon + 1, ':')) {
		colon = strchr(*text, '/') ? strchr(strchr(*text, '/'), ':') : NULL;
	}
	if (!colon)
		return 0;
	*colon = '\0';
	return parse_ports(colon + 1, out, err);
}

int dest_parse(const char *text, struct dest *out, struct error *err)
{
	AUTO_FREE char *copy = xstrdup(text);
	char *rest = copy, *mark = strstr(copy, "://");
	const struct scheme *scheme = NULL;
	struct dest d = { 0 };
	int r;

	if (strchr(text, '@')) /* not quoted, as it may hold a password */
		return fail(err, EINVAL,
			    "a destination has no user or password; write the host alone");
	if (strpbrk(text, " \t;"))
		return fail(err, EINVAL,
			    "\"%.80s\" is not one destination; put commas between "
			    "several, and a space before a comment's \";\"",
			    text);
	if (mark) {
		*mark = '\0';
		rest = mark + 3;
		scheme = find_scheme(copy);
		d.proto = scheme ? scheme->proto : 0;
		d.scheme_port = scheme ? scheme->port : 0;
	}
	r = refuse_path(rest, mark && !d.proto, err);
	r = r ?: cut_ports(&rest, &d.ports, err);
	if (r == 0 && mark && !scheme && !d.ports.first)
		return fail(err, EINVAL, "the port of %.80s:// is not known; write HOST:PORT",
			    copy);
	r = r ?: parse_host(rest, &d.host, err);
	if (r == 0)
		*out = d;
	return r;
}

char *dest_of_url(const char *url)
{
	size_t scheme_len = strcspn(url, ":/?#");
	const char *host, *at;
	size_t len;

	scheme_len = strncmp(url + scheme_len, "://", 3) == 0 ? scheme_len + 3 : 0;
	host = url + scheme_len;
	len = strcspn(host, "/?#\\");
	at = memrchr(host, '@', len);
	if (at) {
		len -= (size_t)(at + 1 - host);
		host = at + 1;
	}
	return xasprintf("%.*s%.*s", (int)scheme_len, url, (int)len, host);
}

char *dest_format_host(const struct host *host)
{
	char text[ADDR_TEXT_MAX];

	if (host->kind == HOST_RANGE)
		return xstrdup(prefix_format(&host->range, text));
	if (host->kind == HOST_ANY)
		return xstrdup("*");
	return xasprintf("%s%s", host->kind == HOST_WILDCARD ? "*." : "", host->name);
}

char *dest_format_ports(struct ports ports)
{
	if (ports.first == 1 && ports.last == UINT16_MAX)
		return xstrdup("*");
	if (ports.first == ports.last)
		return xasprintf("%u", ports.first);
	return xasprintf("%u-%u", ports.first, ports.last);
}

char *dest_format(const struct host *host, struct ports ports)
{
	AUTO_FREE char *name = dest_format_host(host);
	AUTO_FREE char *numbers = NULL;

	if (!ports.first)
		return take_ptr(name);
	numbers = dest_format_ports(ports);
	return xasprintf(!host->name && strchr(name, ':') ? "[%s]:%s" : "%s:%s", name, numbers);
}
