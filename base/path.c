#include "base/path.h"

#include <string.h>

#include "base/alloc.h"
#include "base/buf.h"
#include "base/text.h"

char *path_join(const char *dir, const char *name)
{
	name += strspn(name, "/");
	return xasprintf("%s%s%s", dir, !*name || text_ends_with(dir, "/") ? "" : "/", name);
}

char *path_folder(const char *path)
{
	return xstrndup(path, (size_t)(basename(path) - path));
}

char *path_clean(const char *path)
{
	AUTO_FREE char *copy = xstrdup(path);
	struct buf clean = { 0 };

	for (char *rest = copy, *name; (name = strsep(&rest, "/"));) {
		if (strcmp(name, "..") == 0 && clean.len)
			buf_truncate(&clean, (size_t)(strrchr(clean.data, '/') - clean.data));
		else if (*name && strcmp(name, ".") != 0 && strcmp(name, "..") != 0)
			buf_printf(&clean, "/%s", name);
	}
	return buf_take(&clean);
}

const char *path_below(const char *path, const char *dir)
{
	const char *rest = text_after(path, strcmp(dir, "/") == 0 ? "" : dir);

	if (!rest || (*rest && *rest != '/'))
		return NULL;
	return rest + (*rest == '/');
}
