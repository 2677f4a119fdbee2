#include "policy/decide/addr.h"

#include <arpa/inet.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/cleanup.h"

#define V4_AT 12 /* where the mapped form holds the IPv4 address */

/* clang-format off */
#define V4(a, b, c, d, bits) { { { [10] = 0xff, 0xff, a, b, c, d } }, 96 + (bits) }
#define V6(bits, ...) { { { __VA_ARGS__ } }, bits }
/* clang-format on */

static const struct prefix loopback[] = { V4(127, 0, 0, 0, 8), V6(128, [15] = 1) };

static const struct prefix private_v4[] = {
	V4(0, 0, 0, 0, 8),	  /* "this network": connecting to 0.0.0.0 reaches loopback */
	V4(10, 0, 0, 0, 8),	  /* RFC 1918 */
	V4(100, 64, 0, 0, 10),	  /* carrier-grade NAT */
	V4(127, 0, 0, 0, 8),	  /* loopback */
	V4(168, 63, 129, 16, 32), /* Azure's host agent: a public number that is local to each VM */
	V4(169, 254, 0, 0, 16),	  /* link-local, where clouds keep their metadata */
	V4(172, 16, 0, 0, 12),	  /* RFC 1918 */
	V4(192, 0, 0, 0, 24),	  /* protocol assignments */
	V4(192, 168, 0, 0, 16),	  /* RFC 1918 */
	V4(198, 18, 0, 0, 15),	  /* benchmarking, and the router's synthetic addresses */
	V4(224, 0, 0, 0, 3),	  /* multicast, reserved and broadcast */
};

/* Public IPv6 is this range, less the ones below. That leaves out ULA, link-local and multicast. */
static const struct prefix global_v6 = V6(3, 0x20);
static const struct prefix private_v6[] = {
	V6(32, 0x20, 0x01, 0, 0), /* Teredo, a tunnel to any IPv4 address */
	V6(48, 0x20, 0x01, 0, 2), /* benchmarking */
};

static const struct {
	struct prefix range;
	unsigned at;
} embeddings[] = {
	{ V6(96, 0x00, 0x64, 0xff, 0x9b), 12 }, /* NAT64 */
	{ V6(16, 0x20, 0x02), 2 },		/* 6to4 */
	{ V6(96, [8] = 0xff, 0xff), 12 },	/* IPv4-translated */
	{ V6(96, 0), 12 },			/* IPv4-compatible */
};

static struct addr from_v4_bytes(const void *bytes)
{
	struct addr a = { { [10] = 0xff, 0xff } };

	memcpy(a.bytes + V4_AT, bytes, 4);
	return a;
}

struct addr addr_from_v4(uint32_t v4)
{
	uint32_t wire = htonl(v4);

	return from_v4_bytes(&wire);
}

uint32_t addr_to_v4(const struct addr *a)
{
	uint32_t wire;

	memcpy(&wire, a->bytes + V4_AT, sizeof(wire));
	return ntohl(wire);
}

bool addr_is_v4(const struct addr *a)
{
	static const uint8_t mapped[V4_AT] = { [10] = 0xff, 0xff };

	return memcmp(a->bytes, mapped, sizeof(mapped)) == 0;
}

bool addr_equal(const struct addr *a, const struct addr *b)
{
	return memcmp(a->bytes, b->bytes, sizeof(a->bytes)) == 0;
}

bool addr_parse(const char *text, struct addr *out)
{
	struct addr a;

	if (inet_pton(AF_INET, text, a.bytes) == 1)
		*out = from_v4_bytes(a.bytes);
	else if (inet_pton(AF_INET6, text, a.bytes) == 1)
		*out = a;
	else
		return false;
	return true;
}

bool endpoint_from_sockaddr(const struct sockaddr *sa, struct endpoint *out)
{
	if (sa->sa_family == AF_INET) {
		struct sockaddr_in in;

		memcpy(&in, sa, sizeof(in));
		out->addr = from_v4_bytes(&in.sin_addr);
		out->port = ntohs(in.sin_port);
		return true;
	}
	if (sa->sa_family == AF_INET6) {
		struct sockaddr_in6 in6;

		memcpy(&in6, sa, sizeof(in6));
		memcpy(out->addr.bytes, &in6.sin6_addr, sizeof(out->addr.bytes));
		out->port = ntohs(in6.sin6_port);
		return true;
	}
	return false;
}

socklen_t endpoint_to_sockaddr(const struct endpoint *e, struct sockaddr_storage *out)
{
	struct sockaddr_in in = { .sin_family = AF_INET, .sin_port = htons(e->port) };
	struct sockaddr_in6 in6 = { .sin6_family = AF_INET6, .sin6_port = htons(e->port) };

	memset(out, 0, sizeof(*out));
	if (addr_is_v4(&e->addr)) {
		memcpy(&in.sin_addr, e->addr.bytes + V4_AT, sizeof(in.sin_addr));
		memcpy(out, &in, sizeof(in));
		return sizeof(in);
	}
	memcpy(&in6.sin6_addr, e->addr.bytes, sizeof(in6.sin6_addr));
	memcpy(out, &in6, sizeof(in6));
	return sizeof(in6);
}

const char *addr_format(const struct addr *a, char out[static ADDR_TEXT_MAX])
{
	if (addr_is_v4(a))
		return inet_ntop(AF_INET, a->bytes + V4_AT, out, ADDR_TEXT_MAX);
	return inet_ntop(AF_INET6, a->bytes, out, ADDR_TEXT_MAX);
}

