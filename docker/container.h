/*
 * A container is one run. Its sandbox lives from the first start, or a copy before that, until the
 * container is removed, and so keeps the files. Its command is a job in there.
 */
#pragma once

#include "docker/engine.h"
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
};

/* Newest first. Hold a container across any wait, and then mind that it may be `removed`. */
extern TAILQ_HEAD(containers, container) containers;

/* By id, name or the start of an id. It comes back held. */
MUST_CHECK int container_find(const char *what, struct container **out, struct error *err);

struct container *container_hold(struct container *c);

/* Takes a pointer to NULL. */
void container_release(struct container **c);
#define AUTO_CONTAINER __attribute__((cleanup(container_release)))

/* An event with its name, image and labels. Takes the reference to `more`, which may be NULL. */
void container_event(const struct container *c, const char *action, json_t *more);
