/* A root filesystem from its plan to its clean-up. build.c does the mounting in between. */
#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/json.h"
#include "base/path.h"
#include "base/tree.h"
#include "overlay/changes/changes.h"
#include "overlay/mount/plan.h"
#include "overlay/trust/trust.h"

#define FLAT_ENTRIES_MAX 256

static size_t build_result_size(const struct root *root)
{
	return sizeof(*root->result) + root->n_mounts * sizeof(*root->result->methods);
}

static int share_build_result(struct root *root, struct error *err)
{
	void *memory = mmap(NULL, build_result_size(root), PROT_READ | PROT_WRITE,
			    MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		return fail_errno(err, "cannot map memory");
	root->result = memory;
	for (size_t i = 0; i < root->n_mounts; i++)
		root->result->methods[i] = root->mounts[i].method;
	return 0;
}

static void choose_paths(struct root *root)
{
	const struct policy *policy = root->request.policy;
	const char *workspace = policy->files.workspace.inside;

	root->cwd = root->home_name;
	if (policy->sandbox.cwd)
		root->cwd = policy->sandbox.cwd;
	else if (policy->files.workspace.source && plan_find(root, workspace))
		root->cwd = workspace;
	else if (*json_get_text(root->image, "working_dir", "") == '/')
		root->cwd = json_get_text(root->image, "working_dir", NULL);

	FOR_EACH_MOUNT(m, root)
		if (m->access != ACCESS_SYSTEM && m->access != ACCESS_READ &&
		    m->method != METHOD_KERNEL)
			strv_push(&root->writable, m->inside);
	strv_push(&root->writable, "/proc");
}

static int make_plan(struct root *root, struct error *err)
{
	int r;

	(void)clock_gettime(CLOCK_REALTIME, &root->started);
	root->layers_path = path_join(root->request.run_dir, "files");
	if (mkdir(root->layers_path, 0700) < 0 ||
	    (root->layers = kernel_open(AT_FDCWD, root->layers_path, O_PATH | O_DIRECTORY, 0)) < 0)
		return fail_errno(err, "cannot make %s", root->layers_path);
	home_plan(root);
	r = host_mounts_read(&root->host, err);
	if (r == 0)
		r = trust_read(root->request.policy, &root->certificates, err);
	if (r == 0)
		r = plan_mounts(root, err);
	if (r == 0)
		r = system_files_plan(root, err);
	if (r == 0 && root->system.tree && root->request.account->ids.by_root)
		r = idmap_system_tree(root, err);
	if (r == 0 && root->request.from)
		r = resume_plan(root, err);
	if (r == 0 && root->request.parent_dir)
		r = fork_plan(root, err);
	if (r < 0) {
		/* Copies may be there already. */
		return userns_remove_tree(AT_FDCWD, root->layers_path, NULL) < 0 ? -EIO : r;
	}
	choose_paths(root);
	git_setup_plan(root);
	home_find_terminfo(root);
	return share_build_result(root, err);
}

int root_plan(const struct root_request *request, struct root **out, struct error *err)
{
	struct root *root = xmalloc(sizeof(*root));
	int r;

	*root = (struct root){ .request = *request,
			       .layers = -1,
			       .layers_idmapped = -1,
			       .owners_pin = -1,
			       .owners_idmapped = -1,
			       .system = { .pin = -1, .idmapped = -1 },
			       .top = -1 };
	r = make_plan(root, err);
	if (r < 0) {
		root_free(root);
		return r;
	}
	*out = root;
	return 0;
}

int root_install_trust(struct root *root, const char *authority, const struct strv *env,
		       struct error *err)
{
	const struct mount *run = plan_find(root, "/run");
	const bool private_root = root->mounts[0].access == ACCESS_CACHE;
	const struct trust_target target = {
		.policy = root->request.policy,
		.certificates = &root->certificates,
		.top = root->top,
		.private_root = private_root,
		.private_run = run ? run->access == ACCESS_SCRATCH : private_root,
	};

	return trust_install(&target, authority, env, err);
}

const char *root_cwd(const struct root *root)
{
	return root->cwd;
}

const char *root_certificates(const struct root *root)
{
	return buf_str(&root->certificates);
}

const char *root_home(const struct root *root)
{
	return root->home_name;
}

const struct strv *root_writable(const struct root *root)
{
	return &root->writable;
}

const json_t *root_image_env(const struct root *root)
{
	return json_object_get(root->image, "env");
}

bool root_needs_rename_help(const struct root *root, bool permits_mounts)
{
	enum files_rename wanted = root->request.policy->files.rename_folders;

	if (root_has_many_users(root) && root_must_strip_setuid(root))
		return true; /* without the listener, no package could install a setuid program */
	if (wanted == RENAME_FOLDERS_YES)
		return true;
	if (permits_mounts)
		return false;
	/* Hard links need it on any overlay, even where folders are not to be renamed. */
	FOR_EACH_MOUNT(m, root)
		if (mount_is_layered(m) && mount_method(root, m) == METHOD_OVERLAY)
			return true;
	/* The same listener serves chmod(), and hears of a faked change of user. */
	return root_writes_as_another(root) ||
	       (root->request.account->uid == 0 && !root_has_many_users(root));
}

/* Some filesystems do not count a folder's subfolders among its links, so two proves nothing. */
static bool may_hold_folders(const struct mount *m)
{
	DIR *list = m->st.st_nlink > 2 ? NULL : opendir(m->inside);
	const struct dirent *entry = NULL;
	size_t count = 0;

	if (!list)
		return true;
	while ((entry = readdir(list)) && ++count < FLAT_ENTRIES_MAX &&
	       ((entry->d_type != DT_DIR && entry->d_type != DT_UNKNOWN) ||
		strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0))
		continue;
	closedir(list);
	return entry != NULL;
}

bool root_has_lower_folders(const struct root *root)
{
	if (root->request.policy->files.rename_folders == RENAME_FOLDERS_NO)
		return false;
	FOR_EACH_MOUNT(m, root)
		if (mount_is_layered(m) && mount_method(root, m) == METHOD_OVERLAY &&
		    may_hold_folders(m))
			return true;
	return false;
}

bool root_writes_as_another(const struct root *root)
{
	FOR_EACH_MOUNT(m, root)
		if (m->access == ACCESS_WRITE && m->idmapped >= 0)
			return true;
	return false;
}

bool root_must_strip_setuid(const struct root *root)
{
	FOR_EACH_MOUNT(m, root)
		if (m->access == ACCESS_WRITE && root_has_many_users(root) &&
		    (S_ISDIR(m->st.st_mode) || S_ISREG(m->st.st_mode)))
			return true;
	return root_writes_as_another(root);
}

/* An open bind keeps the filesystem of its source busy. */
static void close_idmapped(struct root *root)
{
	for (size_t i = 0; i < root->n_idmapped; i++) {
		close(root->idmapped[i].tree);
		free(root->idmapped[i].path);
	}
	root->n_idmapped = 0;
}

static int clean_up_mount(const struct root *root, const struct mount *m, struct error *err)
{
	bool keep = m->access == ACCESS_WORKSPACE ||
		    (m->access == ACCESS_CACHE && root->request.keep_caches);

	if (!mount_is_layered(m) && m->access != ACCESS_READ)
		return 0;
	return layer_tidy(root->layers, LAYER_NAME(m, ""), keep && root->result->built, err);
}

void root_drop_markers(const struct root *root)
{
	FOR_EACH_MOUNT(m, root)
		if (mount_is_layered(m) && !root_has_many_users(root))
			layer_drop_marker(root->layers, LAYER_NAME(m, ""));
}

void root_drop_work(const struct root *root)
{
	if (root_has_many_users(root))
		return; /* root_finish() does it, in the namespace that it may take */
	FOR_EACH_MOUNT(m, root)
		if (mount_is_layered(m))
			(void)!layer_tidy(root->layers, LAYER_NAME(m, ""), true, NULL);
}

static int count_changes(const struct root *root, struct root_changes *sum, struct error *err)
{
	size_t *const counts[] = { [CHANGE_ADDED] = &sum->added,
				   [CHANGE_MODIFIED] = &sum->modified,
				   [CHANGE_DELETED] = &sum->deleted };
	AUTO_CHANGES struct changes changes = CHANGES_INIT;
	int r = changes_open(&changes, root->request.run_dir, NULL, false, err);

	for (size_t i = 0; r == 0 && i < changes.n; i++) {
		const struct change *change = &changes.v[i];

		*counts[change_kind(change)] += change_counts(&changes, change);
		sum->stale += (change->flags & CHANGE_STALE) != 0;
	}
	return r ?: changes_save(&changes, err);
}

struct ending {
	struct root *root;
	struct root_changes sum;
};

static int finish(void *arg, struct error *err)
{
	struct ending *ending = arg;
	struct root *root = ending->root;
	int first = 0;

	FOR_EACH_MOUNT(m, root) {
		int r = clean_up_mount(root, m, first < 0 ? NULL : err);

		first = first ?: r;
	}
	if (first == 0 && root_has_many_users(root))
		first = users_hand_back(root, err);
	if (first == 0 && root->result->built && plan_workspace(root, false))
		first = count_changes(root, &ending->sum, err);
	return first;
}

int root_finish(struct root *root, struct root_changes *changes, struct error *err)
{
	const struct account *account = root->request.account;
	struct ending ending = { .root = root };
	int r;

	close_idmapped(root);
	if (account->userns && !account->ids.by_root && userns_wait(account->userns, NULL) >= 0)
		r = userns_call(account->userns, finish, &ending, err);
	else
		r = finish(&ending, err);
	if (r == 0)
		*changes = ending.sum;
	return r;
}

void root_free(struct root *root)
{
	if (!root)
		return;
	if (root->result)
		munmap(root->result, build_result_size(root));
	FOR_EACH_MOUNT(m, root) {
		free(m->source);
		free(m->inside);
	}
	close_idmapped(root);
	close_fd(&root->layers);
	close_fd(&root->top);
	close_fd(&root->owners_pin);
	host_mounts_free(&root->host);
	git_setup_free(&root->git);
	buf_free(&root->certificates);
	buf_free(&root->terminfo);
	system_files_free(&root->system);
	strv_free(&root->hidden);
	strv_free(&root->writable);
	for (size_t i = 0; i < root->n_bases; i++)
		snapshot_close(&root->bases[i]);
	free(root->bases);
	json_decref(root->image);
	strv_free(&root->strings);
	free(root->mounts);
	free(root->idmapped);
	free(root->layers_path);
	free(root->owners_path);
	free(root);
}