const char *endpoint_format(const struct endpoint *e, char out[static ADDR_TEXT_MAX])
{
	char text[ADDR_TEXT_MAX];

	(void)snprintf(out, ADDR_TEXT_MAX, addr_is_v4(&e->addr) ? "%.45s:%u" : "[%.45s]:%u",
		       addr_format(&e->addr, text), e->port);
	return out;
}

const char *prefix_format(const struct prefix *p, char out[static ADDR_TEXT_MAX])
{
	size_t len = strlen(addr_format(&p->addr, out));

	if (p->bits < 128)
		(void)snprintf(out + len, ADDR_TEXT_MAX - len, "/%d",
			       p->bits - (addr_is_v4(&p->addr) ? 96 : 0));
	return out;
}

struct prefix prefix_of(const struct addr *a, unsigned bits)
{
	struct prefix p = { .bits = (uint8_t)bits };

	memcpy(p.addr.bytes, a->bytes, bits / 8);
	if (bits % 8)
		p.addr.bytes[bits / 8] = a->bytes[bits / 8] & (uint8_t)(0xff00 >> bits % 8);
	return p;
}

bool prefix_contains(const struct prefix *p, const struct addr *a)
{
	struct prefix masked = prefix_of(a, p->bits);

	return addr_is_v4(&p->addr) == addr_is_v4(a) && addr_equal(&masked.addr, &p->addr);
}

static bool in_any(const struct prefix *ranges, size_t n, const struct addr *a)
{
	for (size_t i = 0; i < n; i++)
		if (prefix_contains(&ranges[i], a))
			return true;
	return false;
}

bool addr_is_loopback(const struct addr *a)
{
	return in_any(loopback, ARRAY_LEN(loopback), a);
}

bool addr_embedded_v4(const struct addr *a, struct addr *out)
{
	if (addr_is_loopback(a)) /* ::1 is not 0.0.0.1 */
		return false;
	for (size_t i = 0; i < ARRAY_LEN(embeddings); i++) {
		if (prefix_contains(&embeddings[i].range, a)) {
			*out = from_v4_bytes(a->bytes + embeddings[i].at);
			return true;
		}
	}
	return false;
}

bool addr_is_private(const struct addr *a)
{
	struct addr v4 = *a;

	if (addr_is_v4(a) || addr_embedded_v4(a, &v4))
		return in_any(private_v4, ARRAY_LEN(private_v4), &v4);
	return !prefix_contains(&global_v6, a) || in_any(private_v6, ARRAY_LEN(private_v6), a);
}

static bool prefix_within(const struct prefix *inner, const struct prefix *outer)
{
	return inner->bits >= outer->bits && prefix_contains(outer, &inner->addr);
}

static bool prefixes_overlap(const struct prefix *a, const struct prefix *b)
{
	return prefix_within(a, b) || prefix_within(b, a);
}

int prefix_translated_bits(const struct prefix *range)
{
	/* In these, where the IPv4 address stands is up to the network. */
	static const struct prefix unplaced[] = {
		V6(32, 0x20, 0x01, 0, 0),		    /* Teredo */
		V6(48, 0x00, 0x64, 0xff, 0x9b, 0x00, 0x01), /* NAT64 for local use */
	};

	for (size_t i = 0; i < ARRAY_LEN(unplaced); i++)
		if (prefixes_overlap(range, &unplaced[i]))
			return MAX(range->bits - 96, 0);
	for (size_t i = 0; i < ARRAY_LEN(embeddings) && !prefix_within(range, &loopback[1]); i++)
		if (prefixes_overlap(range, &embeddings[i].range))
			return MIN(MAX(range->bits - 8 * (int)embeddings[i].at, 0), 32);
	return -1;
}

bool prefix_is_private(const struct prefix *range)
{
	int translated = prefix_translated_bits(range);
	struct prefix v4 = *range;

	if (translated < 0 && !addr_is_v4(&range->addr))
		return !prefixes_overlap(range, &global_v6) || prefix_within(range, &private_v6[1]);
	if (translated >= 0 && !addr_embedded_v4(&range->addr, &v4.addr))
		return false;
	if (translated >= 0)
		v4.bits = (uint8_t)(96 + translated);
	for (size_t i = 0; i < ARRAY_LEN(private_v4); i++)
		if (prefix_within(&v4, &private_v4[i]))
			return true;
	return false;
}

bool addr_embedding(const struct addr *v4, size_t n, struct addr *out)
{
	if (n >= ARRAY_LEN(embeddings))
		return false;
	*out = embeddings[n].range.addr;
	memcpy(out->bytes + embeddings[n].at, v4->bytes + V4_AT, 4);
	return true;
}

void addr_each_special_range(void (*fn)(const struct prefix *range, void *arg), void *arg)
{
	static const struct prefix all_v4 = V4(0, 0, 0, 0, 0);

	fn(&all_v4, arg);
	fn(&global_v6, arg);
	for (size_t i = 0; i < ARRAY_LEN(loopback); i++)
		fn(&loopback[i], arg);
	for (size_t i = 0; i < ARRAY_LEN(private_v4); i++)
		fn(&private_v4[i], arg);
	for (size_t i = 0; i < ARRAY_LEN(private_v6); i++)
		fn(&private_v6[i], arg);
	for (size_t i = 0; i < ARRAY_LEN(embeddings); i++)
		fn(&embeddings[i].range, arg);
}
