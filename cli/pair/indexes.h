/* Package indexes, as services that can only be read. */
#pragma once

#include <jansson.h>

#include "cli/pair/session.h"

#define INDEX_SERVICE "index-" /* their names start so */

struct index_login {
	const char *user; /* NULL: the secret is a bearer token */
	const char *secret;
};

/* Collects indexes by host. It starts as { .session = s }. */
struct index_set {
	struct session *session;
	const char *post; /* paths that the indexes added from now on take a POST on; or NULL */
	json_t *hosts;
};

/*
 * Adds each URL in `text`, and returns the text that a tool inside should get in its place, to be
 * freed. The login is the URL's own, else `login` (which may be NULL), else that of ~/.netrc.
 */
char *index_set_add(struct index_set *set, const char *text, const struct index_login *login);

/* Adds a public index, which needs no login and no look-up. */
void index_set_add_public(struct index_set *set, const char *url);

/* Writes the services into the policy, and frees the set. Secrets go into our environment. */
void index_set_finish(struct index_set *set);
