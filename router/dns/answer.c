#include "router/dns/dns.h"

#include <string.h>

#include "base/json.h"
#include "base/text.h"
#include "router/ask.h"
#include "router/audit.h"
#include "router/relay/flow.h"
#include "router/router.h"
#include "router/upstream/resolve.h"

#define SERVICE_NAME_MAX 15 /* RFC 6335 */
#define WITHHELD_EVENTS_MAX 16

/* On the stack, every page of it would be touched, and so stay with each run. */
static struct dns_reply reply;

static void send_empty(const struct dns_query *query, enum dns_code code,
		       const struct dns_asker *asker)
{
	dns_reply_empty(query, code, &reply);
	dns_send(asker, &reply);
}

static void record_denial(const struct dns_query *query, struct verdict verdict)
{
	AUTO_JSON json_t *asked = json_from_bytes(query->asked, query->asked_len);
	const char *unnamed = query->asked_len > 0 ? json_string_value(asked) : ".";
	json_t *event = audit_decision("dns", query->name[0] ? query->name : unnamed, &verdict);

	if (query->question_len > 0)
		audit_set_text(event, "type", dns_type_name(query->type));
	denial_record(event);
}

static void deny(const struct dns_query *query, struct verdict verdict, enum dns_code code,
		 const struct dns_asker *asker)
{
	record_denial(query, verdict);
	send_empty(query, code, asker);
}

static void send_address(const struct dns_query *query, const struct addr *addr,
			 const struct dns_asker *asker)
{
	const uint16_t type = addr_is_v4(addr) ? DNS_TYPE_A : DNS_TYPE_AAAA;

	if (query->class == DNS_CLASS_IN && (query->type == type || query->type == DNS_TYPE_ANY))
		dns_reply_addr(query, addr, &reply);
	else
		dns_reply_empty(query, DNS_NOERROR, &reply);
	dns_send(asker, &reply);
}

/* Nothing leaves the host for this look-up, so the reply does not wait for the record. */
static void record_new_name(const char *name, const struct addr *addr,
			    const struct verdict *verdict)
{
	json_t *event = audit_decision("dns", name, verdict);
	char text[ADDR_TEXT_MAX];

	audit_set_text(event, "address", addr_format(addr, text));
	audit_record(event, NULL);
}

/* The HOST of a query for "_SERVICE._tcp.HOST" or "_SERVICE._udp.HOST", or NULL. */
static const char *service_host(const struct dns_query *query)
{
	size_t len = strcspn(query->name, ".");

	if (query->type != DNS_TYPE_SRV || query->name[0] != '_' || len > 1 + SERVICE_NAME_MAX)
		return NULL;
	return text_after(query->name + len, "._tcp.") ?: text_after(query->name + len, "._udp.");
}

/*
 * HTTP is left without SRV records: apt would follow one and then send the first name as its Host,
 * which the name check refuses.
 */
static bool asks_for_records(const struct dns_query *query, const char *name,
			     const struct verdict *verdict)
{
	if (strcmp(verdict->reason, REASON_ALLOWED) != 0)
		return false;
	if (service_host(query))
		return !text_after(query->name, "_http._tcp.") &&
		       !text_after(query->name, "_https._tcp.");
	/* A short name that stands for an allowed one is not allowed itself. */
	return (query->type == DNS_TYPE_SRV || query->type == DNS_TYPE_TXT) &&
	       strcmp(name, query->name) == 0;
}

/* It is no denial, since libraries ask unbidden and do well without an answer. */
static void record_withheld(const struct dns_query *query, const char *host,
			    const struct verdict *verdict)
{
	static unsigned recorded;
	json_t *event;

	if (recorded == WITHHELD_EVENTS_MAX)
		return;
	recorded++;
	event = audit_decision("dns", query->name, verdict);
	audit_set_text(event, "type", dns_type_name(query->type));
	audit_set_text(event, "withheld", host);
	audit_record(event, NULL);
}

