#include "router/dns/dns.h"

#include "base/json.h"
#include "router/audit.h"
#include "router/router.h"

static void deny(const struct dns_query *query, struct verdict verdict)
{
	AUTO_JSON json_t *asked = json_from_bytes(query->asked, query->asked_len);
	const char *unnamed = query->asked_len > 0 ? json_string_value(asked) : ".";
	json_t *event = audit_decision("dns", query->name[0] ? query->name : unnamed, &verdict);

	if (query->question_len > 0)
		audit_set_text(event, "type", dns_type_name(query->type));
	denial_record(event);
}

/* Nothing leaves the host for a look-up, so the reply does not wait for the record. */
static void record_new_name(const char *name, const struct addr *addr,
			    const struct verdict *verdict)
{
	json_t *event = audit_decision("dns", name, verdict);
	char text[ADDR_TEXT_MAX];

	audit_set_text(event, "address", addr_format(addr, text));
	audit_record(event, NULL);
}

static void answer_name(const struct dns_query *query, struct dns_reply *reply)
{
	struct verdict verdict = query->name[0] ? decide_lookup(router.policy, query->name) :
						  router_refusal(REASON_BAD_NAME);
	struct addr addr;
	int assigned;

	if (!verdict.allow) {
		deny(query, verdict);
		dns_reply_empty(query, DNS_NXDOMAIN, reply);
		return;
	}
	assigned = stand_in_assign(query->name, &addr);
	if (assigned < 0) {
		deny(query, router_refusal(REASON_OVERLOAD));
		dns_reply_empty(query, DNS_SERVFAIL, reply);
		return;
	}
	if (assigned)
		record_new_name(query->name, &addr, &verdict);
	router_note_traffic(0, 0);
	if (query->class == DNS_CLASS_IN &&
	    (query->type == DNS_TYPE_A || query->type == DNS_TYPE_ANY))
		dns_reply_addr(query, &addr, reply);
	else
		dns_reply_empty(query, DNS_NOERROR, reply);
}

bool dns_answer(const void *message, size_t len, struct dns_reply *reply)
{
	struct dns_query query = { 0 };
	bool parsed = dns_parse(message, len, &query);
	struct addr addr;

	if (!parsed || query.fault) {
		deny(&query, router_refusal(REASON_MALFORMED));
		dns_reply_empty(&query, query.fault, reply);
	} else if (dns_reverse_addr(&query, &addr) && stand_in_find(&addr)) {
		dns_reply_name(&query, stand_in_find(&addr), reply);
	} else {
		answer_name(&query, reply);
	}
	return parsed;
}
