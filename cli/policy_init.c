/* `policy init`: a starter policy under which the user's pip and npm work as they do outside. */
#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/buf.h"
#include "base/io.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/output.h"
#include "cli/policy.h"
#include "cli/policy_indexes.h"
#include "policy/parse/dest.h"
#include "policy/parse/syntax.h"

/* Loopback inside is the sandbox's own, so an index on the host's goes by this name. */
#define LOCAL_NAME "index.local.test"

struct starter {
	struct strv files, network; /* lines */
	struct strv env;	    /* "NAME=VALUE" */
	struct strv notes;
};

static void starter_free(struct starter *s)
{
	strv_free(&s->files);
	strv_free(&s->network);
	strv_free(&s->env);
	strv_free(&s->notes);
}

static void add_once(struct strv *lines, char *line)
{
	if (strv_contains(lines, line))
		free(line);
	else
		strv_take(lines, line);
}

/* A variable that repeats is a list, with spaces. */
static void add_variable(struct starter *s, const char *name, const char *value)
{
	size_t len = strlen(name);

	for (char **entry = s->env.v; entry && entry < s->env.v + s->env.n; entry++) {
		if (strncmp(*entry, name, len) == 0 && (*entry)[len] == '=') {
			AUTO_FREE char *before = *entry;

			*entry = xasprintf("%s %s", before, value);
			return;
		}
	}
	strv_take(&s->env, xasprintf("%s=%s", name, value));
}

/* A company's mirror is often on a private network, where an allowed name may not lead unasked. */
static void add_private_addresses(struct starter *s, const char *name, struct ports ports)
{
	const struct addrinfo hints = { .ai_socktype = SOCK_STREAM };
	struct addrinfo *all;
	struct endpoint e;

	if (getaddrinfo(name, NULL, &hints, &all) != 0)
		return;
	for (const struct addrinfo *a = all; a; a = a->ai_next) {
		char text[ADDR_TEXT_MAX];

		if (!endpoint_from_sockaddr(a->ai_addr, &e) || !addr_is_private(&e.addr))
			continue;
		e.port = ports.first;
		add_once(&s->network,
			 xasprintf("private = %s ; %s", endpoint_format(&e, text), name));
	}
	freeaddrinfo(all);
}

/* Adds the rule that reaches `d`, and returns the HOST[:PORT] that stands for it inside. */
static char *add_rule(struct starter *s, const struct dest *d)
{
	uint16_t port = d->ports.first ?: d->scheme_port;
	AUTO_FREE char *dest = dest_format(&d->host, (struct ports){ port, port });

	if (d->host.name ? !strcmp(d->host.name, "localhost") :
			   addr_is_loopback(&d->host.range.addr)) {
		add_once(&s->network, xasprintf("map = " LOCAL_NAME ":%u -> %s", port, dest));
		return xasprintf(LOCAL_NAME ":%u", port);
	}
	add_once(&s->network, xasprintf("allow = %s", dest));
	if (d->host.name)
		add_private_addresses(s, d->host.name, (struct ports){ port, port });
	return dest_format(&d->host, d->ports);
}

/* `variable` may be NULL. */
static void add_url(struct starter *s, const char *variable, const char *url)
{
	AUTO_FREE char *origin = dest_of_url(url);
	AUTO_FREE char *name = NULL;
	AUTO_FREE char *host = NULL;
	AUTO_FREE char *inside = NULL;
	const char *authority = strstr(url, "://"), *path;
	struct dest d = { 0 };
	struct error err;
	bool usable =
		authority && !strncasecmp(url, "http", 4) && dest_parse(origin, &d, &err) == 0;

	name = d.host.name;
	if (!usable || !(d.host.kind == HOST_NAME || d.host.kind == HOST_RANGE)) {
		add_once(&s->notes,
			 xasprintf("left out %s: it is not an HTTP URL", variable ?: "a host"));
		return;
	}
	host = add_rule(s, &d);
	if (!variable)
		return;
	path = authority + 3 + strcspn(authority + 3, "/?#");
	inside = xasprintf("%.*s://%s%.*s", (int)(authority - url), url, host,
			   (int)strcspn(path, "?#"), path);
	add_variable(s, variable, inside);
	if (memchr(authority, '@', (size_t)(path - authority)) || strchr(path, '?'))
		add_once(&s->notes, xasprintf("left out the login for %s", origin));
	/* pip passes over a plain HTTP index unless it is told to trust it. */
	if (d.scheme_port == 80 && strncmp(variable, "PIP_", 4) == 0)
		add_variable(s, "PIP_TRUSTED_HOST", host);
}

