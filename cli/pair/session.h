/*
 * What `pair` works out before it starts a run: the text of a policy, a few files and a command.
 * Nothing that an agent has written is parsed for it, and no symlink in its HOME is followed.
 */
#pragma once

#include "base/buf.h"
#include "cli/pair/agent.h"
#include "policy/policy.h"

struct session {
	struct agent agent;
	struct buf policy; /* its text so far */
	struct policy
		*resolved; /* that text and the user's options, at the last session_resolve() */
	char *folder;	   /* holds home/, and the settings that are mounted from beside it */
	struct strv command;
	struct strv left_out; /* the keys of the settings that held credentials */
	bool signed_in;
};

/* Adds one line to the policy. */
void session_add(struct session *s, const char *section, const char *key, const char *format, ...)
	PRINTF_LIKE(4, 5);

/* `prefix` is "", "optional:" or "create:". */
void session_mount(struct session *s, const char *key, const char *prefix, const char *source,
		   const char *inside);

void session_set_variable(struct session *s, const char *name, const char *value);

/* A descriptor of the policy's text, which outlasts exec, and its name. */
MUST_CHECK int session_policy_file(const struct session *s, char **path, struct error *err);

MUST_CHECK int session_resolve(struct session *s, struct error *err);

/* The workspace's path on the host, or else the working directory. */
const char *session_project(const struct session *s);

/* Whether a path is in the workspace, or leads through it. An agent may have made what is there. */
bool session_may_write(const struct session *s, const char *path);

bool session_hides(const struct session *s, const char *path);

/* Whether a file exists, is not hidden, and does not lie behind a symlink out of the workspace. */
bool session_may_copy(const struct session *s, const char *path);

/* Gives the agent a HOME of its own for this project. `name` tells it from other agents. */
MUST_CHECK int session_open_home(struct session *s, const char *name, struct error *err);

enum session_write { SESSION_REPLACE, SESSION_IF_MISSING };

/* Gives the sandbox a file: a copy if `inside` starts with "~/", and else a read-only mount. */
MUST_CHECK int session_write(struct session *s, const char *inside, const char *text,
			     enum session_write how, struct error *err);

/* Puts a symlink at `inside`, if that is in HOME. What the agent had made there gets a longer name.
 */
void session_link(const struct session *s, const char *inside, const char *target);

/* Takes away a file in HOME that an earlier session was given. */
void session_remove(const struct session *s, const char *inside);

/* The same for the empty file on which one was mounted, which the agent could take for settings. */
void session_remove_mount_point(const struct session *s, const char *inside);

/* Takes away the symlinks that an agent has left in HOME where the policy mounts something. */
void session_clear_mount_points(const struct session *s);

void session_free(struct session *s);
