#include "cli/pair/indexes.h"

#include <netdb.h>
#include <string.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/pair/document.h"
#include "cli/pair/user.h"
#include "policy/decide/decide.h"
#include "policy/parse/dest.h"
#include "policy/parse/syntax.h"

#define URL_ENDS " \t\n,|<\"'"
#define HTTPS_PORT 443

struct url {
	struct dest dest;
	uint16_t port;
	char *origin;	     /* SCHEME://HOST[:PORT] */
	char *host;	     /* inside */
	char *path;	     /* without the query */
	char *user, *secret; /* or NULL */
	bool on_loopback;
};

static void url_free(struct url *u)
{
	free(u->dest.host.name);
	free(u->origin);
	free(u->host);
	free(u->path);
	free(u->user);
	free(u->secret);
}

static char *unescape(const char *text, size_t len)
{
	struct buf out = { 0 };

	for (size_t i = 0; i < len; i++) {
		const bool escaped = text[i] == '%' && i + 2 < len &&
				     ascii_hex_value(text[i + 1]) >= 0 &&
				     ascii_hex_value(text[i + 2]) >= 0;

		buf_add_char(&out, escaped ? (char)(ascii_hex_value(text[i + 1]) * 16 +
						    ascii_hex_value(text[i + 2])) :
					     text[i]);
		i += escaped ? 2 : 0;
	}
	return buf_take(&out);
}

static bool url_parse(struct url *u, const char *text)
{
	const char *authority = strstr(text, "://") + 3,
		   *path = authority + strcspn(authority, "/?#");
	const char *at = memrchr(authority, '@', (size_t)(path - authority));
	const char *colon = at ? memchr(authority, ':', (size_t)(at - authority)) : NULL;
	const struct host *host = &u->dest.host;
	struct error ignored;

	u->origin = dest_of_url(text);
	if (dest_parse(u->origin, &u->dest, &ignored) < 0 ||
	    (host->kind != HOST_NAME && host->kind != HOST_RANGE))
		return false;
	u->port = u->dest.ports.first ?: u->dest.scheme_port;
	u->path = xstrndup(path, strcspn(path, "?#"));
	u->on_loopback =
		host->name ? !strcmp(host->name, "localhost") : addr_is_loopback(&host->range.addr);
	/* Loopback inside is the sandbox's own. Tools want HTTPS of any other host. */
	u->host =
		u->on_loopback ? xasprintf("index-%u.local.test", u->port) : dest_format_host(host);
	if (colon && colon + 1 < at) {
		u->user = unescape(authority, (size_t)(colon - authority));
		u->secret = unescape(colon + 1, (size_t)(at - colon - 1));
	} else if (at && (colon ?: at) > authority) { /* a token in the user's place */
		u->user = xstrdup("");
		u->secret = unescape(authority, (size_t)((colon ?: at) - authority));
	}
	return true;
}

static void find_in_netrc(struct url *u)
{
	AUTO_FREE char *path = user_path(user_variable("NETRC") ?: "~/.netrc");
	AUTO_FREE char *name = dest_format_host(&u->dest.host);
	AUTO_BUF struct buf text = { 0 };
	const char *user = NULL, *before = "";
	struct error ignored;
	bool ours = false;
	char *rest;

	if (document_read_text(path, &text, &ignored) < 0 || !text.data)
		return;
	for (char *word = strtok_r(text.data, " \t\n", &rest); word && !(user && u->secret);
	     before = word, word = strtok_r(NULL, " \t\n", &rest)) {
		if (strcmp(before, "machine") == 0 || strcmp(word, "default") == 0)
			ours = strcasecmp(word, name) == 0;
		else if (ours && strcmp(before, "login") == 0)
			user = word;
		else if (ours && !u->secret && strcmp(before, "password") == 0)
			u->secret = xstrdup(word);
	}
	u->user = u->secret ? xstrdup(user ?: "token") : NULL;
}

static void add_once(json_t *host, const char *key, const char *value)
{
	if (!json_object_get(host, key))
		json_object_set_new(host, key, json_object());
	json_object_set_new(json_object_get(host, key), value, json_true());
}

/* An index's files lie beside its list of names, so the folder is the one above "simple". */
static char *folder_of_index(const char *path)
{
	char *folder = xstrdup(path);

	while (text_ends_with(folder, "/"))
		*strrchr(folder, '/') = '\0';
	if (text_ends_with(folder, "/simple") || text_ends_with(folder, "/+simple"))
		*strrchr(folder, '/') = '\0';
	return folder;
}

/* A company's mirror is often on a private network, where a name may not lead unasked. */
static void add_private_addresses(json_t *host, const struct url *u)
{
	const struct addrinfo hints = { .ai_socktype = SOCK_STREAM };
	AUTO_FREE char *name = dest_format_host(&u->dest.host);
	char text[ADDR_TEXT_MAX];
	struct addrinfo *all;
	struct endpoint e;

	if (getaddrinfo(name, NULL, &hints, &all) != 0)
		return;
	for (const struct addrinfo *a = all; a; a = a->ai_next) {
		if (endpoint_from_sockaddr(a->ai_addr, &e) && addr_is_private(&e.addr) &&
		    !addr_is_loopback(&e.addr)) {
			e.port = u->port;
			add_once(host, "private", endpoint_format(&e, text));
		}
	}
	freeaddrinfo(all);
}

