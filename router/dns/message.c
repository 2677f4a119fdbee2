#include "router/dns/message.h"

#include <assert.h>
#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/cursor.h"

#define FLAG_REPLY 0x8000
#define FLAG_OPCODE 0x7800
#define FLAG_AUTHORITATIVE 0x0400
#define FLAG_TRUNCATED 0x0200
#define FLAG_RECURSION_DESIRED 0x0100
#define FLAG_RECURSION_AVAILABLE 0x0080

#define LABEL_MAX 63
#define ANSWER_COUNT_AT 6
#define RECORD_HEAD_LEN 12
#define POINTER_TO_QUESTION 0xc00c
#define REVERSE_ZONE ".in-addr.arpa"

/* The first name of a message has nothing before it to point to, so a pointer is malformed. */
static bool parse_name(struct cursor *c, struct dns_query *query)
{
	bool dot_in_label = false;
	size_t len = 0;
	uint8_t label;

	for (;;) {
		if (!cursor_u8(c, &label) || label > LABEL_MAX)
			return false;
		if (label == 0)
			break;
		/* On the wire each label has a length byte, and the root adds one. */
		if (len + 1 + label + 1 > DNS_NAME_MAX ||
		    !cursor_copy(c, query->asked + len, label))
			return false;
		dot_in_label |= memchr(query->asked + len, '.', label) != NULL;
		len += label;
		query->asked[len++] = '.';
	}
	query->asked_len = len > 0 ? len - 1 : 0;
	if (dot_in_label || !name_normalise(query->asked, query->asked_len, query->name))
		query->name[0] = '\0';
	return true;
}

/* Records after the question, such as that of EDNS, are ignored, and the reply has none. */
bool dns_parse(const void *message, size_t len, struct dns_query *out)
{
	struct cursor c = cursor_of(message, len);
	struct dns_query query = { 0 };
	uint16_t questions;
	size_t start;

	if (!cursor_be16(&c, &query.id) || !cursor_be16(&c, &query.flags) ||
	    !cursor_be16(&c, &questions) || !cursor_skip(&c, 6) || (query.flags & FLAG_REPLY))
		return false;
	start = len - cursor_left(&c);

	*out = query;
	if (query.flags & FLAG_OPCODE) {
		out->fault = DNS_NOTIMP;
	} else if (questions != 1 || !parse_name(&c, &query) || !cursor_be16(&c, &query.type) ||
		   !cursor_be16(&c, &query.class)) {
		out->fault = DNS_FORMERR;
	} else {
		query.question_len = len - cursor_left(&c) - start;
		memcpy(query.question, (const uint8_t *)message + start, query.question_len);
		*out = query;
	}
	return true;
}

bool dns_reverse_addr(const struct dns_query *query, struct addr *out)
{
	size_t len = strlen(query->name), zone = strlen(REVERSE_ZONE);
	char digits[NAME_TEXT_MAX];
	struct addr backwards;

	if (query->type != DNS_TYPE_PTR || len <= zone ||
	    strcmp(query->name + len - zone, REVERSE_ZONE) != 0)
		return false;
	memcpy(digits, query->name, len - zone);
	digits[len - zone] = '\0';
	if (!addr_parse(digits, &backwards))
		return false;
	*out = addr_from_v4(__builtin_bswap32(addr_to_v4(&backwards)));
	return true;
}

const char *dns_type_name(uint16_t type)
{
	static const char *const names[] = {
		[1] = "A",   [2] = "NS",   [5] = "CNAME", [6] = "SOA",	[12] = "PTR",
		[15] = "MX", [16] = "TXT", [28] = "AAAA", [33] = "SRV", [65] = "HTTPS",
	};
	static char other[sizeof("TYPE65535")];

	if (type < ARRAY_LEN(names) && names[type])
		return names[type];
	snprintf(other, sizeof(other), "TYPE%u", type);
	return other;
}

static void put(struct dns_reply *reply, const void *bytes, size_t len)
{
	assert(len <= sizeof(reply->bytes) - reply->len);
	memcpy(reply->bytes + reply->len, bytes, len);
	reply->len += len;
}

static void put_be16(struct dns_reply *reply, size_t value)
{
	put(reply, (uint8_t[]){ (uint8_t)(value >> 8), (uint8_t)value }, 2);
}

static void put_head(struct dns_reply *reply, const struct dns_query *query, unsigned flags)
{
	reply->len = 0;
	put_be16(reply, query->id);
	put_be16(reply, FLAG_REPLY | FLAG_AUTHORITATIVE | FLAG_RECURSION_AVAILABLE | flags |
				(query->flags & (FLAG_OPCODE | FLAG_RECURSION_DESIRED)));
	put_be16(reply, query->question_len > 0);
	put_be16(reply, 0);
	put_be16(reply, 0);
	put_be16(reply, 0);
	put(reply, query->question, query->question_len);
}

bool dns_reply_add(struct dns_reply *reply, uint16_t type, const void *value, size_t len)
{
	uint8_t *count = reply->bytes + ANSWER_COUNT_AT;

	if (RECORD_HEAD_LEN + len > sizeof(reply->bytes) - reply->len)
		return false;
	put_be16(reply, POINTER_TO_QUESTION);
	put_be16(reply, type);
	put_be16(reply, DNS_CLASS_IN);
	put_be16(reply, 0);
	put_be16(reply, DNS_TTL_S);
	put_be16(reply, len);
	put(reply, value, len);
	if (++count[1] == 0)
		count[0]++;
	return true;
}

bool dns_reply_add_addr(struct dns_reply *reply, const struct addr *addr)
{
	const size_t len = addr_is_v4(addr) ? 4 : sizeof(addr->bytes);

	return dns_reply_add(reply, len == 4 ? DNS_TYPE_A : DNS_TYPE_AAAA,
			     addr->bytes + sizeof(addr->bytes) - len, len);
}

size_t dns_encode_name(const char *name, uint8_t out[static DNS_NAME_MAX])
{
	size_t len = 0;

	while (*name) {
		size_t label = strcspn(name, ".");

		out[len++] = (uint8_t)label;
		memcpy(out + len, name, label);
		len += label;
		name += label + (name[label] == '.');
	}
	out[len++] = 0;
	return len;
}

void dns_reply_empty(const struct dns_query *query, enum dns_code code, struct dns_reply *out)
{
	put_head(out, query, code);
}

void dns_reply_truncated(const struct dns_query *query, struct dns_reply *out)
{
	put_head(out, query, FLAG_TRUNCATED);
}

void dns_reply_addr(const struct dns_query *query, const struct addr *addr, struct dns_reply *out)
{
	put_head(out, query, DNS_NOERROR);
	dns_reply_add_addr(out, addr);
}

void dns_reply_name(const struct dns_query *query, const char *name, struct dns_reply *out)
{
	uint8_t wire[DNS_NAME_MAX];

	put_head(out, query, DNS_NOERROR);
	dns_reply_add(out, DNS_TYPE_PTR, wire, dns_encode_name(name, wire));
}
