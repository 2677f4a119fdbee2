#include <string.h>
#include <strings.h>

#include "base/alloc.h"
#include "base/lines.h"
#include "base/text.h"
#include "policy/decide/rules.h"
#include "policy/keys/git.h"
#include "policy/parse/dest.h"
#include "policy/parse/expand.h"

#define FIELD(name) offsetof(struct service, name)
#define HEADERS_MAX 1024
#define WORD_CHARS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

static int parse_route(const struct value *v, void *field, struct error *err)
{
	if (*v->text == '/' && v->previous && !strchr("/*", *v->previous))
		return fail(err, EINVAL,
			    "\"%.80s\" would cover every method; repeat the method, or write *",
			    v->text);
	return routes_add(field, v->key->name, v->text, err);
}

static void format_routes(const struct key *key, const void *field, struct strv *out)
{
	const struct routes *routes = field;

	for (size_t i = 0; i < routes->n; i++)
		strv_push(out, key_value_in(key, routes->v[i].text));
}

static void clear_routes(void *field)
{
	routes_clear(field);
}

static const struct key_type type_routes = {
	.split = SPLIT_WORDS,
	.adds = true,
	.parse = parse_route,
	.format = format_routes,
	.clear = clear_routes,
};

static int parse_prefix(const char *text, char **out, struct error *err)
{
	AUTO_URL_PATH struct url_path path = { 0 };
	const char *why = *text ? url_path_parse(&path, text, strlen(text)) : NULL;

	if (why)
		return fail(err, EINVAL, "only a plain path may follow the host: %s", why);
	while (text_ends_with(buf_str(&path.sent), "/"))
		buf_truncate(&path.sent, path.sent.len - 1);
	*out = buf_take(&path.sent);
	return 0;
}

static int parse_upstream(const struct value *v, void *field, struct error *err)
{
	struct service_upstream *upstream = field;
	const char *secure = text_after_nocase(v->text, "https://");
	const char *rest = secure ?: text_after_nocase(v->text, "http://");
	AUTO_FREE char *origin = NULL, *authority = NULL;
	struct dest d = { 0 };
	int r;

	if (!rest)
		return fail(err, EINVAL, "expected http://HOST[:PORT][/PATH], or https://...");
	rest += strcspn(rest, "/?#");
	origin = xstrndup(v->text, (size_t)(rest - v->text));
	r = dest_parse(origin, &d, err);
	if (r < 0)
		return r;
	*upstream = (struct service_upstream){ .tls = secure != NULL,
					       .host = d.host,
					       .port = d.ports.first ?: d.scheme_port };
	if (d.ports.first != d.ports.last ||
	    (d.host.kind != HOST_NAME && d.host.kind != HOST_RANGE))
		return fail(err, EINVAL, "\"%.80s\" is a pattern; name one host and one port",
			    origin);
	r = parse_prefix(rest, &upstream->prefix, err);
	if (r < 0)
		return r;
	authority = dest_format(&d.host, (struct ports){ upstream->port, upstream->port });
	upstream->url = xasprintf("http%s://%s%s", secure ? "s" : "", authority, upstream->prefix);
	return 0;
}

static void format_upstream(const struct key *key, const void *field, struct strv *out)
{
	type_format_text(key, &((const struct service_upstream *)field)->url, out);
}

static void canonical_upstream(const struct key *key, const void *field, struct strv *out)
{
	const struct service_upstream *upstream = field;
	const struct host *host = &upstream->host;

	if (!upstream->url)
		return;
	if (host->name ? strcmp(host->name, "localhost") == 0 : addr_is_loopback(&host->range.addr))
		strv_take(out, xasprintf("local%s", upstream->prefix));
	else
		strv_push(out, upstream->url);
}

static void clear_upstream(void *field)
{
	struct service_upstream *upstream = field;

	free(upstream->url);
	free(upstream->host.name);
	free(upstream->prefix);
	*upstream = (struct service_upstream){ 0 };
}

