/* What pair and login know of an agent: one file in agents/, which docs/agents.md describes. */
#pragma once

#include "base/error.h"
#include "base/strv.h"

#define AGENT_ANY_COMMAND "command" /* the file that describes `pair -- COMMAND` */

/* A [settings PATH] section: a file of the user's that comes in without its credentials. */
struct agent_settings {
	char *inside;
	struct strv from, keep, drop;
	struct strv set; /* JSON objects to lay over it */
	char *projects;	 /* the key under which it has settings for each project's path */
	char *argument;	 /* for the agent, if there are any such settings */
	char *initial;	 /* the file's text, if it is only to be made once */
};

/* The [login] section. `token`, `refresh_token`, `expires` and `account` are paths in `file`. */
struct agent_login {
	struct strv arguments;
	char *file, *token, *refresh_token, *expires, *account;
	char *token_url, *client_id;
	char *policy, *service, *account_header;
};

struct agent {
	char *name, *title, *program, *policy;
	struct strv search;		/* folders, for a program that is not on PATH */
	struct strv keys;		/* variables, of which it needs one */
	char *folder, *folder_variable; /* its own in HOME, and what moves that */
	struct strv share;		/* paths that come in read-only */
	struct agent_settings *settings;
	size_t n_settings;
	struct agent_login login;
};

/* From the user's agents/ folder, or else the shipped one. */
MUST_CHECK int agent_load(struct agent *agent, const char *name, struct error *err);
void agent_free(struct agent *agent);
#define AUTO_AGENT __attribute__((cleanup(agent_free)))

/* Where a path of the description, such as "~/.claude/skills", is on the host. To be freed. */
char *agent_host_path(const struct agent *agent, const char *path);

/* "A, B or C", to be freed. */
char *agent_list_keys(const struct agent *agent);
