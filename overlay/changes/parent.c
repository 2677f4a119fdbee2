#include "overlay/changes/parent.h"

#include <string.h>

#include "base/alloc.h"
#include "base/fs.h"

int parent_enter(struct parent *parent, int top, const char *path)
{
	const char *slash = strrchr(path, '/');
	const size_t len = slash ? (size_t)(slash - path) : 0;
	AUTO_FREE char *folder = NULL;
	mode_t mode;
	int r;

	parent->name = slash ? slash + 1 : path;
	if (parent->path && parent->top == top && strlen(parent->path) == len &&
	    memcmp(parent->path, path, len) == 0)
		return 0;
	parent_close(parent);
	folder = xstrndup(path, len);
	r = entry_find(&parent->folder, top, folder, true);
	mode = parent->folder.st.st_mode;
	if (r < 0 || !S_ISDIR(mode))
		return r ?: -ENOTDIR;
	if ((mode & S_IRWXU) != S_IRWXU)
		parent->unlocked =
			chmod(FD_PATH(parent->folder.fd), (mode & ALLPERMS) | S_IRWXU) == 0;
	parent->top = top;
	parent->path = take_ptr(folder);
	return 1;
}

void parent_close(struct parent *parent)
{
	if (parent->unlocked)
		(void)chmod(FD_PATH(parent->folder.fd), parent->folder.st.st_mode & ALLPERMS);
	parent->unlocked = false;
	entry_close(&parent->folder);
	free(take_ptr(parent->path));
}