static const struct key_type type_upstream = {
	.parse = parse_upstream,
	.format = format_upstream,
	.canonical = canonical_upstream,
	.clear = clear_upstream,
};

static bool is_variable(const char *text)
{
	return *text && !ascii_is_digit(*text) && !text[strspn(text, WORD_CHARS)];
}

static const char *const secret_prefixes[] = {
	[SECRET_ENV] = "env:",
	[SECRET_FILE] = "file:",
	[SECRET_CMD] = "cmd:",
};

/* No message quotes the value, which may be a secret written in by mistake. */
static int parse_secret(const struct value *v, void *field, struct error *err)
{
	struct service_secret *secret = field;

	for (enum secret_kind kind = SECRET_ENV; kind <= SECRET_CMD; kind++) {
		const char *source = text_after_nocase(v->text, secret_prefixes[kind]);

		source = source ? blanks_skip(source) : "";
		if (!*source || (kind == SECRET_ENV && !is_variable(source)))
			continue;
		secret->kind = kind;
		if (kind == SECRET_FILE)
			return expand_path(v->source, source, PATH_HOST, &secret->source, err);
		secret->source = xstrdup(source);
		return 0;
	}
	return fail(err, EINVAL,
		    "expected env:NAME, file:PATH or cmd:COMMAND; a policy never holds a secret");
}

static void format_secret(const struct key *key, const void *field, struct strv *out)
{
	const struct service_secret *secret = field;
	AUTO_FREE char *text = NULL;

	if (secret->kind != SECRET_NONE)
		text = xasprintf("%s%s", secret_prefixes[secret->kind], secret->source);
	type_format_text(key, &text, out);
}

static void clear_secret(void *field)
{
	struct service_secret *secret = field;

	free(secret->source);
	*secret = (struct service_secret){ 0 };
}

const struct key_type type_secret = {
	.verbatim = "file:",
	.free_text = true,
	.parse = parse_secret,
	.format = format_secret,
	.clear = clear_secret,
};

static int parse_refresh(const struct value *v, void *field, struct error *err)
{
	return type_timeout.parse(v, field, err);
}

static void format_refresh(const struct key *key, const void *field, struct strv *out)
{
	if (*(const uint64_t *)field)
		type_timeout.format(key, field, out);
}

static const struct key_type type_refresh = { .parse = parse_refresh, .format = format_refresh };

/* Whether `c` starts what a shell or a template language would fill in, and we would not. */
static bool is_foreign_blank(const char *c, const char *value)
{
	const char *name, *end;

	if (*c == '$')
		return c[1] == '{' || ((c == value || c[-1] == ' ') && ascii_is_alpha(c[1]));
	if (*c != '{')
		return false;
	name = c + 1 + strspn(c + 1, " ");
	end = name + strspn(name, WORD_CHARS);
	if (end == name || end[strspn(end, " ")] != '}')
		return false;
	return (c > value && c[-1] == '{') ||
	       (!text_after(c, SERVICE_SECRET) && !text_after(c, SERVICE_IDENTITY));
}

static int check_header(const char *name, const char *value, struct error *err)
{
	static const char *const ours[] = { "Host",    "Content-Length", "Transfer-Encoding",
					    "Upgrade", "Connection",	 "Expect" };

	for (size_t i = 0; i < ARRAY_LEN(ours); i++)
		if (strcasecmp(ours[i], name) == 0)
			return fail(err, EINVAL, "%s is for the gateway to set", ours[i]);
	for (const char *c = value; *c; c++) {
		if ((unsigned char)*c < ' ' || *c == 0x7f)
			return fail(err, EINVAL, "a header cannot hold a control character");
		if (is_foreign_blank(c, value))
			return fail(err, EINVAL,
				    "only " SERVICE_SECRET " and " SERVICE_IDENTITY
				    " can be filled in, spelled just so");
	}
	return 0;
}

