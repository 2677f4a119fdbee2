/* Which connections a run that records or replays hands to the gateway: see gateway/tape/tape.h. */
#pragma once

#include "policy/decide/decide.h"

enum tape_mode { TAPE_OFF, TAPE_RECORD, TAPE_REPLAY };

struct taping {
	enum tape_mode mode;
	bool (*holds)(
		const struct target *target); /* in a replay: has it any exchange with this? */
};

extern struct taping taping;

/* Whether an allowed connection is taken for HTTP before it has said anything. */
bool taping_expects_http(const struct target *target, const struct verdict *verdict);

/* Whether what waits in the socket starts an HTTP request, or a TLS handshake that offers one. */
bool taping_sees_http(int fd);

/* While recording, records that traffic of this @kind passed unseen; once for each target. */
void taping_missed(const struct target *target, const char *kind);
