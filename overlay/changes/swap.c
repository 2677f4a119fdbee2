#include "overlay/changes/swap.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/tree_entry.h"

struct stamp stamp_of(const struct stat *st)
{
	return (struct stamp){ .mode = st->st_mode,
			       .uid = st->st_uid,
			       .gid = st->st_gid,
			       .ino = st->st_ino,
			       .size = (uint64_t)st->st_size,
			       .mtime_ns = timespec_ns(&st->st_mtim),
			       .links = st->st_nlink };
}

static bool is_as_expected(int dir, const char *name, const struct stamp *expected)
{
	struct stat st;

	if (fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
		return errno == ENOENT && !expected->mode;
	return st.st_mode == expected->mode && st.st_ino == expected->ino &&
	       (uint64_t)st.st_size == expected->size &&
	       timespec_ns(&st.st_mtim) == expected->mtime_ns;
}

/* NFS and some FUSE filesystems take no flags, and there a look beforehand has to do. */
static int rename_to_free_name(int dir, const char *from, const char *to)
{
	if (renameat2(dir, from, dir, to, RENAME_NOREPLACE) == 0)
		return 0;
	if (errno != EINVAL)
		return errno == EEXIST ? -ESTALE : -errno;
	if (!is_as_expected(dir, to, &(struct stamp){ 0 }))
		return -ESTALE;
	return renameat(dir, from, dir, to) < 0 ? -errno : 0;
}

int swap_in(int dir, const char *draft, const char *name, const struct stamp *expected)
{
	if (!expected->mode)
		return rename_to_free_name(dir, draft, name);
	if (!is_as_expected(dir, name, expected))
		return -ESTALE;
	if (renameat2(dir, draft, dir, name, RENAME_EXCHANGE) < 0) {
		if (errno != EINVAL)
			return errno == ENOENT ? -ESTALE : -errno;
		return renameat(dir, draft, dir, name) < 0 ? -errno : 0;
	}
	if (is_as_expected(dir, draft, expected))
		return 0;
	(void)renameat2(dir, draft, dir, name, RENAME_EXCHANGE);
	return -ESTALE;
}

int swap_out(int dir, const char *draft, const char *name, const struct stamp *expected)
{
	if (!is_as_expected(dir, name, expected))
		return -ESTALE;
	if (renameat(dir, name, dir, draft) < 0)
		return errno == ENOENT ? -ESTALE : -errno;
	if (is_as_expected(dir, draft, expected))
		return 0;
	(void)rename_to_free_name(dir, draft, name);
	return -ESTALE;
}
