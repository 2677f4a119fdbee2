/*
 * User namespaces that hold all the ids of a map of many. Root writes such a map itself. For anyone
 * else it takes the distribution's newuidmap and newgidmap, which work while the caller goes on.
 * A map of one user needs neither, and keeps its number.
 */
#pragma once

#include "base/error.h"
#include "base/idmap.h"

struct userns;

MUST_CHECK int userns_begin(struct userns **out, const struct idmap *map, enum id_view view,
			    struct error *err);

/* Waits until the ids are mapped, and lends the namespace's descriptor. */
MUST_CHECK int userns_wait(struct userns *ns, struct error *err);

/* Takes NULL. */
void userns_free(struct userns *ns);

/* Tries whether a map of one can become a map of many on this machine, and makes it one. */
MUST_CHECK int userns_check_many(struct idmap *map, struct error *err);

typedef int userns_function(void *arg, struct error *err);

/*
 * Calls a function with every capability in the namespace, and returns its result. It runs in a
 * process that shares our memory and descriptors while we wait, so we stay outside.
 */
MUST_CHECK int userns_call(struct userns *ns, userns_function *function, void *arg,
			   struct error *err);

/* The same, in a new namespace. Root needs none for ID_VIEW_HOST, and calls it directly. */
MUST_CHECK int userns_call_new(const struct idmap *map, enum id_view view,
			       userns_function *function, void *arg, struct error *err);

/*
 * Lets this process, which must have one thread, reach the files of all the map's ids from now on.
 * Ids keep their numbers, and a program that it executes has no capability.
 */
MUST_CHECK int userns_reach(const struct idmap *map, struct error *err);

/* Makes that do nothing: from in there, a supervisor would have no rights over its sandbox. */
void userns_stay_outside(void);

/* Like tree_remove(), also for a tree in which the caller's subordinate ids have left files. */
MUST_CHECK int userns_remove_tree(int dir, const char *name, struct error *err);