/* Whether the host's resolver is asked. */
static bool is_forwarded(const struct dns_query *query, const char *name,
			 const struct verdict *verdict)
{
	const char *host = service_host(query) ?: name;

	if (query->class != DNS_CLASS_IN || record_mode.mode == RECORDING_REPLAY ||
	    strcmp(verdict->reason, REASON_ASK) == 0)
		return false;
	if (query->type == DNS_TYPE_A)
		return router.policy->network.addresses == ADDRESSES_REAL &&
		       decide_may_show_name(router.policy, name);
	if (!asks_for_records(query, name, verdict))
		return false;
	if (decide_may_show_records(router.policy, host) ||
	    decide_may_show_records(router.policy, name))
		return true;
	if (!decide_is_spoken_for(router.policy, host))
		record_withheld(query, host, verdict);
	return false;
}

static void answer_allowed(const struct dns_query *query, const char *name,
			   const struct verdict *verdict, const struct dns_asker *asker)
{
	struct addr addr;
	int assigned = stand_in_assign(name, &addr);
	bool forwarded = is_forwarded(query, name, verdict);

	if (assigned < 0 || (forwarded && !dns_forward(query, asker, &addr, verdict))) {
		deny(query, router_refusal(REASON_OVERLOAD), DNS_SERVFAIL, asker);
		return;
	}
	if (forwarded && query->type == DNS_TYPE_A)
		return;
	if (assigned)
		record_new_name(name, &addr, verdict);
	if (forwarded) {
		record_mode_missed(&(struct target){ PROTO_UDP, query->name, .port = 53 }, "dns");
		return;
	}
	router_note_traffic(0, 0);
	send_address(query, &addr, asker);
}

/* A name that no rule matches may still stand for a host that one allows. */
static const char *host_meant(const struct dns_query *query, char full[static NAME_TEXT_MAX])
{
	const char *host = service_host(query);

	if (host)
		return decide_lookup(router.policy, host).allow ? host : NULL;
	return search_complete(query->name, full) ? full : NULL;
}

static void answer_name(const struct dns_query *query, const struct dns_asker *asker)
{
	struct verdict verdict = decide_lookup(router.policy, query->name);
	char full[NAME_TEXT_MAX];
	const char *name = NULL;

	if (strcmp(verdict.reason, REASON_NOT_ALLOWED) == 0 && (name = host_meant(query, full)))
		verdict = decide_lookup(router.policy, name);
	if (!name)
		ask_judge_lookup(query, &verdict);
	if (verdict.allow)
		answer_allowed(query, name ?: query->name, &verdict, asker);
	else
		deny(query, verdict, DNS_NXDOMAIN, asker);
}

static const char *reverse_name(const struct dns_query *query)
{
	struct addr addr;

	if (!dns_reverse_addr(query, &addr))
		return NULL;
	return stand_in_find(&addr) ?: real_address_name(&addr, 0);
}

bool dns_answer(const void *message, size_t len, const struct dns_asker *asker)
{
	struct dns_query query = { 0 };
	struct addr loopback;

	if (!dns_parse(message, len, &query)) {
		record_denial(&query, router_refusal(REASON_MALFORMED));
		return false;
	}
	if (query.fault) {
		deny(&query, router_refusal(REASON_MALFORMED), query.fault, asker);
	} else if (!query.name[0]) {
		deny(&query, router_refusal(REASON_BAD_NAME), DNS_NXDOMAIN, asker);
	} else if (reverse_name(&query)) {
		dns_reply_name(&query, reverse_name(&query), &reply);
		dns_send(asker, &reply);
	} else if (decide_is_own_loopback(router.policy, query.name)) {
		addr_parse(query.type == DNS_TYPE_AAAA ? "::1" : "127.0.0.1", &loopback);
		send_address(&query, &loopback, asker);
	} else {
		answer_name(&query, asker);
	}
	return true;
}
