/* A libnl socket whose failures are reported as errno values, which say more than libnl's codes. */
#pragma once

#include <netlink/netlink.h>

#include "base/error.h"

/* It must stay at one address while it is open. */
struct netlink {
	struct nl_sock *sock;
	int refusal; /* the errno with which the kernel refused, until netlink_check() */
};

/* Returns 0 or a negative errno. The socket never blocks: the kernel queues its answer before the
 * send returns. */
MUST_CHECK int netlink_open(struct netlink *nl, int protocol);
void netlink_close(struct netlink *nl);
#define AUTO_NETLINK __attribute__((cleanup(netlink_close)))

/*
 * Turns the `result` of a libnl call into 0 or a negative errno, with the message "cannot ACTION".
 * `feature`, unless NULL, is what the kernel lacks if it does not know the request.
 */
MUST_CHECK int netlink_check(struct netlink *nl, int result, const char *action,
			     const char *feature, struct error *err);

/* Builds a request with one attribute, for the messages that libnl has no call for. */
struct nl_msg *netlink_request(int type, void *header, size_t header_len, int attribute,
			       const void *value, size_t value_len);
