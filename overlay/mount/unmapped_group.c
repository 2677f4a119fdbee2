/*
 * The sandbox knows one group. An overlay cannot copy up a file of any other, so writing to one
 * fails with EOVERFLOW, which tells the user nothing.
 */
#include <fcntl.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/path.h"
#include "base/tree.h"
#include "overlay/mount/plan.h"

#define ENTRIES_MAX 5000 /* some milliseconds */

struct search {
	uid_t uid;
	gid_t gid;
	size_t visited;
	char *found;
};

bool unmapped_group_at(const struct root *root, const struct stat *st)
{
	return !root->request.account->ids.by_root && st->st_uid == geteuid() &&
	       st->st_gid != getegid();
}

static int check_group(const struct tree_entry *entry, void *arg)
{
	struct search *search = arg;

	if (entry->st.st_uid == search->uid && entry->st.st_gid != search->gid)
		search->found = xstrdup(entry->path);
	if (search->found || ++search->visited > ENTRIES_MAX)
		return -ECANCELED;
	return S_ISDIR(entry->st.st_mode) && !kernel_may_list(entry->dir, entry->name) ? TREE_SKIP :
											 0;
}

char *root_find_unmapped_group(const struct root *root)
{
	static const struct tree_visitor visitor = { .visit = check_group };
	const bool idmapped = root->request.account->ids.by_root;
	struct search search = { 0 };

	FOR_EACH_MOUNT(m, root) {
		if (m->access != ACCESS_WORKSPACE || m->digest ||
		    mount_method(root, m) != METHOD_OVERLAY || search.visited > ENTRIES_MAX)
			continue;
		search.uid = idmapped ? m->st.st_uid : geteuid();
		search.gid = idmapped ? m->st.st_gid : getegid();
		if (tree_walk(AT_FDCWD, m->source, -1, &visitor, &search, NULL) < 0 &&
		    search.found) {
			AUTO_FREE char *found = search.found;

			return path_join(m->source, found);
		}
	}
	return NULL;
}
