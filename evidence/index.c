/*
 * `last` is one sparse file of fixed slots, chosen by a hash of the starting directory. Setting it
 * makes no inode and the file never grows. Every launch overwrites its slot, so if the run in a
 * slot did start from a directory, it is that directory's newest.
 *
 * names/NAME/GROUP is a symlink whose text is an id.
 */
#include "evidence/runs.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"

#define LAST_SLOTS 4096
#define LAST_SLOT_SIZE 16

bool index_valid_id(const char *text)
{
	return strspn(text, "0123456789abcdef") == RUN_ID_LEN && !text[RUN_ID_LEN];
}

bool index_valid_name(const char *text)
{
	size_t len =
		strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-");

	return len > 0 && len <= RUN_NAME_MAX && !text[len] && !strchr("._-", text[0]);
}

int index_mkdir(const struct state *state, const char *dir, const char *name)
{
	AUTO_FREE char *path = xasprintf("%s/%s", dir, name);

	if (mkdirat(state->fd, path, 0700) == 0)
		return 0;
	if (errno != ENOENT || (mkdirat(state->fd, dir, 0700) < 0 && errno != EEXIST))
		return -1;
	return mkdirat(state->fd, path, 0700);
}

static off_t last_offset(const char *cwd)
{
	uint32_t hash = 2166136261u; /* FNV-1a */

	for (; *cwd; cwd++)
		hash = (hash ^ (unsigned char)*cwd) * 16777619u;
	return (off_t)(hash % LAST_SLOTS) * LAST_SLOT_SIZE;
}

int index_set_last(const struct state *state, const char *cwd, const char *id, struct error *err)
{
	AUTO_CLOSE int fd =
		openat(state->fd, "last", O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);

	errno = fd < 0 ? errno : ENOSPC; /* a short write sets none */
	if (fd < 0 || pwrite(fd, id, RUN_ID_LEN, last_offset(cwd)) != RUN_ID_LEN)
		return fail_errno(err, "cannot write %s/last", state->path);
	return 0;
}

bool index_get_last(const struct state *state, const char *cwd, char id[static RUN_ID_LEN + 1])
{
	AUTO_CLOSE int fd = openat(state->fd, "last", O_RDONLY | O_NOFOLLOW | O_CLOEXEC);

	id[RUN_ID_LEN] = '\0';
	return fd >= 0 && pread(fd, id, RUN_ID_LEN, last_offset(cwd)) == RUN_ID_LEN &&
	       index_valid_id(id);
}

int index_lock_name(const struct state *state, const char *name, struct error *err)
{
	AUTO_FREE char *path = xasprintf("names/%s", name);

	if (index_mkdir(state, "names", name) < 0 && errno != EEXIST)
		return fail_errno(err, "cannot make %s/%s", state->path, path);

	AUTO_CLOSE int fd = openat(state->fd, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0 || TEMP_FAILURE_RETRY(flock(fd, LOCK_EX)) < 0)
		return fail_errno(err, "cannot lock %s/%s", state->path, path);
	return take_fd(&fd);
}

int index_set_name(int locked, const char *group, const char *id, struct error *err)
{
	(void)unlinkat(locked, ".new", 0); /* left by a crash */
	if (symlinkat(id, locked, ".new") < 0 ||
	    renameat(locked, ".new", locked, group ? group : INDEX_NO_GROUP) < 0)
		return fail_errno(err, "cannot store the run's name");
	return 0;
}

bool index_get_name(const struct state *state, const char *group, const char *name,
		    char id[static RUN_ID_LEN + 1])
{
	if (!index_valid_name(name) || (group && !index_valid_name(group)))
		return false;

	AUTO_FREE char *path = xasprintf("names/%s/%s", name, group ? group : INDEX_NO_GROUP);
	if (readlinkat(state->fd, path, id, RUN_ID_LEN + 1) != RUN_ID_LEN)
		return false;
	id[RUN_ID_LEN] = '\0';
	return index_valid_id(id);
}

void index_drop_name(const struct state *state, const char *group, const char *name, const char *id)
{
	AUTO_CLOSE int locked = index_valid_name(name) ? index_lock_name(state, name, NULL) : -1;
	char current[RUN_ID_LEN + 1];

	if (locked >= 0 && index_get_name(state, group, name, current) && strcmp(current, id) == 0)
		(void)unlinkat(locked, group ? group : INDEX_NO_GROUP, 0);
}
