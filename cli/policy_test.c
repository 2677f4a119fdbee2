/* `policy test`: the router's verdicts on a destination or request, with no look-up and no packet.
 */
#include <errno.h>
#include <ifaddrs.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/output.h"
#include "cli/policy.h"
#include "policy/decide/decide.h"
#include "policy/decide/provider.h"
#include "policy/parse/dest.h"

#define DEFAULT_PORT 443

struct question {
	const char *url;
	char method[24];      /* empty until it is given, or found to matter */
	struct url_path path; /* for a service */
};

/* "URL", "METHOD URL", or those two as one word. */
static int take_question(char *const *operands, struct question *q, struct error *err)
{
	const char *first = operands[0];
	size_t len = operands[1] ? strlen(first) : strcspn(first, " :/");

	q->url = first;
	if (!operands[1] && first[len] != ' ')
		return 0;
	q->url = operands[1] ?: first + len + 1;
	for (size_t i = 0; i < len; i++) {
		if (i + 1 == sizeof(q->method) || !(ascii_is_alpha(first[i]) || first[i] == '-'))
			return fail(err, EINVAL, "\"%.*s\" is not a method, such as GET",
				    (int)MIN(len, 80), first);
		q->method[i] = (char)(first[i] >= 'a' ? first[i] - 'a' + 'A' : first[i]);
	}
	return 0;
}

static bool has_scheme(const char *url, const char *scheme)
{
	return strncasecmp(url, scheme, strlen(scheme)) == 0;
}

/* Why the gateway refuses a request that the service's rules allow, whatever its body; or NULL. */
static const char *gateway_objection(const struct service *service, const struct question *q)
{
	struct route_match match;
	enum route_use use;

	if (service_bars_method(service, q->method))
		return REASON_NOT_ALLOWED;
	if (service_is_model(service)) {
		match = provider_route(provider_of(service->kind), q->method, q->path.strict.data);
		use = provider_route_use(service, &match, q->method, &q->path);
		free(match.name);
		if (use == ROUTE_OTHER_PREFIX || use == ROUTE_UNKNOWN)
			return REASON_ROUTE;
	}
	if ((has_scheme(q->url, "http:") || has_scheme(q->url, "ws:")) &&
	    service_needs_tls(service))
		return REASON_CLEARTEXT;
	return NULL;
}

/* Takes the verdict on the connection to a service. A bare HOST[:PORT] asks for no more. */
static struct verdict judge_request(struct question *q, struct verdict connection)
{
	const char *host = strstr(q->url, "://");
	const char *path = host ? host + 3 + strcspn(host + 3, "/?#") : strchrnul(q->url, '/');
	bool websocket = has_scheme(q->url, "ws:") || has_scheme(q->url, "wss:");
	struct verdict v = { .reason = REASON_MALFORMED, .rule = "default" };
	const char *objection;

	if (!host && !*path && !*q->method)
		return connection;
	if (!*q->method)
		(void)snprintf(q->method, sizeof(q->method), websocket ? METHOD_WEBSOCKET : "GET");
	path = *path == '/' ? path : "/";
	if (!url_path_parse(&q->path, path, strcspn(path, "?#")))
		v = decide_request(connection.service, q->method, &q->path);
	if (v.allow && (objection = gateway_objection(connection.service, q)))
		v = (struct verdict){ .reason = objection, .rule = "default" };
	v.service = connection.service;
	v.upstream = connection.upstream;
	return v;
}

static int list_own_addresses(struct addr **out, size_t *n, struct error *err)
{
	struct ifaddrs *all;
	struct endpoint e;

	if (getifaddrs(&all) < 0)
		return fail_errno(err, "cannot list this machine's addresses");
	for (const struct ifaddrs *i = all; i; i = i->ifa_next)
		if (i->ifa_addr && endpoint_from_sockaddr(i->ifa_addr, &e))
			ARRAY_PUSH(*out, *n, e.addr);
	freeifaddrs(all);
	return 0;
}

