#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <stdlib.h>
#include <string.h>

#include "router/packet/packet.h"

/* The answers are judged by the kernel itself, in test_netns.c. */

#define ADDRESSES 192, 0, 0, 2, 203, 0, 113, 9
#define IP(version, protocol) version, 0, 0, 0, 0, 0, 0x40, 0, 64, protocol, 0, 0, ADDRESSES
#define PORTS 0x9c, 0x40, 0, 80

/* With one word of IP options, and one of TCP options. */
static const uint8_t syn[] = {
	IP(0x46, 6), 1,	   1, 1, 0, PORTS, 1, 2, 3, 4, 0, 0, 0,
	0,	     0x60, 2, 9, 9, 0,	   0, 0, 0, 2, 4, 5, 0,
};
static const uint8_t udp[] = { IP(0x45, 17), PORTS, 0, 8, 0, 0 };
static const uint8_t echo[] = { IP(0x45, 1), 8, 0, 0, 0, 0, 1, 0, 1 };

/* Parses a copy of exactly `len` bytes, so that ASan sees an overrun. */
static bool parse(const uint8_t *bytes, size_t len, struct capture_packet *out)
{
	AUTO_FREE uint8_t *copy = malloc(len ? len : 1);

	memcpy(copy, bytes, len);
	return packet_parse(cursor_of(copy, len), out);
}

static struct capture_packet parse_only_whole(const uint8_t *bytes, size_t len)
{
	struct capture_packet p;

	for (size_t cut = 0; cut < len; cut++)
		assert_false(parse(bytes, cut, &p));
	assert_true(parse(bytes, len, &p));
	assert_int_equal(addr_to_v4(&p.dst), 0xcb007109);
	return p;
}

static void each_kind(void **state)
{
	struct capture_packet p = parse_only_whole(syn, sizeof(syn));

	assert_int_equal(p.kind, CAPTURE_TCP);
	assert_int_equal(p.src_port, 40000);
	assert_int_equal(p.dst_port, 80);
	assert_int_equal(p.seq, 0x01020304);
	p = parse_only_whole(udp, sizeof(udp));
	assert_int_equal(p.kind, CAPTURE_UDP);
	assert_int_equal(p.dst_port, 80);
	assert_int_equal(parse_only_whole(echo, sizeof(echo)).kind, CAPTURE_ICMP);
}

static bool parses_with(const uint8_t *bytes, size_t len, size_t at, uint8_t value)
{
	uint8_t changed[CAPTURE_HEAD_MAX];
	struct capture_packet p;

	memcpy(changed, bytes, len);
	changed[at] = value;
	return parse(changed, len, &p);
}

static void what_needs_no_verdict(void **state)
{
	assert_false(parses_with(syn, sizeof(syn), 0, 0x66));  /* not IPv4 */
	assert_false(parses_with(syn, sizeof(syn), 0, 0x44));  /* a short IP header */
	assert_false(parses_with(syn, sizeof(syn), 7, 1));     /* a later fragment */
	assert_false(parses_with(syn, sizeof(syn), 15, 3));    /* not the sandbox's address */
	assert_false(parses_with(syn, sizeof(syn), 36, 0x40)); /* a short TCP header */
	assert_false(parses_with(syn, sizeof(syn), 37, 0x12)); /* SYN and ACK */
	assert_false(parses_with(echo, sizeof(echo), 20, 3));  /* an ICMP error */
	assert_false(parses_with(udp, sizeof(udp), 9, IPPROTO_IGMP));
	assert_true(parses_with(syn, sizeof(syn), 37, 0xc2)); /* SYN, asking for ECN */
	assert_true(parses_with(udp, sizeof(udp), 9, IPPROTO_SCTP));
}

static void admitted_syn_keeps_only_tcp_options(void **state)
{
	uint8_t with_data[sizeof(syn) + 10] = { 0 };
	struct capture_packet p;
	struct packet again;

	memcpy(with_data, syn, sizeof(syn));
	assert_true(parse(with_data, sizeof(with_data), &p));
	packet_syn(&p, &again);
	assert_int_equal(again.len, 20 + 24);
	assert_int_equal(again.bytes[0], 0x45);
	assert_memory_equal(again.bytes + 40, syn + 44, 4);
}

static void longest_headers_fit(void **state)
{
	uint8_t longest[CAPTURE_HEAD_MAX] = { IP(0x4f, 6), [72] = 0xf0, 2 };
	struct capture_packet p = parse_only_whole(longest, sizeof(longest));
	struct packet answer;

	packet_unreachable(&p, 0, &answer);
	assert_int_equal(answer.len, 28 + sizeof(longest));
	assert_memory_equal(answer.bytes + 28, longest, sizeof(longest));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_kind),
		cmocka_unit_test(what_needs_no_verdict),
		cmocka_unit_test(admitted_syn_keeps_only_tcp_options),
		cmocka_unit_test(longest_headers_fit),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
