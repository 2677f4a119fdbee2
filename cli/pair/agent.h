/* What pair and login know of an agent: one file in agents/, which docs/agents.md describes. */
#pragma once

#include "base/error.h"
#include "base/strv.h"

#define AGENT_ANY_COMMAND "command" /* the file that describes `pair -- COMMAND` */

/* A [settings PATH] section: a file of the user's that comes in without its credentials. */
struct agent_settings {
	char *inside;
	struct strv from, keep, drop;
	struct strv set, set_signed_in; /* JSON objects to lay over it */
	char *projects; /* the key under which it has settings for each project's path */
	char *argument; /* for the agent, if there are any such settings */
	char *initial;	/* the file's text, if it is only to be made once */
};

/* The [project] section, which project_settings.h describes. Paths start from the project. */
struct agent_project {
	char *option, *script_variable;
	char *needs; /* a file that it would make, and fails without; it holds `lines` */
	struct strv lines;
	struct strv script;   /* lines for sh */
	struct strv show;     /* patterns */
	struct strv settings; /* files, which the agent gets as one, in the place of the first */
};

/* The [login] section: how the agent's own sign-in is run. */
struct agent_login {
	struct strv arguments;
	struct strv variables; /* each is to name an empty folder */
	struct strv set;       /* NAME=VALUE, unless the user has set it */
	char *settings_file, *settings;
	char *file; /* that it leaves */
};

/*
 * What that file may hold: more keys of [login], or a [login NAME] section. `token`,
 * `refresh_token`, `expires` and `account` are paths in it. A key has only the first.
 */
struct agent_account {
	char *name; /* NULL for that of [login] */
	char *token, *refresh_token, *expires, *account;
	char *token_url, *client_id;
	char *client_secret_in; /* a constant in the scripts beside the agent's program */
	char *policy, *account_header;
	struct strv service;
};

struct agent {
	char *name, *title, *program, *policy;
	struct strv search;		/* folders, for a program that is not on PATH */
	struct strv keys;		/* variables, of which it needs one */
	char *folder, *folder_variable; /* its own in HOME, and what moves that */
	struct strv share;		/* paths that come in read-only */
	struct strv saves;		/* files of its own, in a folder whose entries are shared */
	struct agent_project project;
	struct agent_settings *settings;
	size_t n_settings;
	struct agent_login login;
	struct agent_account *accounts;
	size_t n_accounts;
};

/* From the user's agents/ folder, or else the shipped one. */
MUST_CHECK int agent_load(struct agent *agent, const char *name, struct error *err);
void agent_free(struct agent *agent);
#define AUTO_AGENT __attribute__((cleanup(agent_free)))

/* Where a path of the description, such as "~/.claude/skills", is on the host. To be freed. */
char *agent_host_path(const struct agent *agent, const char *path);

/* "A, B or C", to be freed. */
char *agent_list_keys(const struct agent *agent);
