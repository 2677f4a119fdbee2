/*
 * Packets that the sandbox's network holds back for a verdict (see netns/netns.h).
 *
 * The kernel keeps no state for a held packet: it hands over a copy and drops the original. To
 * forget one is therefore safe, and a SYN that gets no answer comes again, with the same addresses,
 * ports and `seq`, after a second.
 */
#pragma once

#include <netinet/in.h>
#include <stdint.h>

#include "base/cleanup.h"
#include "base/cursor.h"
#include "policy/decide/addr.h"
#include "protocol/network.h"

/* The longest IP header and the longest TCP header. */
#define CAPTURE_HEAD_MAX 120

enum capture_kind {
	CAPTURE_TCP,   /* a SYN */
	CAPTURE_UDP,   /* any datagram that is not for the resolver */
	CAPTURE_ICMP,  /* an echo request */
	CAPTURE_OTHER, /* `protocol` says which */
};

/* A plain value: copy it to keep it until the verdict is known. */
struct capture_packet {
	enum capture_kind kind;
	uint8_t protocol; /* IPPROTO_* */
	struct addr src, dst;
	uint16_t src_port, dst_port; /* host order; 0 unless TCP or UDP */
	uint32_t seq;		     /* of a SYN: tells a repeat from a new attempt */

	/* What an answer is made from: the packet's first bytes. */
	uint8_t head[CAPTURE_HEAD_MAX];
	uint8_t ip_len, head_len;

	/* Of a datagram, until the next read. `at` is NULL if it was cut short. */
	struct cursor payload;
};

/*
 * Reads one packet from the NETNS_CAPTURE socket. Returns 0; -EAGAIN when none waits; -ENOMSG for
 * one that needs no verdict (the sandbox kernel's own ICMP errors and IGMP reports, or nonsense),
 * after which the caller reads on; or another negative errno when the socket is broken.
 */
MUST_CHECK int capture_read(int capture_fd, struct capture_packet *out);

/* How many packets, since the start, were dropped unseen because the socket was full. */
uint32_t capture_lost(int capture_fd);

/*
 * Lets a SYN through, by way of NETNS_INJECT or NETNS_INJECT6, as its family asks. Its connection
 * then arrives on NETNS_LISTENER, with `src` as its peer and `dst` as its own address, unless the
 * client has given up meanwhile: so put a time limit on the wait.
 */
MUST_CHECK int capture_admit(int inject_fd, const struct capture_packet *syn);

/* Refuses any packet. TCP and connected UDP sockets get ECONNREFUSED; ping says "filtered". */
MUST_CHECK int capture_refuse(int inject_fd, const struct capture_packet *packet);

/* Answers a packet with "host unreachable": EHOSTUNREACH, for an upstream that cannot be had. */
MUST_CHECK int capture_unreachable(int inject_fd, const struct capture_packet *packet);

/* Answers a datagram with another. -EMSGSIZE if that does not fit the link. */
MUST_CHECK int capture_reply(int inject_fd, const struct capture_packet *datagram,
			     const void *payload, size_t len);

/* intake.c: gives each packet that the sandbox's network holds back its verdict. */
void intake_start(const int sockets[static NETNS_SOCKETS]);

/* Judges what is waiting, and then no more. */
void intake_stop(void);
