/* The agent's home: where it is, and the description of the caller's terminal in it. */
#include <fcntl.h>
#include <string.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/path.h"
#include "overlay/mount/build.h"
#include "overlay/mount/mask.h"

#define SPARE_HOME "/home/agent"
#define TERMINFO_MAX 32768 /* as in term(5) */

/* System accounts have homes such as / and /usr/sbin, which an empty folder must not cover. */
static bool is_usable(const char *home)
{
	static const char *const taken[] = {
		"/bin", "/dev", "/etc", "/lib", "/proc", "/sbin", "/sys", "/usr",
	};

	if (!home || home[0] != '/' || !home[1])
		return false;
	for (size_t i = 0; i < ARRAY_LEN(taken); i++)
		if (path_below(home, taken[i]))
			return false;
	return true;
}

/* Files name a home that lies behind a symlink by both of its paths, so both must lead to it. */
void home_plan(struct root *root)
{
	const char *home = root->request.account->home;
	AUTO_FREE char *real = NULL;
	AUTO_CLOSE int direct = -1;

	root->home = root->home_name = is_usable(home) ? home : SPARE_HOME;
	if (root->request.policy->sandbox.root || root->home != home)
		return;
	direct = kernel_open(AT_FDCWD, home, O_PATH, RESOLVE_NO_SYMLINKS);
	real = direct == -ELOOP ? realpath(home, NULL) : NULL;
	if (is_usable(real) && !path_below(real, home) && !path_below(home, real))
		root->home = plan_copy_string(root, real);
}

char *home_resolve(const struct root *root, const char *inside)
{
	const char *rest =
		root->home != root->home_name ? path_below(inside, root->home_name) : NULL;

	return rest ? path_join(root->home, rest) : xstrdup(inside);
}

int home_link(const struct root *root, const struct mount *m, int tree)
{
	const char *path = path_below(root->home_name, m->inside);
	AUTO_CLOSE int parent = -1;
	const char *name;

	if (root->home == root->home_name || !path)
		return 0;
	parent = build_open_parent(tree, path, &name);
	return parent < 0 || (symlinkat(root->home, parent, name) < 0 && errno != EEXIST) ? -errno :
											    0;
}

static bool read_terminfo(const struct root *root, const char *folder, const char *entry,
			  struct buf *out)
{
	AUTO_FREE char *path = *folder == '/' ? path_join(folder, entry) : NULL, *real = NULL;
	AUTO_CLOSE int fd = path ? open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC) : -1;

	if (fd >= 0 && (real = realpath(path, NULL)) && !mask_is_hidden(root, real) &&
	    read_all(fd, TERMINFO_MAX, out) == 0 && out->len > 2 &&
	    (memcmp(out->data, "\x1a\x01", 2) == 0 || memcmp(out->data, "\x1e\x02", 2) == 0))
		return true;
	buf_free(out);
	return false;
}

/* A terminal that the system does not know brings its own description, as kitty does. */
void home_find_terminfo(struct root *root)
{
	const char *term = getenv("TERM");
	AUTO_FREE char *folders = NULL, *entry = NULL;

	if (!term || !*term || *term == '.' || strchr(term, '/'))
		return;
	entry = xasprintf("%c/%s", *term, term);
	folders = xasprintf("%s:%s/.terminfo:%s", getenv("TERMINFO") ?: "", root->home,
			    getenv("TERMINFO_DIRS") ?: "");
	for (char *rest = folders, *folder; (folder = strsep(&rest, ":"));) {
		if (read_terminfo(root, folder, entry, &root->terminfo)) {
			AUTO_FREE char *path = path_join(".terminfo", entry);

			root->terminfo_path = plan_copy_string(root, path);
			return;
		}
	}
}

int home_write_terminfo(const struct root *root, int home)
{
	AUTO_CLOSE int parent = -1;
	const char *name;

	if (!root->terminfo_path)
		return 0;
	parent = build_open_parent(home, root->terminfo_path, &name);
	return parent < 0 ? parent :
			    write_new(parent, name, 0644, root->terminfo.data, root->terminfo.len);
}