/* A header replaces an earlier one of the same name. */
static int parse_header(const struct value *v, void *field, struct error *err)
{
	struct strv *headers = field;
	size_t len = strspn(v->text, WORD_CHARS "-.");
	AUTO_FREE char *name = xstrndup(v->text, len);
	const char *value = v->text + len;
	char *header;
	int r;

	if (len == 0 || *value++ != ':')
		return fail(err, EINVAL,
			    "expected NAME: VALUE, such as Authorization: Bearer " SERVICE_SECRET);
	value += strspn(value, " \t");
	r = check_header(name, value, err);
	if (r < 0)
		return r;
	if (headers->n == HEADERS_MAX)
		return fail(err, E2BIG, "more than %d headers", HEADERS_MAX);
	header = xasprintf("%s: %s", name, value);
	for (size_t i = 0; i < headers->n; i++) {
		if (strncasecmp(headers->v[i], header, len + 1) == 0) {
			free(headers->v[i]);
			headers->v[i] = header;
			return 0;
		}
	}
	strv_take(headers, header);
	return 0;
}

static const struct key_type type_headers = {
	.adds = true,
	.free_text = true,
	.parse = parse_header,
	.format = type_format_strv,
	.clear = type_clear_strv,
};

static int parse_placeholder(const struct value *v, void *field, struct error *err)
{
	if (!is_variable(v->text))
		return fail(err, EINVAL, "expected the name of a variable, such as GITHUB_TOKEN");
	return type_parse_unique(v, field, err);
}

static const struct key_type type_placeholders = {
	.split = SPLIT_WORDS,
	.adds = true,
	.parse = parse_placeholder,
	.format = type_format_strv,
	.clear = type_clear_strv,
};

static const char *const versions[] = { "http/1.1", "h2", NULL };
static const char *const client_auths[] = { "drop", "pass", NULL };

static const struct key keys[] = {
	{ "host", &type_rules, FIELD(hosts), KEY_EGRESS, &rules_that_open },
	{ "kind", &type_choice, FIELD(kind), KEY_EGRESS, service_kinds },
	{ "allow", &type_routes, FIELD(allow), KEY_EGRESS, NULL },
	{ "deny", &type_routes, FIELD(deny), KEY_EGRESS, NULL },
	{ "upstream", &type_upstream, FIELD(upstream), KEY_EGRESS | KEY_MAY_BE_EMPTY, NULL },
	{ "secret", &type_secret, FIELD(secret), KEY_MAY_BE_EMPTY, NULL },
	{ "refresh", &type_refresh, FIELD(refresh_ms), 0, NULL },
	{ "audience", &type_text, FIELD(audience), KEY_MAY_BE_EMPTY, NULL },
	{ "header", &type_headers, FIELD(headers), 0, NULL },
	{ "placeholder", &type_placeholders, FIELD(placeholders), 0, NULL },
	{ "client_auth", &type_choice, FIELD(client_auth), KEY_EGRESS, client_auths },
	{ "prefer", &type_choice, FIELD(prefer), KEY_OMIT_DEFAULT, versions },
	{ "models", &type_model_names, FIELD(model.models), KEY_EGRESS, NULL },
	{ "hosted", &type_model_hosted, FIELD(model.hosted), KEY_EGRESS, NULL },
	{ "admit", &type_model_admit, FIELD(model.admit), KEY_EGRESS, NULL },
	{ "on_violation", &type_choice, FIELD(model.on_violation), KEY_EGRESS, model_violations },
	{ "tokens", &type_model_tokens, FIELD(model.tokens), 0, NULL },
	{ "tool", &type_mcp_tools, FIELD(mcp.tools), KEY_EGRESS, NULL },
	{ "resource", &type_mcp_patterns, FIELD(mcp.resources), KEY_EGRESS, NULL },
	{ "prompt", &type_mcp_patterns, FIELD(mcp.prompts), KEY_EGRESS, NULL },
	{ "method", &type_mcp_patterns, FIELD(mcp.methods), KEY_EGRESS, NULL },
	{ "repository", &type_repository, FIELD(git.repository), KEY_EGRESS | KEY_MAY_BE_EMPTY,
	  NULL },
	{ "push", &type_push, FIELD(git.push), KEY_EGRESS, NULL },
	{ "graphql", &type_graphql, FIELD(git.graphql), KEY_EGRESS, NULL },
	{ 0 },
};

