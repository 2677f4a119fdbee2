/* Chooses the connections that go to the gateway when a run records or replays. */
#pragma once

#include "policy/decide/decide.h"
#include "protocol/router.h"

struct record_mode {
	enum recording_mode mode;
	/* In a replay: whether the recording has an exchange with @target. */
	bool (*holds)(const struct target *target);
};

extern struct record_mode record_mode;

/* Whether an allowed connection is taken for HTTP before it has said anything. */
bool record_mode_expects_http(const struct target *target, const struct verdict *verdict);

/* Whether what waits in the socket starts an HTTP request, or a TLS handshake that offers one. */
bool record_mode_sees_http(int fd);

/* While recording, records that traffic of this @kind passed unseen; once for each target. */
void record_mode_missed(const struct target *target, const char *kind);