static struct verdict judge(const struct policy *p, const struct target *t,
			    const struct addr *answer, const struct host_addresses *own)
{
	struct verdict v, resolved;

	/* The look-up comes first, and may trip a wire that the port would not. */
	if (t->name) {
		v = decide_lookup(p, t->name);
		if (strcmp(v.reason, REASON_TRIPWIRE) == 0)
			return v;
	}
	v = decide_connect(p, t, own);
	if (!v.allow || !v.upstream.name || !answer)
		return v;
	resolved = decide_resolved(p, &v.upstream, answer, own);
	return resolved.allow ? v : resolved;
}

static char *format_target(const struct target *t)
{
	char text[ADDR_TEXT_MAX];
	const char *scheme = t->proto == PROTO_UDP ? "udp://" : "";

	if (t->name)
		return xasprintf("%s%s:%u", scheme, t->name, t->port);
	return xasprintf("%s%s", scheme,
			 endpoint_format(&(struct endpoint){ t->addr, t->port }, text));
}

static int report(const char *target, const struct question *q, const struct verdict *v)
{
	AUTO_FREE char *upstream = v->allow ? format_target(&v->upstream) : NULL;
	const char *decision = v->allow ? "allow" : "deny";
	const char *method = v->service && *q->method ? q->method : NULL;
	AUTO_FREE char *what =
		method ? xasprintf("%s %s%s", method, target, buf_str(&q->path.sent)) :
			 xstrdup(target);

	if (policy_settings.json)
		command_print_json_line(json_pack(
			"{ss so ss ss ss? ss* ss* ss*}", "decision", decision, "target",
			json_from_text(target), "reason", v->reason, "rule", v->rule, "upstream",
			upstream, "service", v->service ? v->service->name : NULL, "method", method,
			"path", q->path.sent.data));
	else if (strcmp(v->rule, "default") == 0)
		printf("%s %s: %s\n", decision, what, v->reason);
	else
		printf("%s %s: %s (%s)\n", decision, what, v->reason, v->rule);
	if (v->allow && method && v->service->kind != SERVICE_HTTP && !policy_settings.json)
		say("the %s guard also judges %s, which this does not test",
		    service_kinds[v->service->kind],
		    service_is_model(v->service) ? "what the request holds" :
						   "the route and the body");
	else if (v->allow && method && strcmp(method, "POST") == 0 && !policy_settings.json &&
		 (v->service->git.push.n || v->service->git.graphql.n))
		say("push, graphql and repository also judge the request, which this does not test");
	return v->allow ? 0 : 1;
}

static int answer_question(struct question *q, struct error *err)
{
	const char *resolves_to = policy_settings.resolves_to;
	AUTO_FREE char *text = dest_of_url(q->url);
	AUTO_FREE struct addr *own = NULL;
	AUTO_FREE char *name = NULL;
	AUTO_FREE char *shown = NULL;
	struct addr answer;
	struct verdict v;
	struct target t;
	struct dest d;
	size_t n_own = 0;
	int r = dest_parse(text, &d, err);

	if (r < 0)
		return r;
	name = d.host.name;
	if (d.ports.first != d.ports.last ||
	    !(d.host.kind == HOST_NAME || (d.host.kind == HOST_RANGE && d.host.range.bits == 128)))
		return fail(err, EINVAL, "\"%.80s\" is a pattern; test one host and one port",
			    text);
	if (resolves_to && !addr_parse(resolves_to, &answer))
		return fail(err, EINVAL, "--resolves-to: \"%.80s\" is not an address", resolves_to);
	r = list_own_addresses(&own, &n_own, err);
	if (r < 0)
		return r;

	t = (struct target){ d.proto ?: PROTO_TCP, name, d.host.range.addr,
			     d.ports.first	   ?:
				     d.scheme_port ?:
						     DEFAULT_PORT };
	v = judge(policy_settings.policy, &t, resolves_to ? &answer : NULL,
		  &(struct host_addresses){ own, n_own });
	if (resolves_to && v.allow && !v.upstream.name)
		say("warning: --resolves-to has no effect, since no name is looked up for this");
	if (v.allow && v.service)
		v = judge_request(q, v);
	shown = format_target(&t);
	return report(shown, q, &v);
}

int policy_cmd_test(struct invocation *call, struct error *err)
{
	struct question q = { 0 };
	int r = take_question(call->operands, &q, err) ?: answer_question(&q, err);

	url_path_free(&q.path);
	return r;
}