/* Only the model guard holds every body, which a signature must cover. */
static int check_signing(const struct service *service, const char *header, struct error *err)
{
	const char *scope = text_after_nocase(header, "Authorization: " SERVICE_SIGV4 " ") ?: "";
	size_t region = strspn(scope, WORD_CHARS "-");
	size_t name =
		region && scope[region] == '/' ? strspn(scope + region + 1, WORD_CHARS "-") : 0;

	if (!strcasestr(header, SERVICE_SIGV4))
		return 0;
	if (!name || !strstr(header, SERVICE_SIGV4) ||
	    strcmp(scope + region + 1 + name, " " SERVICE_SECRET) != 0)
		return fail(err, EINVAL,
			    "to sign requests, write header = Authorization: " SERVICE_SIGV4
			    " REGION/SERVICE " SERVICE_SECRET
			    ", with us-east-1/bedrock or the like");
	if (!service_is_model(service))
		return fail(err, EINVAL,
			    "only a model API's requests can be signed; add kind = anthropic");
	return 0;
}

static int check_service(const struct service *service, struct error *err)
{
	if (service->hosts.n == 0)
		return fail(err, EINVAL, "it has no host; add host = NAME");
	for (size_t i = 0; i < service->hosts.n; i++) {
		if (service->hosts.v[i].host.kind == HOST_ANY)
			return fail(err, EINVAL, "host = * is too wide; name the hosts");
		if (service->hosts.v[i].proto == PROTO_UDP)
			return fail(err, EINVAL,
				    "a service speaks HTTP, so its host is not udp://");
	}
	for (size_t i = 0; i < service->headers.n && service->secret.kind == SECRET_NONE; i++)
		if (strstr(service->headers.v[i], SERVICE_SECRET))
			return fail(err, EINVAL,
				    "a header uses " SERVICE_SECRET "; add secret = env:NAME");
	for (size_t i = 0; i < service->headers.n; i++)
		if (check_signing(service, service->headers.v[i], err) < 0)
			return -EINVAL;
	if (!service_is_model(service) && model_has_rules(&service->model))
		return fail(err, EINVAL,
			    "models, hosted, admit, on_violation and tokens need kind = openai, "
			    "anthropic or gemini");
	if (service->kind != SERVICE_MCP && mcp_has_rules(&service->mcp))
		return fail(err, EINVAL, "tool, resource, prompt and method need kind = mcp");
	return 0;
}

/* The index borrows each rule's texts from its service. */
static void index_hosts(struct rules *index, struct service *service)
{
	rules_finish(&service->hosts);
	for (size_t i = 0; i < service->hosts.n; i++) {
		struct rule rule = service->hosts.v[i];

		rule.service = service;
		rule.order = index->n;
		ARRAY_PUSH(index->v, index->n, rule);
	}
}

static int finish(struct policy *p, struct error *err)
{
	const struct rule *pair[2];

	for (size_t i = 0; i < p->services.n; i++) {
		int r = check_service(p->services.v[i], err) ?:
				git_rules_finish(p, p->services.v[i], err);

		if (r < 0) {
			error_prefix(err, "[service %s]", p->services.v[i]->name);
			return r;
		}
		index_hosts(&p->service_hosts, p->services.v[i]);
	}
	rules_sort(&p->service_hosts);
	if (rules_overlap(&p->service_hosts, pair))
		return fail(err, EINVAL,
			    "\"%s\" in [service %s] shares a port with \"%s\" in [service %s]; "
			    "give each port of a host one service",
			    pair[1]->text, pair[1]->service->name, pair[0]->text,
			    pair[0]->service->name);
	return 0;
}

const struct section section_service = {
	.name = "service",
	.offset = offsetof(struct policy, services),
	.keys = keys,
	.finish = finish,
	.entry_size = sizeof(struct service),
};
