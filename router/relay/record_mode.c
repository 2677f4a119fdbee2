#include "router/relay/flow.h"

#include <string.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "router/audit.h"
#include "router/upstream/dial.h"

#define MISSED_MAX 256
#define TLS_HANDSHAKE_RECORD 0x16

struct record_mode record_mode;

bool record_mode_expects_http(const struct target *target, const struct verdict *verdict)
{
	if (record_mode.mode == RECORDING_OFF || target->proto != PROTO_TCP ||
	    join_serves(&verdict->upstream))
		return false;
	return target->port == 80 || target->port == 443 ||
	       (record_mode.mode == RECORDING_REPLAY && record_mode.holds(target));
}

bool record_mode_sees_http(int fd)
{
	static const char *const starts[] = { "GET /",	 "HEAD /",   "POST /",	 "PUT /",
					      "PATCH /", "DELETE /", "OPTIONS /" };
	static const char offer[] = "\x08http/1.1";
	char first[4096];
	ssize_t len = recv(fd, first, sizeof(first) - 1, MSG_PEEK | MSG_DONTWAIT);

	if (len <= 0)
		return false;
	if (first[0] == TLS_HANDSHAKE_RECORD)
		return memmem(first, (size_t)len, offer, strlen(offer)) != NULL;
	first[len] = '\0';
	for (size_t i = 0; i < ARRAY_LEN(starts); i++)
		if (strncmp(first, starts[i], strlen(starts[i])) == 0)
			return true;
	return false;
}

void record_mode_missed(const struct target *target, const char *kind)
{
	static struct strv seen;
	char text[AUDIT_TARGET_MAX];
	AUTO_FREE char *key = NULL;
	json_t *event;

	if (record_mode.mode != RECORDING_RECORD || seen.n == MISSED_MAX)
		return;
	key = xasprintf("%s %s", kind, audit_target(target, text));
	if (strv_contains(&seen, key))
		return;
	strv_push(&seen, key);
	event = audit_event("unrecorded");
	audit_set_text(event, "target", text);
	audit_set_text(event, "kind", kind);
	audit_record(event, NULL);
}
