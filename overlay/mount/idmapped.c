/*
 * Started by root, the builder runs as the reserved uid, which can reach neither the named paths
 * nor the state directory. So the supervisor hands it detached binds. Those of named paths are
 * idmapped: what the owner of the path owns beneath it belongs to the agent, and nothing else.
 */
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/io.h"
#include "base/subprocess.h"
#include "base/tree.h"
#include "overlay/mount/mask.h"
#include "overlay/mount/plan.h"

#define PROC_PATH_MAX 64

/* The children here send no SIGCHLD, which the supervisor would handle, and exit with an errno. */
static int reap(pid_t pid)
{
	int status = subprocess_wait(pid);

	if (status < 0)
		return status;
	return WIFEXITED(status) ? -WEXITSTATUS(status) : -EINTR;
}

static int open_of(pid_t pid, const char *name, int flags)
{
	char path[PROC_PATH_MAX];

	(void)snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);
	return kernel_open(AT_FDCWD, path, flags, 0);
}

/* The other users of a sandbox with many keep their host ids, and may own the source by now. */
static int write_map(pid_t pid, const char *name, unsigned int on_disk, unsigned int seen,
		     const struct id_range *others)
{
	AUTO_CLOSE int fd = open_of(pid, name, O_WRONLY);
	AUTO_BUF struct buf lines = { 0 };

	if (others && on_disk - others->first < IDMAP_COUNT)
		on_disk = seen;
	buf_printf(&lines, "%u %u 1\n", on_disk, seen);
	if (others)
		buf_printf(&lines, "%u %u %u\n", others->first, others->first, IDMAP_COUNT);
	return fd < 0 ? fd : write_all(fd, lines.data, lines.len);
}

/* A user namespace that serves only as a mapping. An unreaped child keeps it within reach. */
static int new_mapping(const struct stat *owner, const struct account *account)
{
	const struct idmap *ids = &account->ids;
	pid_t pid = subprocess_clone(CLONE_NEWUSER | CLONE_FILES);
	int r;

	if (pid < 0)
		return -errno;
	if (pid == 0)
		syscall(SYS_exit, 0);
	r = write_map(pid, "uid_map", owner->st_uid, idmap_host_uid(ids, account->uid),
		      ids->many ? &ids->uids : NULL);
	if (r == 0)
		r = write_map(pid, "gid_map", owner->st_gid, idmap_host_gid(ids, account->gid),
			      ids->many ? &ids->gids : NULL);
	if (r == 0)
		r = open_of(pid, "ns/user", O_RDONLY);
	(void)reap(pid);
	return r;
}

/* The child's working directory follows it into the new namespace; a descriptor would not. */
static int clone_in_child(int dir, int slot)
{
	int tree;

	if (fchdir(dir) < 0 || unshare(CLONE_NEWUSER | CLONE_NEWNS) < 0)
		return errno;
	tree = kernel_clone(AT_FDCWD, "", 0);
	if (tree < 0 || dup3(tree, slot, O_CLOEXEC) < 0)
		return errno;
	close(tree);
	return 0;
}

/* A bind of a folder without an idmap, also for a container's root who lacks CAP_SYS_ADMIN. */
static int clone_folder(int dir)
{
	AUTO_CLOSE int tree = kernel_clone(dir, "", 0);
	pid_t pid;
	int r;

	if (tree != -EPERM)
		return take_fd(&tree);
	tree = fcntl(dir, F_DUPFD_CLOEXEC, 0);
	if (tree < 0 || (pid = subprocess_clone(CLONE_FILES)) < 0)
		return -errno;
	if (pid == 0)
		syscall(SYS_exit, clone_in_child(dir, tree));
	r = reap(pid);
	return r < 0 ? r : take_fd(&tree);
}

static int clone_idmapped(int source, const struct stat *owner, const struct account *account)
{
	AUTO_CLOSE int tree = kernel_clone(source, "", 0);
	AUTO_CLOSE int mapping = tree < 0 ? tree : new_mapping(owner, account);
	struct mount_attr attr = { .attr_set = MOUNT_ATTR_IDMAP, .userns_fd = (uint64_t)mapping };
	int r = mapping < 0 ? mapping : kernel_set_mount(tree, &attr);

	return r < 0 ? r : take_fd(&tree);
}

/* Takes over the descriptor `tree`, and returns its index in root->idmapped. */
static int add_idmapped(struct root *root, const char *path, int tree)
{
	ARRAY_PUSH(root->idmapped, root->n_idmapped, (struct idmapped_bind){ xstrdup(path), tree });
	return (int)root->n_idmapped - 1;
}

static int copy_for_agent(const struct root *root, struct mount *m, int source, struct error *err)
{
	AUTO_STRV struct strv hidden = { 0 };
	const struct tree_copy_options options = {
		.omit = &hidden,
		.label = m->source,
		.give = true,
		.uid = idmap_host_uid(&root->request.account->ids, root->request.account->uid),
		.gid = idmap_host_gid(&root->request.account->ids, root->request.account->gid),
	};
	int r;

	mask_hidden_in(root, m, &hidden);
	r = tree_copy(source, root->layers, LAYER_NAME(m, ""), &options, err);
	if (r < 0) {
		error_prefix(err, "cannot copy %s", m->source);
		return r;
	}
	m->method = METHOD_COPY;
	m->copied = true;
	return 0;
}