static void add_certificates(struct starter *s, const char *variable, const char *path)
{
	AUTO_FREE char *quoted = syntax_quote(path);

	if (*path != '/')
		return;
	add_once(&s->files, xasprintf("read = optional:%s", quoted));
	add_variable(s, variable, path);
}

static void add_each(struct starter *s, const struct strv *entries,
		     void (*add)(struct starter *s, const char *variable, const char *value))
{
	for (size_t i = 0; i < entries->n; i++) {
		AUTO_FREE char *variable = xstrndup(entries->v[i], strcspn(entries->v[i], "="));

		add(s, variable, entries->v[i] + strlen(variable) + 1);
	}
}

static void print_lines(struct buf *out, const char *head, const struct strv *lines)
{
	buf_add_str(out, head);
	for (size_t i = 0; i < lines->n; i++)
		buf_printf(out, "%s\n", lines->v[i]);
}

static char *starter_format(const struct starter *s)
{
	struct buf out = { 0 };

	buf_add_str(&out, "; Use it with: agentrun -p THIS-FILE -- COMMAND\n\n"
			  "[policy]\nextends = dev ; the toolchains under HOME\n\n"
			  "[limits]\nwall = 1h\n");
	print_lines(&out, "\n[files]\n; hide = .env\n", &s->files);
	print_lines(
		&out,
		"\n[network]\n; Nothing else is reachable. A run ends by naming what it was refused.\n",
		&s->network);
	buf_add_str(&out, "\n[env]\n; pass = NAME\n");
	for (size_t i = 0; i < s->env.n; i++) {
		AUTO_FREE char *quoted = syntax_quote(s->env.v[i]);

		buf_printf(&out, "set = %s\n", quoted);
	}
	return buf_take(&out);
}

static int write_starter(const char *path, const char *text, struct error *err)
{
	int r = write_new(AT_FDCWD, path, 0666, text, strlen(text));

	if (r == -EEXIST)
		return fail(err, EEXIST, "%s exists; name a new file", path);
	return r < 0 ? fail_errno(err, "cannot write %s", path) : 0;
}

int policy_cmd_init(struct invocation *call, struct error *err)
{
	__attribute__((cleanup(indexes_free))) struct indexes indexes = { 0 };
	__attribute__((cleanup(starter_free))) struct starter s = { 0 };
	const char *path = call->operands[0];
	AUTO_FREE char *text = NULL;
	int r;

	if (path && strcmp(path, "-") == 0)
		path = NULL;
	r = indexes_find(&indexes, err);
	if (r < 0)
		return r;
	add_each(&s, &indexes.urls, add_url);
	add_each(&s, &indexes.ca, add_certificates);
	for (size_t i = 0; i < indexes.helpers.n; i++)
		add_url(&s, NULL, indexes.helpers.v[i]);
	if (s.network.n == 0)
		strv_push(&s.notes,
			  "found no index of pip's or npm's, so the policy allows no host");
	text = starter_format(&s);
	r = path ? write_starter(path, text, err) : 0;
	if (r < 0)
		return r;

	for (size_t i = 0; i < s.notes.n; i++)
		say("%s", s.notes.v[i]);
	if (policy_settings.json)
		command_print_json_line(json_pack("{soso}", "file", json_from_text(path), "policy",
						  json_from_text(text)));
	else if (path)
		say("wrote %s", path);
	else
		printf("%s", text);
	return 0;
}
