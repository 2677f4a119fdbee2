/* The sandbox's resolver. It answers from the policy alone, and passes no query on. */
#pragma once

#include <stdbool.h>

#include "policy/decide/addr.h"
#include "router/dns/message.h"

#define DNS_QUERY_MAX 4096
#define DNS_TCP_MAX 64 /* connections; a new one displaces the oldest */
#define DNS_TCP_IDLE_S 10

/* Takes the NETNS_DNS_UDP and NETNS_DNS_TCP sockets. */
void dns_start(int udp_fd, int tcp_fd);

/* Answers the datagrams that are waiting, and then nothing more. */
void dns_stop(void);

/* answer.c: judges one query, records the verdict, and makes the reply. */

/* False if there is to be no reply. */
bool dns_answer(const void *message, size_t len, struct dns_reply *reply);

/*
 * stand_ins.c: synthetic addresses. Each allowed name that the agent looks up gets the next address
 * of 198.18.0.0/15 and keeps it for the run, so that a packet's address tells which name was meant.
 */
#define STAND_IN_FIRST 0xc6120001u /* 198.18.0.1 */
#define STAND_INS_MAX 65536

/* The address of a normalised name: 1 if it is new, 0 if known, -ENOSPC past STAND_INS_MAX. */
int stand_in_assign(const char *name, struct addr *out);

/* The name behind an address, or NULL. It lives as long as the process. */
const char *stand_in_find(const struct addr *addr);
