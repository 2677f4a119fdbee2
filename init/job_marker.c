#include "init/process.h"

#include <dirent.h>
#include <limits.h>
#include <signal.h>
#include <sys/resource.h>

#include "base/text.h"

#define PASSES_MAX 32

/* Each job gets a different value below init's own limit, which the main job keeps. */
static bool limit_of(uint32_t job, rlim_t *job_limit)
{
	struct rlimit own;

	if (getrlimit(RLIMIT_LOCKS, &own) < 0 || own.rlim_max == 0)
		return false;
	own.rlim_max = MIN(own.rlim_max, (rlim_t)1 << 40);
	*job_limit = own.rlim_max - 1 - job % own.rlim_max;
	return true;
}

int job_marker_set(uint32_t job)
{
	rlim_t job_limit;

	return limit_of(job, &job_limit) ?
		       setrlimit(RLIMIT_LOCKS, &(struct rlimit){ job_limit, job_limit }) :
		       0;
}

/* Returns a hash of the pids that it found. */
static uint64_t kill_with_limit(DIR *proc, rlim_t job_limit)
{
	uint64_t pid, digest = 0;
	struct rlimit limit;

	rewinddir(proc);
	for (const struct dirent *entry; (entry = readdir(proc));) {
		if (text_to_u64(entry->d_name, INT_MAX, &pid) && pid > 1 &&
		    prlimit((pid_t)pid, RLIMIT_LOCKS, NULL, &limit) == 0 &&
		    limit.rlim_max == job_limit) {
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
