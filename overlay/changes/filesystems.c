#include "overlay/changes/filesystems.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/alloc.h"

struct filesystem {
	dev_t device;
	int fd;
};

int filesystems_add(struct filesystems *all, int folder)
{
	struct stat st;
	int fd;

	if (fstat(folder, &st) < 0)
		return -errno;
	for (size_t i = 0; i < all->n; i++)
		if (all->v[i].device == st.st_dev)
			return 0;
	fd = openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0)
		return -errno;
	ARRAY_PUSH(all->v, all->n, (struct filesystem){ st.st_dev, fd });
	return 0;
}

int filesystems_sync(const struct filesystems *all)
{
	for (size_t i = 0; i < all->n; i++)
		if (syncfs(all->v[i].fd) < 0)
			return -errno;
	return 0;
}

void filesystems_free(struct filesystems *all)
{
	for (size_t i = 0; i < all->n; i++)
		close(all->v[i].fd);
	free(all->v);
}
