#include "launcher/helper/process_tree.h"

#include <fcntl.h>

#include "base/alloc.h"
#include "base/procfs.h"

char *process_tree_read(pid_t pid, pid_t tid, const char *file)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/task/%d/%s", pid, tid, file);

	return procfs_read(AT_FDCWD, path);
}

int process_tree_check(struct error *err)
{
	if (access("/proc/thread-self/children", R_OK) < 0)
		return fail(err, ENOSYS, "this kernel was built without CONFIG_PROC_CHILDREN");
	return 0;
}

void process_tree_walk(pid_t top, task_visitor *visit, void *arg)
{
	AUTO_FREE pid_t *found = NULL;
	size_t n_found = 0;

	ARRAY_PUSH(found, n_found, top);
	for (size_t i = 0; i < n_found; i++) {
		AUTO_FREE char *path = xasprintf("/proc/%d/task", found[i]);
		DIR *tasks = procfs_list_open(AT_FDCWD, path);

		for (const char *name; (name = procfs_list_next(tasks));) {
			pid_t tid = (pid_t)strtol(name, NULL, 10);
			AUTO_FREE char *children = NULL;
			char *end;

			visit(found[i], tid, arg);
			children = process_tree_read(found[i], tid, "children");
			for (const char *at = children ?: ""; strtol(at, &end, 10) > 0; at = end)
				ARRAY_PUSH(found, n_found, (pid_t)strtol(at, NULL, 10));
		}
	}
}
