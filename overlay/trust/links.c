/* Places in /etc where programs look for more certificates. Each gets a link into TRUST_DIR. */
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/path.h"
#include "overlay/trust/private.h"
#include "overlay/trust/trust.h"

static const struct link {
	const char *folder, *name, *target;
	const char
		*only_with; /* installers tell a distribution by these folders, so none is made */
} links[] = {
	{ "chromium/policies/managed", "agentrun.json", CHROMIUM_POLICY, NULL },
	{ "opt/chrome/policies/managed", "agentrun.json", CHROMIUM_POLICY, NULL },
	{ "opt/chrome_for_testing/policies/managed", "agentrun.json", CHROMIUM_POLICY, NULL },
	{ "firefox/policies", "policies.json", FIREFOX_POLICY, NULL },
	/* p11-kit, and through it GnuTLS and NSS: on Fedora, openSUSE and Arch */
	{ "pki/ca-trust/source/anchors", "agentrun.pem", ADDED, "pki/ca-trust/source" },
	{ "pki/trust/anchors", "agentrun.pem", ADDED, "pki/trust" },
	{ "ca-certificates/trust-source/anchors", "agentrun.pem", ADDED,
	  "ca-certificates/trust-source" },
};

/* Creates missing folders. Follows no symlink, since `top` may be a copy of an untrusted root. */
static int open_folders(int top, const char *path)
{
	AUTO_FREE char *names = xstrdup(path);
	AUTO_CLOSE int dir = -1;

	for (char *rest = names, *name; (name = strsep(&rest, "/"));) {
		AUTO_CLOSE int above = take_fd(&dir);
		int parent = above < 0 ? top : above;

		if (mkdirat(parent, name, 0755) < 0 && errno != EEXIST)
			return -errno;
		dir = kernel_open(parent, name, O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
		if (dir < 0)
			return dir;
	}
	return take_fd(&dir);
}

static bool exists(int dir, const char *path)
{
	AUTO_CLOSE int fd = kernel_open(dir, path, O_PATH | O_NOFOLLOW, RESOLVE_NO_SYMLINKS);

	return fd >= 0;
}

/* A root's own file of that name stays: it may hold other settings. */
static int make_link(const struct link *link, int shown, int etc)
{
	AUTO_FREE char *path = path_join(link->folder, link->name);
	AUTO_FREE char *target = path_join(TRUST_DIR, link->target);
	AUTO_CLOSE int dir = -1;

	if ((link->only_with && !exists(shown, link->only_with)) || exists(shown, path))
		return 0;
	dir = open_folders(etc, link->folder);
	if (dir < 0)
		return dir == -ELOOP || dir == -ENOTDIR ? 0 : dir; /* something else is there */
	return symlinkat(target, dir, link->name) < 0 && errno != EEXIST ? -errno : 0;
}

int trust_link(const struct policy *policy, int shown, int etc)
{
	int r = 0;

	for (size_t i = 0; r == 0 && trust_is_wanted(policy) && i < ARRAY_LEN(links); i++)
		r = make_link(&links[i], shown, etc);
	return r;
}
