/* Under files.live the workspace is a bind of the host's folder. overlay/live/ guards it. */
#include <string.h>

#include "base/path.h"
#include "overlay/mount/plan.h"

static const char *find_obstacle(const struct root *root, const struct mount *workspace)
{
	const struct root_request *request = &root->request;

	if (!workspace || workspace->digest || !workspace->inside[1])
		return "a workspace that is none, /, a snapshot, in an image or under another mount";
	if (request->policy->files.mode != FILES_AUTO)
		return "files.mode, since there is no overlay or copy";
	if (request->parent_dir)
		return "fork, since both runs would write to the same files";
	if (request->from)
		return "--from; apply that run first";
	if (request->policy->records_or_replays)
		return "--record or a replay, which need a private workspace";
	if (root_has_many_users(root))
		return "sandbox.users = many, whose files you could not take back";
	if (request->policy->sandbox.kernel == SANDBOX_KERNEL_GVISOR)
		return "sandbox.kernel = gvisor, whose mounts it cannot guard";
	if (request->permits_mounts)
		return "a sandbox.seccomp that permits mounts, such as nested, since the agent could "
		       "step around the guards";
	return NULL;
}

static bool overlaps(const struct root *root, const char *path, const char *folder)
{
	AUTO_STRV struct strv places = { 0 };

	strv_push(&places, path);
	host_aliases(&root->host, path, &places);
	for (size_t i = 0; i < places.n; i++)
		if (path_below(places.v[i], folder) || path_below(folder, places.v[i]))
			return true;
	return false;
}

static int check_writes(const struct root *root, const struct mount *live, struct error *err)
{
	FOR_EACH_MOUNT(m, root)
		if (m->access == ACCESS_WRITE && !m->live &&
		    overlaps(root, m->source, live->source))
			return fail(
				err, EINVAL,
				"files.live cannot be combined with write %s, which would be an "
				"unguarded way into %s; leave that out",
				m->source, live->source);
	return 0;
}

int live_plan(struct root *root, struct error *err)
{
	const char *obstacle = find_obstacle(root, plan_workspace(root, false));

	if (obstacle)
		return fail(err, EINVAL, "files.live cannot be combined with %s", obstacle);
	FOR_EACH_MOUNT(m, root) {
		if (m->access != ACCESS_WORKSPACE)
			continue;
		if (check_writes(root, m, err) < 0)
			return -EINVAL;
		m->access = ACCESS_WRITE;
		m->method = METHOD_BIND;
		m->live = true;
	}
	return 0;
}
