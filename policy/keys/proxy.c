/* Parses `network.proxy`. No message quotes the part before the "@": it may be a password. */
#include "policy/keys/proxy.h"

#include <string.h>

#include "base/alloc.h"
#include "base/buf.h"
#include "base/text.h"
#include "policy/decide/url_path.h"
#include "policy/keys/key.h"
#include "policy/parse/dest.h"

#define FORM "http://[USER[:PASSWORD]@]HOST:PORT"

/* NULL if an escape is malformed, or stands for a control character. */
static char *percent_decode(const char *text)
{
	AUTO_BUF struct buf out = { 0 };

	for (; *text; text++) {
		int c = *text == '%' ? url_escape_at(text, strnlen(text, 3)) : (unsigned char)*text;

		text += *text == '%' && c >= 0 ? 2 : 0;
		if (c < ' ' || c == 0x7f)
			return NULL;
		buf_add_char(&out, (char)c);
	}
	return buf_take(&out);
}

static int parse_login(const struct value *v, char *login, struct policy_proxy *proxy,
		       struct error *err)
{
	proxy->user = percent_decode(strsep(&login, ":"));
	proxy->password = login ? percent_decode(login) : NULL;
	if (!proxy->user || !*proxy->user || strchr(proxy->user, ':') ||
	    (login && !proxy->password))
		return fail(err, EINVAL, "the user or password is malformed; write a %% as %%25");
	if (login && v->source->file)
		proxy->password_file = xstrdup(v->source->file);
	return 0;
}

static int parse_url(const struct value *v, struct policy_proxy *proxy, struct error *err)
{
	AUTO_FREE char *rest = xstrdup(text_after(v->text, "http://") ?: v->text);
	char *at = strrchr(rest, '@');
	struct dest d = { 0 };

	if (strstr(rest, "://") || dest_parse(at ? at + 1 : rest, &d, NULL) < 0)
		return fail(err, EINVAL, "expected " FORM);
	proxy->name = d.host.name;
	proxy->addr = d.host.range.addr;
	proxy->port = d.ports.first;
	if (!d.ports.first || d.ports.first != d.ports.last ||
	    (d.host.kind != HOST_NAME && (d.host.kind != HOST_RANGE || d.host.range.bits != 128)))
		return fail(err, EINVAL, "name one host and its port: " FORM);
	if (!at)
		return 0;
	*at = '\0';
	return parse_login(v, rest, proxy, err);
}

static const char *first_set(const char *const *names)
{
	while (*names && !*(getenv(*names) ?: ""))
		names++;
	return *names;
}

const char *proxy_variable(void)
{
	return first_set((const char *[]){ "https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY",
					   "http_proxy", "HTTP_PROXY", NULL });
}

/* Programs disagree on what the list may hold, and each passes over what it cannot read. */
static void read_callers_exceptions(struct rules *no_proxy)
{
	const char *variable = first_set((const char *[]){ "no_proxy", "NO_PROXY", NULL });
	AUTO_FREE char *list = xstrdup(variable ? getenv(variable) : "");

	for (char *rest = list, *item; (item = strsep(&rest, ", \t"));)
		if (*item)
			(void)!no_proxy_add(no_proxy, item, NULL);
}

static int parse_proxy(const struct value *v, void *field, struct error *err)
{
	const char *variable;
	int r;

	if (strcmp(v->text, "env") != 0 || v->source->resolved)
		return parse_url(v, field, err);
	variable = proxy_variable();
	if (!variable)
		return 0;
	r = parse_url(&(struct value){ getenv(variable), .source = &(struct source){ 0 } }, field,
		      err);
	if (r < 0)
		error_prefix(err, "%s", variable);
	read_callers_exceptions(&v->source->policy->network.no_proxy);
	return r;
}

static void format_proxy(const struct key *key, const void *field, struct strv *out)
{
	const struct policy_proxy *proxy = field;
	const struct host host = { proxy->name ? HOST_NAME : HOST_RANGE,
				   proxy->name,
				   { proxy->addr, 128 } };
	AUTO_FREE char *authority = NULL;
	AUTO_BUF struct buf user = { 0 };

	if (!proxy->port)
		return;
	for (const char *c = proxy->user; c && *c; c++)
		if (ascii_is_alnum(*c) || strchr("-._", *c))
			buf_add_char(&user, *c);
		else
			buf_printf(&user, "%%%02X", (unsigned char)*c);
	authority = dest_format(&host, (struct ports){ proxy->port, proxy->port });
	strv_take(out, xasprintf("http://%s%s%s", buf_str(&user), user.len ? "@" : "", authority));
}

static void clear_proxy(void *field)
{
	struct policy_proxy *proxy = field;

	free(proxy->name);
	free(proxy->user);
	free(proxy->password);
	free(proxy->password_file);
	*proxy = (struct policy_proxy){ 0 };
}

const struct key_type type_proxy = {
	.free_text = true,
	.parse = parse_proxy,
	.format = format_proxy,
	.clear = clear_proxy,
};
