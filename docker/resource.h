/* One subject of the API: its routes, and its part in the life of a container. */
#pragma once

#include "docker/http.h"

#define API_VERSION 47 /* 1.47 */
#define API_VERSION_MIN 24

/* The release of Docker that has API_VERSION. Some clients choose their features by it. */
#define ENGINE_VERSION "27.5.1"

struct container;

/*
 * A handler replies, or else fails, and the errno chooses the status: EINVAL 400, EKEYREJECTED 401,
 * EPERM 403, ENOENT 404, EEXIST and EBUSY 409, EFBIG 413, ENOSYS 501, and any other 500. A failure
 * after the reply has begun breaks the connection.
 */
struct api_route {
	const char *method;
	const char *path; /* one "*" may stand for any text, even with slashes */
	int (*handle)(struct request *request, struct error *err);
	bool streams; /* the handler reads the body itself */
	/* In place of `handle`, where "*" names a container. That is held meanwhile. */
	int (*on_container)(struct request *request, struct container *c, struct error *err);
};

/* Any member may be empty. They are called in the order of resources.def, and may wait. */
struct resource {
	const struct api_route *routes; /* ends with an empty row */

	/* Checks and notes what `body` asks for. If anything fails, every `remove` follows. */
	int (*create)(struct container *c, const json_t *body, json_t *warnings, struct error *err);
	/* Adds options of `agentrun start`: at the first start, or at a copy before that. */
	int (*launch)(struct container *c, struct strv *flags, struct error *err);
	/* Checks the new sandbox, in which nothing has run yet. It must not wait. */
	int (*launched)(struct container *c, struct error *err);
	/* The sandbox is live, and the command is about to start. Every `stop` follows in time. */
	int (*start)(struct container *c, struct error *err);
	void (*stop)(struct container *c);
	/* Adds to what inspect answers, or with `brief` to a row of the list. It must not wait. */
	void (*describe)(const struct container *c, json_t *out, bool brief);
	/* The sandbox has ended. */
	void (*remove)(struct container *c, bool with_volumes);

	/* Hears what resources_event() is told. It must not wait. */
	void (*event)(const char *type, const char *action, const char *id, json_t *attributes);
	/* The server is ending, and every container has been removed. */
	void (*finish)(void);
};

/* Ends with NULL. */
extern const struct resource *const resources[];

/* NOLINTBEGIN(bugprone-macro-parentheses): `each` is declared here. */
#define FOR_RESOURCES_WITH(hook, each)                                                             \
	for (const struct resource *const *each = resources; *each; each++)                        \
		if ((*each)->hook)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Takes the reference to `attributes`, an object of texts. */
void resources_event(const char *type, const char *action, const char *id, json_t *attributes);

/* Answers a connection's requests until it ends, and closes it. */
void resources_serve(int fd);