static bool is_privileged(const char *path, const struct stat *st)
{
	const mode_t set_group = S_ISGID | S_IXGRP;

	return S_ISREG(st->st_mode) &&
	       (st->st_mode & S_ISUID || (st->st_mode & set_group) == set_group ||
		getxattr(path, "security.capability", NULL, 0) > 0);
}

static int stop_at_privileged(const struct tree_entry *entry, void *found)
{
	AUTO_FREE char *path = xasprintf("%s/%s", FD_PATH(entry->dir), entry->name);

	if (!is_privileged(path, &entry->st))
		return 0;
	*(char **)found = xstrdup(entry->path);
	return -EPERM;
}

/* Init keeps the agent from making such a file. But a write through mmap() leaves one as it is. */
static int refuse_privileged(const struct mount *m, int source, struct error *err)
{
	static const struct tree_visitor finder = { .visit = stop_at_privileged };
	AUTO_FREE char *found = is_privileged(FD_PATH(source), &m->st) ? xstrdup("it") : NULL;
	int r = S_ISDIR(m->st.st_mode) ? tree_walk(source, ".", -1, &finder, &found, err) : 0;

	if (found)
		return fail(
			err, EPERM,
			"%s %s: %.200s is setuid, setgid or has capabilities, and started by "
			"root the agent could rewrite it; %s",
			access_names[m->access], m->source, found,
			m->access == ACCESS_WRITE ?
				"give write access to less" :
				"do without write, or without a seccomp profile that permits mounts");
	if (r < 0)
		error_prefix(err, "%s %s", access_names[m->access], m->source);
	return r;
}

/* An overlay of the agent's own copies a file up into a `write` folder, with mode and owner. */
static bool could_reach_host(const struct root *root, const struct mount *m)
{
	if (m->access == ACCESS_WRITE)
		return true;
	FOR_EACH_MOUNT(other, root)
		if (other->access == ACCESS_WRITE)
			return root->request.permits_mounts && !m->digest;
	return false;
}

static int idmap_source(struct root *root, struct mount *m, struct error *err)
{
	AUTO_CLOSE int source = plan_open_source(m, err);
	const mode_t open_to_all = S_IFDIR | S_IROTH | S_IXOTH;
	int tree;

	if (source < 0)
		return source;
	if (S_ISCHR(m->st.st_mode)) /* devtmpfs takes no idmap */
		return 0;
	if (m->method == METHOD_COPY)
		return copy_for_agent(root, m, source, err);

	tree = clone_idmapped(source, &m->st, root->request.account);
	/* What anyone may read needs no mapping, and may be far too big to copy. */
	if (tree < 0 && m->access == ACCESS_READ && (m->st.st_mode & open_to_all) == open_to_all)
		tree = clone_folder(source);
	if (tree >= 0) {
		m->idmapped = add_idmapped(root, m->source, tree);
		return could_reach_host(root, m) ? refuse_privileged(m, source, err) : 0;
	}
	if (m->access == ACCESS_WRITE)
		return fail(err, -tree,
			    "write %s: started by root, this needs an idmapped mount, which failed "
			    "(%s); run agentrun as an ordinary user, or write to the workspace",
			    m->source, strerror(-tree));
	if (root->owners_path && users_image_path(root, m))
		return fail(err, -tree,
			    "started by root, an image with many users needs an idmapped mount, "
			    "which failed (%s); run agentrun as an ordinary user",
			    strerror(-tree));
	if (mount_is_layered(m) && root->request.policy->files.mode == FILES_OVERLAY)
		return fail(err, -tree,
			    "%s %s: started by root, an overlay needs an idmapped mount, which "
			    "failed (%s); pass --set files.mode=copy",
			    access_names[m->access], m->source, strerror(-tree));
	return copy_for_agent(root, m, source, err);
}

/* A folder in the state directory. Sets *index to its place in root->idmapped. */
static int bind_state(struct root *root, const char *path, int *index, struct error *err)
{
	AUTO_CLOSE int dir = kernel_open(AT_FDCWD, path, O_PATH | O_DIRECTORY, 0);
	int tree = dir < 0 ? dir : clone_folder(dir);

	if (tree < 0)
		return fail(err, -tree, "cannot bind %s: %s", path, strerror(-tree));
	*index = add_idmapped(root, path, tree);
	return 0;
}

int idmap_system_tree(struct root *root, struct error *err)
{
	return bind_state(root, root->system.tree, &root->system.idmapped, err);
}

int idmap_sources(struct root *root, struct error *err)
{
	const struct account *account = root->request.account;
	int r = 0, tree;

	FOR_EACH_MOUNT(m, root)
		if (m->source && (r = idmap_source(root, m, err)) < 0)
			return r;

	if (account_give(account, root->layers) < 0)
		return fail_errno(err, "cannot give %s to uid %u", root->layers_path,
				  idmap_host_uid(&account->ids, account->uid));
	tree = clone_folder(root->layers);
	if (tree < 0)
		return fail(err, -tree, "cannot bind %s: %s", root->layers_path, strerror(-tree));
	root->layers_idmapped = add_idmapped(root, root->layers_path, tree);
	return root->owners_path ?
		       bind_state(root, root->owners_path, &root->owners_idmapped, err) :
		       0;
}
