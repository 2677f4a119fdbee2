/* Judges a request by the policy and its service's rules. */
#include <string.h>

#include "gateway/exchange/private.h"
#include "gateway/exchange/upstream.h"
#include "router/router.h"
#include "router/sniff/name_check.h"
#include "router/upstream/resolve.h"

const struct service unnamed_service = { .client_auth = CLIENT_AUTH_PASS };

static uint64_t last_id;

/* A connection that no rule allows is open only if the user has allowed it once. */
struct verdict exchange_judge_connection(const struct target *target)
{
	struct verdict verdict = decide_granted(
		router.policy, target, target->name ? NULL : host_addresses_near(&target->addr));

	if (!verdict.service && verdict.allow && record_mode.mode)
		verdict.service = &unnamed_service;
	return verdict;
}

/* The policy may have changed since the client connected, so the connection is judged again. */
static struct verdict begin_request(struct exchange *x)
{
	struct verdict verdict = exchange_judge_connection(&x->target);

	x->id = ++last_id;
	x->policy = policy_hold(router.policy);
	x->service = verdict.service;
	x->verdict = verdict;
	x->origin = upstream_origin;
	if (verdict.service)
		x->private->state.destination =
			upstream_destination(&x->target, &verdict, x->request.tls);
	exchange_enter(x, PHASE_REQUEST);
	return verdict;
}

bool exchange_is_observed(const struct exchange *x)
{
	return x->service == &unnamed_service;
}

/*
 * As the name check would judge a host that is not the connection's own. That does not see into
 * TLS, so there only a host that a rule claims is refused.
 */
static bool may_name_another(const struct exchange *x, const char *host)
{
	const char *only = x->verdict.check_name && !x->request.tls ? x->target.name : NULL;
	char name[NAME_TEXT_MAX], full[NAME_TEXT_MAX];
	struct addr addr;

	if (!x->verdict.check_name && !x->verdict.check_claims)
		return true;
	if (!name_normalise(host, strlen(host), name))
		return !only && addr_parse(host, &addr);
	if (only)
		return search_complete(name, full) && strcmp(full, only) == 0;
	return decide_asked(router.policy, &x->target, name).allow;
}

/* Whether the request's host is that of its connection, or as good. The port is ignored. */
static bool names_target(const struct exchange *x)
{
	const char *authority = buf_str(&x->request.authority);
	const struct target *target = &x->target;
	bool bracketed = *authority == '[';
	const char *host = authority + bracketed;
	size_t len = strcspn(host, bracketed ? "]" : ":");
	char text[NAME_TEXT_MAX], name[NAME_TEXT_MAX];
	struct addr addr;

	/* The server is a proxy, and a relay would not see into HTTP/2 either. */
	if (!*authority || (exchange_is_observed(x) && strcmp(x->request.method, "CONNECT") == 0))
		return true;
	if (strchr(authority, '@') || len >= sizeof(text))
		return false;
	*(char *)mempcpy(text, host, len) = '\0';
	if (target->name ? name_normalise(host, len, name) && strcmp(name, target->name) == 0 :
			   addr_parse(text, &addr) && addr_equal(&addr, &target->addr))
		return true;
	return exchange_is_observed(x) && may_name_another(x, text);
}

static void refuse_host(struct exchange *x)
{
	struct verdict verdict =
		name_check_verdict(&x->target, buf_str(&x->request.authority), REASON_HOST);

	exchange_refuse(x, 403, &verdict, "the request names another host than its connection");
}

static void judge(struct exchange *x)
{
	struct exchange_state *state = &x->private->state;
	struct request *request = &x->request;
	bool one_method = exchange_is_observed(x) || scrub_request(request, x->service);
	const char *barred;

	if (!exchange_is_observed(x) && !request->websocket)
		buf_truncate(&request->upgrade, 0);
	if (!exchange_is_observed(x))
		x->verdict = decide_request(x->service,
					    request->websocket ? METHOD_WEBSOCKET : request->method,
					    &request->path);
	if (!names_target(x))
		refuse_host(x);
	else if (request->websocket && (barred = service_bars_method(x->service, METHOD_WEBSOCKET)))
		exchange_refuse_for(x, 426, REASON_NOT_ALLOWED,
				    barred); /* at 426, clients fall back */
	else if (!x->verdict.allow)
		exchange_refuse(x, 403, &x->verdict, NULL);
	else if (!one_method)
		exchange_refuse_for(x, 403, REASON_MALFORMED,
				    "the request overrides its own method");
	else if ((barred = service_bars_method(x->service, request->method)))
		exchange_refuse_for(x, 403, REASON_NOT_ALLOWED, barred);
	else if ((state->n_hooks = hooks_select(x, state->hooks)) < 0)
		exchange_refuse_for(x, 403, REASON_NOT_ALLOWED,
				    "there is no guard for this kind of service");
}

void exchange_begin(struct exchange *x)
{
	struct verdict verdict = begin_request(x);

	x->upload_done = x->request.length == 0;
	if (exchange_is_observed(x) && x->request.path.sent.len == 0)
		buf_add(&x->request.path.sent, x->request.target.data,
			x->request.target.len - x->request.query.len);
	if (x->service && (!x->request.oddity || exchange_is_observed(x))) {
		judge(x);
		return;
	}
	buf_truncate(&x->request.query, 0);
	if (x->service)
		exchange_reject(x, x->request.oddity_status, x->request.oddity);
	else if (verdict.allow)
		exchange_refuse_for(x, 403, REASON_NOT_ALLOWED,
				    "the policy has changed; connect again");
	else
		exchange_refuse(x, 403, &verdict, NULL);
}

void exchange_reject(struct exchange *x, unsigned status, const char *why)
{
	const char *reason = status == 408		    ? REASON_TOO_SLOW :
			     status == 414 || status == 431 ? REASON_TOO_LARGE :
			     status == 503		    ? REASON_OVERLOAD :
							      REASON_MALFORMED;

	if (x->private->state.phase == PHASE_IDLE) {
		begin_request(x);
		buf_truncate(&x->request.query, 0); /* it has not been scrubbed */
	}
	exchange_refuse_for(x, status, reason, why);
}