/* NULL if the policy has rules of its own for the host. */
static json_t *add_host(struct index_set *set, const struct url *u)
{
	const struct target t = { PROTO_TCP, u->dest.host.name, u->dest.host.range.addr, u->port };
	const struct verdict v = decide_connect(set->session->resolved, &t, NULL);
	AUTO_FREE char *place =
		u->on_loopback ? xstrdup(u->host) :
				 dest_format(&u->dest.host, (struct ports){ u->port, u->port });
	AUTO_FREE char *folder = folder_of_index(u->path);
	AUTO_FREE char *post = set->post ? xasprintf("POST %s%s", folder, set->post) : NULL;
	json_t *host;

	if (!u->on_loopback && (v.service || strcmp(v.reason, REASON_CLAIMED) == 0 ||
				strcmp(v.reason, REASON_MAPPED) == 0))
		return NULL;
	set->hosts = set->hosts ?: json_object();
	if (!json_object_get(set->hosts, u->host))
		json_object_set_new(set->hosts, u->host, json_object());
	host = json_object_get(set->hosts, u->host);
	add_once(host, "places", place);
	add_once(host, "folders", folder);
	if (post)
		add_once(host, "posts", post);
	if (u->secret && !json_object_get(host, "secret"))
		json_object_update_new(host,
				       json_pack("{ss ss*}", "secret", u->secret, "user", u->user));
	if (u->on_loopback || (u->secret && u->dest.scheme_port != HTTPS_PORT))
		json_object_set_new(host, "upstream", json_string(u->origin));
	if (strcmp(u->host, "pypi.org") == 0)
		index_set_add_public(set, "https://files.pythonhosted.org");
	return host;
}

void index_set_add_public(struct index_set *set, const char *url)
{
	__attribute__((cleanup(url_free))) struct url u = { 0 };

	if (url_parse(&u, url))
		add_host(set, &u);
}

/* conda may have a token in the path, as /t/TOKEN/CHANNEL, where the gateway cannot attach it. */
static void drop_conda_token(struct url *u)
{
	const char *token = text_after(u->path, "/t/"),
		   *rest = token ? strchrnul(token, '/') : NULL;

	if (!rest)
		return;
	memmove(u->path, rest, strlen(rest) + 1);
	say("warning: the token in the URL of %s%s stays outside, and is not used", u->origin,
	    u->path);
}

/* Appends the URL as it is inside. */
static void add_url(struct index_set *set, const char *text, const struct index_login *login,
		    struct buf *out)
{
	__attribute__((cleanup(url_free))) struct url u = { 0 };
	json_t *host;

	if (!url_parse(&u, text))
		return;
	drop_conda_token(&u);
	if (!u.secret && login && login->secret && *login->secret) {
		u.user = login->user ? xstrdup(login->user) : NULL;
		u.secret = xstrdup(login->secret);
	}
	if (!u.secret)
		find_in_netrc(&u);
	host = add_host(set, &u);
	if (host && !u.on_loopback)
		add_private_addresses(host, &u);
	if (u.on_loopback)
		buf_printf(out, "https://%s", u.host);
	else
		buf_add_str(out, u.origin);
	buf_add_str(out, u.path);
}

char *index_set_add(struct index_set *set, const char *text, const struct index_login *login)
{
	struct buf out = { 0 };

	while (*text) {
		if (text_after_nocase(text, "http://") || text_after_nocase(text, "https://")) {
			AUTO_FREE char *url = xstrndup(text, strcspn(text, URL_ENDS));

			add_url(set, url, login, &out);
			text += strlen(url);
		} else {
			buf_add_char(&out, *text++);
		}
	}
	return buf_take(&out);
}

static void write_each(struct session *s, const char *section, const char *key, json_t *values)
{
	const char *value;
	json_t *unused;

	json_object_foreach(values, value, unused)
		session_add(s, section, key, "%s", value);
}

/* A login often opens more than packages, so it is good only for the folders of the indexes. */
static void write_login(struct session *s, const char *section, json_t *host, unsigned number)
{
	AUTO_FREE char *variable = xasprintf("AGENTRUN_INDEX_SECRET_%u", number), *header = NULL;
	const char *user = json_get_text(host, "user", NULL), *folder;
	AUTO_FREE char *quoted = NULL;
	json_t *unused;

	if (!user)
		header = xstrdup("Authorization: Bearer {secret}");
	else if (!*user)
		header = xstrdup("Authorization: Basic {secret}:");
	else
		header = xasprintf("Authorization: Basic %s:{secret}", user);
	if (setenv(variable, json_get_text(host, "secret", ""), 1) < 0)
		out_of_memory();
	session_add(s, section, "secret", "env:%s", variable);
	session_add(s, section, "header", "%s", quoted = syntax_quote(header));
	json_object_foreach(json_object_get(host, "folders"), folder, unused)
		session_add(s, section, "allow", "GET %s/**", folder);
}

void index_set_finish(struct index_set *set)
{
	struct session *s = set->session;
	unsigned number = 0;
	const char *name;
	json_t *host;

	json_object_foreach(set->hosts, name, host) {
		AUTO_FREE char *section = xasprintf("service " INDEX_SERVICE "%u", ++number);

		write_each(s, "network", "private", json_object_get(host, "private"));
		write_each(s, section, "host", json_object_get(host, "places"));
		write_each(s, section, "allow", json_object_get(host, "posts"));
		if (json_object_get(host, "upstream"))
			session_add(s, section, "upstream", "%s",
				    json_get_text(host, "upstream", ""));
		if (json_object_get(host, "secret"))
			write_login(s, section, host, number);
		else
			session_add(s, section, "allow", "GET /**");
	}
	json_decref(take_ptr(set->hosts));
}
