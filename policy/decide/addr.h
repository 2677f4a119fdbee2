/* IP addresses and ranges. Each address has one representation, so bytes can be compared. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/socket.h>

#define ADDR_TEXT_MAX 56 /* an IPv6 address with brackets and a port, or a prefix length */

/* Network byte order. IPv4 is held in its mapped form, ::ffff:a.b.c.d. */
struct addr {
	uint8_t bytes[16];
};

/* `bits` counts over all 128, so an IPv4 /24 has 120. The other bits of `addr` are zero. */
struct prefix {
	struct addr addr;
	uint8_t bits;
};

struct endpoint {
	struct addr addr;
	uint16_t port; /* host byte order, as every port in policy/ */
};

/* An IPv4 address from and to a number in host byte order. */
struct addr addr_from_v4(uint32_t v4);
uint32_t addr_to_v4(const struct addr *a);
bool addr_is_v4(const struct addr *a);
bool addr_equal(const struct addr *a, const struct addr *b);

/* Takes four plain decimals or an IPv6 address: no octal, hex, short form or zone. */
bool addr_parse(const char *text, struct addr *out);

/* False for a family other than AF_INET and AF_INET6. */
bool endpoint_from_sockaddr(const struct sockaddr *sa, struct endpoint *out);
/* Gives AF_INET for an IPv4 address. Returns the length to pass to connect(). */
socklen_t endpoint_to_sockaddr(const struct endpoint *e, struct sockaddr_storage *out);

/* These return `out`. An endpoint reads "192.0.2.1:80" or "[2001:db8::1]:80". */
const char *addr_format(const struct addr *a, char out[static ADDR_TEXT_MAX]);
const char *endpoint_format(const struct endpoint *e, char out[static ADDR_TEXT_MAX]);
const char *prefix_format(const struct prefix *p, char out[static ADDR_TEXT_MAX]);

/* The range of `bits` that holds `a`. */
struct prefix prefix_of(const struct addr *a, unsigned bits);
/* An IPv6 range, even ::/0, holds no IPv4 address. */
bool prefix_contains(const struct prefix *p, const struct addr *a);

/* The IPv4 address that a NAT64, 6to4 or IPv4-compatible address leads to, if `a` is one. */
bool addr_embedded_v4(const struct addr *a, struct addr *out);

bool addr_is_loopback(const struct addr *a);
/* Whether `a` is off the public internet, in any form. Documentation ranges are public. */
bool addr_is_private(const struct addr *a);

/* Whether every address of the range is private, and none is a tunnel's. */
bool prefix_is_private(const struct prefix *range);

/*
 * The shortest IPv4 prefix, from 0 to 32, that an IPv6 range leads to by NAT64, 6to4 or Teredo; or
 * -1 if it has no such address.
 */
int prefix_translated_bits(const struct prefix *range);

/* The `n`th IPv6 form that leads to `v4`; false when there are no more. */
bool addr_embedding(const struct addr *v4, size_t n, struct addr *out);

/* Calls `fn` on each range that a function above treats differently from its surroundings. */
void addr_each_special_range(void (*fn)(const struct prefix *range, void *arg), void *arg);
