/* Finds and kills a sandbox's largest process, as the kernel would in a cgroup. */
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/procfs.h"
#include "launcher/helper/process_tree.h"
#include "launcher/helper/unlinked_files.h"
#include "launcher/runtime/sample.h"

struct holding {
	pid_t pid;
	uint64_t bytes;
};

struct search {
	pid_t init, largest;
	struct holding *memfds;
	size_t n_memfds;
	pid_t measured; /* the last process of which a thread had memory */
	struct killed_process *out;
	bool still_inside;
};

static void see_file(int fd, const struct stat *st, pid_t holder, void *arg)
{
	struct search *s = arg;

	if (!sample_is_memfd(fd))
		return;
	if (!s->n_memfds || s->memfds[s->n_memfds - 1].pid != holder)
		ARRAY_PUSH(s->memfds, s->n_memfds, (struct holding){ holder, 0 });
	s->memfds[s->n_memfds - 1].bytes += (uint64_t)st->st_blocks * 512;
}

static void see_task(pid_t pid, pid_t tid, void *arg)
{
	struct search *s = arg;
	AUTO_FREE char *status = NULL;
	const char *name;
	uint64_t bytes;

	if (pid == s->init || pid == s->measured)
		return;
	status = process_tree_read(pid, tid, "status");
	bytes = sample_resident(status);
	if (bytes == 0)
		return;
	s->measured = pid;
	for (size_t i = 0; i < s->n_memfds; i++)
		bytes += s->memfds[i].pid == pid ? s->memfds[i].bytes : 0;
	if (bytes <= s->out->bytes)
		return;
	s->largest = pid;
	s->out->bytes = bytes;
	name = procfs_find(status, "Name:\t") ?: "";
	snprintf(s->out->name, sizeof(s->out->name), "%.*s", (int)strcspn(name, "\n"), name);
}

static void look_for_largest(pid_t pid, pid_t tid, void *arg)
{
	struct search *s = arg;

	s->still_inside |= pid == s->largest;
}

bool sample_kill_largest(pid_t init, struct killed_process *out)
{
	struct search s = { .init = init, .out = out };
	AUTO_CLOSE int pidfd = -1;

	*out = (struct killed_process){ .pidfd = -1 };
	unlinked_files_find(init, &(struct unlinked_files){ .visit = see_file, .arg = &s });
	process_tree_walk(init, see_task, &s);
	free(s.memfds);
	if (!s.largest || (pidfd = (int)syscall(SYS_pidfd_open, s.largest, 0)) < 0)
		return false;
	/* It may have exited before we had its pidfd, and left its pid to a stranger. */
	process_tree_walk(init, look_for_largest, &s);
	if (!s.still_inside || syscall(SYS_pidfd_send_signal, pidfd, SIGKILL, NULL, 0) < 0)
		return false;
	out->pidfd = take_fd(&pidfd);
	return true;
}
