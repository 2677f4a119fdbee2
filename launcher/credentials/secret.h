/* One secret: where it comes from, its value, and how long that is good for. */
#pragma once

#include <event2/event.h>
#include <stdint.h>

#include "base/error.h"
#include "policy/keys/network.h"

#define SECRET_MAX 8192
#define SECRET_FILE_REFRESH_MS 1000
#define SECRET_COMMAND_REFRESH_MS 300000
#define SECRET_COMMAND_GAP_MS 1000 /* the agent can cause a 401, and with it a read */
#define SECRET_EXPIRY_MARGIN_S 30  /* before the `exp` of one that is a JWT */

/* Zero it, then call secret_init(). */
struct secret {
	struct service_secret from;
	uint64_t refresh_ms;

	char *value, *previous; /* or NULL */
	uint64_t expires_ms;
	struct error error; /* of the last read; "" if it worked. Quotes no secret or command */
	bool is_regular_file;

	/* Private. */
	uint64_t read_ms;
	struct event *delay;
	struct command *command;
	void (*done)(void *arg);
	void *arg;
};

/* `refresh_ms` is 0 for the default. */
void secret_init(struct secret *secret, const struct service_secret *from, uint64_t refresh_ms);

/* Reads it, unless it cannot have changed. May call `done` at once. One read at a time. */
void secret_read(struct secret *secret, struct event_base *base, void (*done)(void *arg),
		 void *arg);

/* Gives up a read without calling back. */
void secret_cancel(struct secret *secret);
void secret_free(struct secret *secret);

/* Wipes and frees a string, and sets the pointer to NULL. */
void secret_wipe(char **text);
#define AUTO_WIPE __attribute__((cleanup(secret_wipe)))
