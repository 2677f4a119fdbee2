/* The caller's variables and folders. Each path is to be freed. */
#pragma once

/* NULL if it is not set, or empty. */
const char *user_variable(const char *name);

/* With HOME in place of a leading "~/". */
char *user_path(const char *path);

/* `name` in the folder that `variable` names, or else in `otherwise`, which may start with "~/". */
char *user_path_in(const char *variable, const char *otherwise, const char *name);

static inline char *user_config_path(const char *name)
{
	return user_path_in("XDG_CONFIG_HOME", "~/.config", name);
}

/* With the variable's value in place of each `opening`, NAME and "}", as in "${NAME}". */
char *user_expand(const char *text, const char *opening);
