/* `agentrun image ...` on a client's behalf. It, and not this server, reads images and contexts. */
#pragma once

#include "base/strv.h"
#include "docker/http.h"

#define TOOL_ACCOUNT "/dev/fd/4"

struct tool {
	struct request *request; /* the tool is stopped if this client leaves; may be NULL */
	struct strv arguments;	 /* after "image" */
	bool reads_body;	 /* the request's body is its input */
	const char *input;	 /* or else this text, unless it is NULL */
	bool writes_body;	 /* its output is the reply, a tar file */
	json_t *logins;		 /* by registry, as in Docker's config.json; may be NULL */
	/* Gets each line of standard error but that of a failure, and may wait. May be NULL. */
	void (*hear)(struct request *request, const char *line);

	struct buf output;
	json_t *account; /* what it wrote to TOOL_ACCOUNT, or NULL */
};

/* Waits. A failure has the tool's last line as its message. */
MUST_CHECK int tool_run(struct tool *tool, struct error *err);

void tool_free(struct tool *tool);
#define AUTO_TOOL __attribute__((cleanup(tool_free)))

/* Stops them all, and waits until their callers have had the results. */
void tools_end(void);

/* One message of a progress stream, which this begins if need be. Takes the reference. */
int tool_report(struct request *request, json_t *message);

/* A failure is the reply's status until the stream has begun, and then its last message. */
int tool_report_failure(struct request *request, int code, const struct error *err);

/* The JSON object that a header has in base64; NULL if there is none. */
json_t *tool_decode_header(const struct request *request, const char *name);
