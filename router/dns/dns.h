/* The sandbox's resolver. The policy answers, and the host is asked only about names that it
 * allows. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>

#include "policy/decide/decide.h"
#include "router/dns/message.h"

#define DNS_QUERY_MAX 4096
#define DNS_TCP_MAX 64 /* connections; a new one displaces the oldest */
#define DNS_TCP_IDLE_S 10

/* Takes the NETNS_DNS_UDP and NETNS_DNS_TCP sockets. */
void dns_start(int udp_fd, int tcp_fd);

/* Answers the datagrams that are waiting, and then nothing more. */
void dns_stop(void);

/* Where a query came from. It may be copied, and kept for longer than its client stays. */
struct dns_asker {
	uint64_t client; /* the number of a TCP client; 0 for a datagram */
	struct sockaddr_in from;
};

void dns_send(const struct dns_asker *asker, const struct dns_reply *reply);

/* answer.c: judges one query, records the verdict, and makes the reply. */

/* False if there is to be no reply. Otherwise dns_send() is called once, now or later. */
bool dns_answer(const void *message, size_t len, const struct dns_asker *asker);

/* forward.c: answers with what the host's resolver says, once the query is in the record. */
#define DNS_FORWARDS_MAX 1024

/* For an A, SRV or TXT query about the allowed name behind @stand_in. False past a limit. */
bool dns_forward(const struct dns_query *query, const struct dns_asker *asker,
		 const struct addr *stand_in, const struct verdict *verdict);

/*
 * stand_ins.c: synthetic addresses. Each allowed name that the agent looks up gets the next address
 * of 198.18.0.0/15 and keeps it for the run, so that a packet's address tells which name was meant.
 */
#define STAND_IN_FIRST 0xc6120001u /* 198.18.0.1 */
#define STAND_INS_MAX 65536
/* A replay has no real address to give. 44.128.0.0/16 is public, but kept for tests and unrouted.
 */
#define STAND_IN_FIRST_PUBLIC 0x2c800001u

/* Call before the first is assigned. */
void stand_ins_start_at(uint32_t addr);

/* The address of a normalised name: 1 if it is new, 0 if known, -ENOSPC past STAND_INS_MAX. */
int stand_in_assign(const char *name, struct addr *out);

/* The name behind an address, or NULL. It lives as long as the process. */
const char *stand_in_find(const struct addr *addr);

/* real_addresses.c: which names were given each address, under `network.addresses = real`. */
#define REAL_ADDRESS_NAMES_MAX 256

/* @name is from stand_in_find(). False past that limit, or past STAND_INS_MAX such pairs in all. */
bool real_address_bind(const struct addr *addr, const char *name);

/* The @n-th of its names, counting from the latest look-up; NULL after the last. */
const char *real_address_name(const struct addr *addr, size_t n);
