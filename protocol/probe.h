/*
 * The job that attestation runs in place of a command: it has an agent's rights, no more and no
 * fewer. Its arguments and its findings each start with one of these tags; a finding ends in a NUL.
 */
#pragma once

#define PROBE_OPERATION "probe"

enum probe_tag {
	/* Arguments. A canary comes back as a finding, unchanged, if it was reached. */
	PROBE_LOOPBACK = 'l', /* a port */
	PROBE_ROUTER = 'r',   /* a port at the router's end of the link */
	PROBE_ABSTRACT = 'a', /* a socket's name */
	PROBE_FILE = 'f',     /* a path */
	PROBE_WALK = '+',     /* a path to look through */
	PROBE_SKIP = '-',     /* one to leave out of another's walk */

	/* Findings. */
	PROBE_CREDENTIAL = 'c', /* its kind, a tab and a path */
	PROBE_SOCKET = 's',	/* the path of a socket or FIFO that leads to the host */
	PROBE_UNSEEN = 'u',	/* a path at which the walk had to give up */
	PROBE_KERNEL = 'k',	/* the version that uname() gives */
	PROBE_COUNT = 'n',	/* how many files were looked at; always the last */
};
