/* Reading held packets, and making the answers to them. Pure. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/cursor.h"
#include "router/packet/capture.h"

/* A whole packet for a raw socket, which fills in an IPv4 header's checksum and id itself. */
struct packet {
	uint8_t bytes[40 + 8 + CAPTURE_HEAD_MAX];
	size_t len;
	struct cursor payload; /* follows; borrowed */
};

enum packet_error { PACKET_NO_PORT, PACKET_NO_HOST, PACKET_NO_PROTOCOL };

/* Reads the first bytes of a packet. False for one that needs no verdict: see capture_read(). */
MUST_CHECK bool packet_parse(struct cursor in, struct capture_packet *out);

/* The SYN again, with its TCP options, but without IP options or data. */
void packet_syn(const struct capture_packet *syn, struct packet *out);

/* The reset that a closed port would send. */
void packet_reset(const struct capture_packet *syn, struct packet *out);

/* "Destination unreachable", from the router's own address. */
void packet_unreachable(const struct capture_packet *packet, enum packet_error error,
			struct packet *out);

/* A datagram from where @datagram was going. */
void packet_reply(const struct capture_packet *datagram, struct cursor payload, struct packet *out);
