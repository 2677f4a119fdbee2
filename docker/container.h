/*
 * A container is one run. Its sandbox lives from the first start, or a copy before that, until the
 * container is removed, and so keeps the files. Its command is a job in there.
 */
#pragma once

#include "docker/engine.h"
#include "docker/log.h"
#include "include/agentrun.h"

enum container_state { CONTAINER_CREATED, CONTAINER_RUNNING, CONTAINER_EXITED };

struct container {
	TAILQ_ENTRY(container) link;
	unsigned holds;
	char id[ID_LEN + 1];
	char *name;	     /* without the "/" */
	char *run_name;	     /* in engine.group. It stays through a rename, and no other has it */
	char *image;	     /* as sandbox.root takes it */
	char *image_id;	     /* as the API shows it */
	json_t *config;	     /* the request's, completed by the image's; with the spec's keys */
	json_t *host_config; /* as it was sent: read it with field() */
	json_t *notes;	     /* an object, in which each resource keeps what it likes by its name */

	enum container_state state;
	bool removing, removed;
	int exit_code;
	int64_t created_ns, started_ns, finished_ns;
	struct agentrun_sandbox *sandbox; /* or NULL */
	struct waiters changed;

	struct strv argv, env; /* of the command; `env` is what the image does not set */
	struct agentrun_job *job;
	struct log log;
	char *error;	   /* why it could not start, or its sandbox ended; or NULL */
	unsigned exits;	   /* how often the command has ended, or failed to start */
	unsigned restarts; /* of those, by its restart policy */
	unsigned copies;   /* under way */
	int hold;	   /* a socket that keeps it paused, or -1 */
	bool busy;	   /* a thread is starting it, or cleaning up after the command */
	bool restarting;   /* it counts as running, but has no job */
	bool stopping;	   /* a client asked for its end, so it is not restarted */
	bool kept;	   /* a client is restarting it, so it is not removed */
	bool oom_killed;
};

/* Newest first. Hold a container across any wait, and then mind that it may be `removed`. */
extern TAILQ_HEAD(containers, container) containers;

/* By id, name or the start of an id. It comes back held. */
MUST_CHECK int container_find(const char *what, struct container **out, struct error *err);

struct container *container_hold(struct container *c);

/* Takes a pointer to NULL. */
void container_release(struct container **held);
#define AUTO_CONTAINER __attribute__((cleanup(container_release)))

/* An event with its name, image and labels. Takes the reference to `more`, which may be NULL. */
void container_event(const struct container *c, const char *action, json_t *more);

/* -EBUSY, in Docker's words, unless its command is running. */
MUST_CHECK int container_check_running(const struct container *c, struct error *err);

/* Where its jobs start, and as whom: `given`, else its own user. To be freed; NULL for root. */
const char *container_folder(const struct container *c);
char *container_user(const struct container *c, const char *given);

/* Waits for one of the operations of init/operations.c. Its exit code is an errno. */
MUST_CHECK int container_operate(struct container *c, const char *operation,
				 const struct agentrun_command *command,
				 struct agentrun_result *result, struct error *err);
#define AUTO_RESULT __attribute__((cleanup(agentrun_result_free)))

/* Waits for the answer to a request of the control protocol, whose reference it takes. */
MUST_CHECK int container_ask(struct container *c, json_t *request, int fd, json_t **answer,
			     struct error *err);

/* create.c */
struct request;
MUST_CHECK int container_create(struct request *request, struct error *err);
MUST_CHECK int container_check_name(const char *name, struct error *err);

/* A number, or a name with or without SIG. */
MUST_CHECK int container_parse_signal(const char *text, int *signal, struct error *err);

/* inspect.c: a new object with what inspect answers, and with its row in the list. */
json_t *container_inspect(const struct container *c);
json_t *container_row(const struct container *c);
MUST_CHECK int container_list(struct request *request, struct error *err);

/* lifecycle.c. All of these wait. */

/* Makes sure that it has a live sandbox. */
MUST_CHECK int container_launch(struct container *c, struct error *err);

/* -EALREADY if it is running. */
MUST_CHECK int container_start(struct container *c, struct error *err);

/* Sends the signal, and SIGKILL after the time-out unless that is negative. Returns at its end. */
void container_stop(struct container *c, int signal, int64_t timeout_s);
void container_signal(struct container *c, int signal);

MUST_CHECK int container_pause(struct container *c, struct error *err);
void container_unpause(struct container *c);

/* Kills it first, if need be. */
void container_remove(struct container *c, bool with_volumes);
void container_remove_all(void);
