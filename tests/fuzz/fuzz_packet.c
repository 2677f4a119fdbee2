/* Held packets and DNS queries. Every input is tried as both. */
#include <ares.h>
#include <netinet/in.h>

#include "router/dns/message.h"
#include "router/packet/packet.h"
#include "router/upstream/private.h"
#include "tests/fuzz/fuzz.h"

static uint32_t sum_of(const uint8_t *bytes, size_t len)
{
	uint32_t sum = 0;

	for (size_t i = 0; i < len; i++)
		sum += (uint32_t)bytes[i] << (i % 2 ? 0 : 8);
	return sum;
}

/* As the receiver checks it. */
static void require_sound(const struct packet *p, const struct addr *to)
{
	const bool v4 = p->bytes[0] >> 4 == 4;
	const size_t header = v4 ? 20 : 40, addr = v4 ? 4 : 16;
	const size_t len = p->len - header + p->payload.left;
	const uint8_t protocol = p->bytes[v4 ? 9 : 6];
	uint32_t sum =
		sum_of(p->bytes + header, p->len - header) + sum_of(p->payload.at, p->payload.left);

	require(p->len <= sizeof(p->bytes) && v4 == addr_is_v4(to));
	require(memcmp(p->bytes + header - addr, to->bytes + 16 - addr, addr) == 0);
	require(v4 ? sum_of(p->bytes + 2, 2) == header + len : sum_of(p->bytes + 4, 2) == len);
	if (protocol != IPPROTO_ICMP)
		sum += sum_of(p->bytes + header - 2 * addr, 2 * addr) + protocol + (uint32_t)len;
	require(sum % 0xffff == 0);
}

static void try_syn(const struct capture_packet *syn)
{
	struct capture_packet again;
	struct packet out;

	packet_reset(syn, &out);
	require_sound(&out, &syn->src);
	packet_syn(syn, &out);
	require_sound(&out, &syn->dst);
	require(packet_parse(cursor_of(out.bytes, out.len), &again));
	require(again.kind == CAPTURE_TCP && again.seq == syn->seq);
	require(again.src_port == syn->src_port && again.dst_port == syn->dst_port);
}

static void try_packet(struct cursor in)
{
	struct capture_packet p;
	struct packet out;

	if (!packet_parse(in, &p))
		return;
	require(p.head_len <= sizeof(p.head) && memcmp(p.head, in.at, p.head_len) == 0);
	for (enum packet_error e = PACKET_NO_PORT; e <= PACKET_NO_PROTOCOL; e++) {
		packet_unreachable(&p, e, &out);
		require_sound(&out, &p.src);
	}
	if (p.kind == CAPTURE_TCP)
		try_syn(&p);
	if (p.kind == CAPTURE_UDP) {
		packet_reply(&p, p.payload, &out);
		require_sound(&out, &p.src);
	}
}

#pragma GCC diagnostic ignored "-Wdeprecated-declarations" /* c-ares 1.18 has no other parser */

/* c-ares reads the reply as a client would. */
static void require_readable(const struct dns_query *query)
{
	const struct addr addr = addr_from_v4(0xc6120001);
	struct ares_addrttl found;
	struct dns_reply reply;
	char *name;
	long used;
	int n = 1;

	dns_reply_addr(query, &addr, &reply);
	require(ares_expand_name(reply.bytes + 12, reply.bytes, (int)reply.len, &name, &used) == 0);
	require((size_t)used + 4 == query->question_len && strcasecmp(name, query->name) == 0);
	ares_free_string(name);
	require(ares_parse_a_reply(reply.bytes, (int)reply.len, NULL, &found, &n) == 0);
	require(n == 1 && ntohl(found.ipaddr.s_addr) == addr_to_v4(&addr));

	dns_reply_name(query, query->name, &reply);
	require(ares_expand_name(reply.bytes + 24 + query->question_len, reply.bytes,
				 (int)reply.len, &name, &used) == 0);
	require_same_text(name, query->name);
	ares_free_string(name);
}

/* What the host's resolver answers is written anew, and must read the same. */
static void try_records(const char *data, size_t len, uint16_t type)
{
	struct resolved_records first = { 0 }, second = { 0 };
	struct dns_query query = { .question = { 1, 'a', 0, 0, (uint8_t)type, 0, 1 },
				   .question_len = 7 };
	struct dns_reply reply;
	bool whole = records_parse(type, (const uint8_t *)data, (int)len, &first) == ARES_SUCCESS;

	dns_reply_empty(&query, DNS_NOERROR, &reply);
	for (size_t i = 0; whole && i < first.count; i++)
		whole = dns_reply_add(&reply, type, first.v[i].data, first.v[i].len);
	if (whole && first.count > 0) {
		require(records_parse(type, reply.bytes, (int)reply.len, &second) == ARES_SUCCESS);
		require(second.count == first.count);
	}
	records_free(&first);
	records_free(&second);
}

static void try_resolv_conf(const char *data, size_t len)
{
	static struct resolv_conf conf;
	char name[NAME_TEXT_MAX];

	resolv_conf_parse(data, len, &conf);
	for (size_t i = 0; i < conf.n_domains; i++)
		require(name_normalise(conf.domains[i], strlen(conf.domains[i]), name));
}

static void try_dns(const char *data, size_t len)
{
	struct dns_query query, echo;
	struct dns_reply reply;
	struct addr addr;

	try_records(data, len, DNS_TYPE_SRV);
	try_records(data, len, DNS_TYPE_TXT);
	try_resolv_conf(data, len);
	if (!dns_parse(data, len, &query))
		return;
	dns_reply_empty(&query, query.fault, &reply);
	require(reply.len <= len && memcmp(reply.bytes, data, 2) == 0);
	require(!dns_parse(reply.bytes, reply.len, &echo)); /* or two of us would never stop */
	require(*dns_type_name(query.type));
	require(!dns_reverse_addr(&query, &addr) || addr_is_v4(&addr));
	if (query.name[0])
		require_readable(&query);
}

void fuzz(const char *data, size_t len)
{
	try_packet(cursor_of(data, len));
	try_dns(data, len);
}
