#include "init/process.h"

#include <dirent.h>
#include <limits.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "base/text.h"
#include "init/gvisor.h"

#define PASSES_MAX 32
#define MARK (guest_is_running() ? RLIMIT_RSS : RLIMIT_LOCKS)

int job_marker_resource(void)
{
	return MARK;
}

/* Each job gets a different value below init's own limit, which the main job keeps. */
static bool limit_of(uint32_t job, rlim_t *job_limit)
{
	struct rlimit own;

	if (getrlimit(MARK, &own) < 0 || own.rlim_max == 0)
		return false;
	own.rlim_max = MIN(own.rlim_max, (rlim_t)1 << 40);
	*job_limit = own.rlim_max - 1 - job % own.rlim_max;
	return true;
}

bool job_marker_is_set(pid_t pid)
{
	struct rlimit own, theirs;

	return getrlimit(MARK, &own) == 0 && prlimit(pid, MARK, NULL, &theirs) == 0 &&
	       theirs.rlim_max != own.rlim_max;
}

#define LOAD(field, half)                                                                          \
	BPF_STMT(BPF_LD | BPF_W | BPF_ABS,                                                         \
		 offsetof(struct seccomp_data, field) + (half) * sizeof(uint32_t))
#define SKIP_IF(value, equal, other) BPF_JUMP(BPF_JMP | BPF_JEQ, value, equal, other)
#define RETURN(action) BPF_STMT(BPF_RET, action)

/*
 * Setting the limit succeeds and does nothing, which is also all that a new value would do. A call
 * that asks for the old value as well is refused, since a filter cannot give it.
 */
int job_marker_set(uint32_t job)
{
	const struct sock_filter keep_limit[] = {
		LOAD(nr, 0),
		SKIP_IF(SYS_setrlimit, 0, 2),
		LOAD(args[0], 0),
		SKIP_IF(MARK, 11, 13),
		SKIP_IF(SYS_prlimit64, 0, 12),
		LOAD(args[1], 0),
		SKIP_IF(MARK, 0, 10),
		LOAD(args[2], 0), /* the new value */
		SKIP_IF(0, 0, 2),
		LOAD(args[2], 1),
		SKIP_IF(0, 6, 0),
		LOAD(args[3], 0), /* where to put the old one */
		SKIP_IF(0, 0, 3),
		LOAD(args[3], 1),
		SKIP_IF(0, 0, 1),
		RETURN(SECCOMP_RET_ERRNO | 0),
		RETURN(SECCOMP_RET_ERRNO | EPERM),
		RETURN(SECCOMP_RET_ALLOW),
	};
	const struct sock_fprog filter = { ARRAY_LEN(keep_limit), (void *)keep_limit };
	rlim_t job_limit;

	if (job == INIT_MAIN_JOB)
		return 0;
	if (limit_of(job, &job_limit) &&
	    setrlimit(MARK, &(struct rlimit){ job_limit, job_limit }) < 0)
		return -1;
	return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter);
}

/* Returns a hash of the pids that it found. */
static uint64_t kill_with_limit(DIR *proc, rlim_t job_limit)
{
	uint64_t pid, digest = 0;
	struct rlimit limit;

	rewinddir(proc);
	for (const struct dirent *entry; (entry = readdir(proc));) {
		if (text_to_u64(entry->d_name, INT_MAX, &pid) && pid > 1 &&
		    prlimit((pid_t)pid, MARK, NULL, &limit) == 0 && limit.rlim_max == job_limit) {
			(void)kill((pid_t)pid, SIGKILL);
			digest = digest * 1000003 + pid;
		}
	}
	return digest;
}

/* A killed process cannot fork, so we are done when two passes find the same ones. */
void job_marker_kill(uint32_t job)
{
	uint64_t before = 0, now;
	rlim_t job_limit;
	DIR *proc;

	if (!limit_of(job, &job_limit) || !(proc = opendir("/proc")))
		return;
	for (int pass = 0; pass < PASSES_MAX && (now = kill_with_limit(proc, job_limit)) != before;
	     pass++)
		before = now;
	closedir(proc);
}
