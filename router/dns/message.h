/* DNS queries from the sandbox, and the replies to them (RFC 1035). Pure. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "policy/decide/addr.h"
#include "policy/decide/name.h"

#define DNS_NAME_MAX 255 /* on the wire */
#define DNS_REPLY_MAX 16384
#define DNS_DATAGRAM_MAX 512 /* what any client takes over UDP */
#define DNS_TTL_S 60

enum {
	DNS_TYPE_A = 1,
	DNS_TYPE_PTR = 12,
	DNS_TYPE_TXT = 16,
	DNS_TYPE_AAAA = 28,
	DNS_TYPE_SRV = 33,
	DNS_TYPE_ANY = 255
};
enum { DNS_CLASS_IN = 1 };

enum dns_code {
	DNS_NOERROR = 0,
	DNS_FORMERR = 1,
	DNS_SERVFAIL = 2,
	DNS_NXDOMAIN = 3,
	DNS_NOTIMP = 4,
};

struct dns_query {
	uint16_t id, flags;
	enum dns_code fault; /* unless DNS_NOERROR, the rest is empty */

	uint16_t type, class;
	char name[NAME_TEXT_MAX]; /* normalised; empty if what was asked is no host name */
	char asked[DNS_NAME_MAX]; /* the labels joined by dots: any bytes, and no final NUL */
	size_t asked_len;
	uint8_t question[DNS_NAME_MAX + 4]; /* as it came, to be echoed */
	size_t question_len;
};

/* False for what must get no reply: less than a header, or itself a reply. */
bool dns_parse(const void *message, size_t len, struct dns_query *out);

/* Whether @query asks for the name of an IPv4 address, and of which. */
bool dns_reverse_addr(const struct dns_query *query, struct addr *out);

/* "A", "AAAA", or "TYPE99". Valid until the next call. */
const char *dns_type_name(uint16_t type);

struct dns_reply {
	uint8_t bytes[DNS_REPLY_MAX];
	size_t len;
};

void dns_reply_empty(const struct dns_query *query, enum dns_code code, struct dns_reply *out);
void dns_reply_addr(const struct dns_query *query, const struct addr *addr, struct dns_reply *out);
/* @name is normalised. */
void dns_reply_name(const struct dns_query *query, const char *name, struct dns_reply *out);
/* Tells the client to ask again over TCP. */
void dns_reply_truncated(const struct dns_query *query, struct dns_reply *out);

/* These add a record for the question's name to one of those. False if there is no room. */
bool dns_reply_add(struct dns_reply *reply, uint16_t type, const void *value, size_t len);
bool dns_reply_add_addr(struct dns_reply *reply, const struct addr *addr);

/* Writes a normalised @name, or "" for the root, as labels. Returns the length. */
size_t dns_encode_name(const char *name, uint8_t out[static DNS_NAME_MAX]);
