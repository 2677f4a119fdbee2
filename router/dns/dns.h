/* The sandbox's resolver. It answers from the policy alone, and passes no query on. */
#pragma once

#define DNS_QUERY_MAX 4096
#define DNS_TCP_MAX 64 /* connections; a new one displaces the oldest */
#define DNS_TCP_IDLE_S 10

/* Takes the NETNS_DNS_UDP and NETNS_DNS_TCP sockets. */
void dns_start(int udp_fd, int tcp_fd);

/* Answers the datagrams that are waiting, and then nothing more. */
void dns_stop(void);
