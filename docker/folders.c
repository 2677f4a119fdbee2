#include "docker/folders.h"

#include <fcntl.h>
#include <glob.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/alloc.h"

int folder_make_locked(const char *prefix, char **path, struct error *err)
{
	AUTO_FREE char *made = xasprintf("%sXXXXXX", prefix);
	int lock;

	if (!mkdtemp(made) || (lock = open(made, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0 ||
	    flock(lock, LOCK_EX) < 0 || mkdirat(lock, "locked", 0700) < 0)
		return fail_errno(err, "cannot make the folder %s", made);
	*path = take_ptr(made);
	return 0;
}

/* One that lacks the mark may be about to be locked. */
void folder_sweep(const char *prefix, void (*remove)(const char *path))
{
	AUTO_FREE char *pattern = xasprintf("%s??????", prefix);
	glob_t found;

	if (glob(pattern, GLOB_NOSORT, NULL, &found) != 0)
		return;
	for (char **path = found.gl_pathv; *path; path++) {
		AUTO_CLOSE int fd = open(*path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
		struct stat st;

		if (fd >= 0 && fstat(fd, &st) == 0 && st.st_uid == geteuid() &&
		    faccessat(fd, "locked", F_OK, 0) == 0 && flock(fd, LOCK_EX | LOCK_NB) == 0)
			remove(*path);
	}
	globfree(&found);
}
