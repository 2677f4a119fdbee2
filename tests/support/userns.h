/* For tests that need capabilities: they get them in a user namespace of their own. */
#pragma once

#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <unistd.h>

static inline bool userns_write(const char *path, const char *text)
{
	FILE *file = fopen(path, "we");

	if (!file)
		return false;

	bool written = fputs(text, file) >= 0;
	return fclose(file) == 0 && written;
}

/* Becomes root of a new user namespace, and enters the other new namespaces in `flags`. */
static inline bool userns_enter(int flags)
{
	char uid_map[32], gid_map[32];

	(void)snprintf(uid_map, sizeof(uid_map), "0 %u 1", geteuid());
	(void)snprintf(gid_map, sizeof(gid_map), "0 %u 1", getegid());
	return unshare(CLONE_NEWUSER | flags) == 0 &&
	       userns_write("/proc/self/setgroups", "deny") &&
	       userns_write("/proc/self/uid_map", uid_map) &&
	       userns_write("/proc/self/gid_map", gid_map);
}
