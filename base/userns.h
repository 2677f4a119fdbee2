/* Starting a child in a user namespace of its own. */
#pragma once

#include <sched.h>
#include <sys/types.h>

#include "base/account.h"
#include "base/error.h"

struct userns_request {
	const struct account *account; /* gives the child's ids on the host */
	uid_t uid;		       /* and these, inside */
	gid_t gid;
	int namespaces;	 /* CLONE_NEW flags besides CLONE_NEWUSER */
	bool every_user; /* use the account's namespace of many users, if it has one */
	bool beside;	 /* the caller stays busy, so start it on another CPU */
};

/*
 * Like fork(): returns the child's pid, and 0 in the child. The child has taken on its ids, has
 * every capability in its namespace, and gets SIGKILL when the calling thread ends. It exits with
 * 125 if it cannot get that far. The caller must have no other thread, as no fork handler runs.
 */
MUST_CHECK pid_t userns_fork(const struct userns_request *request, struct error *err);

/*
 * The same, for a child that only executes a program. `become` does that or exits, and must leave
 * memory as it is: where it can, the child borrows the caller's, who waits meanwhile. A child that
 * outlives the caller before it runs gets no signal. `every_user` must be false.
 */
MUST_CHECK pid_t userns_spawn(const struct userns_request *request, void (*become)(void *arg),
			      void *arg, struct error *err);
