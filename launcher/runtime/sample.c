#include "launcher/runtime/sample.h"

#include <stdio.h>
#include <string.h>
#include <time.h>

#include "base/procfs.h"

/* Fields of /proc/PID/stat, counted from 1 as in proc(5). */
enum { STATE = 3, FLAGS = 9, UTIME = 14, CSTIME = 17, THREADS = 20, STARTTIME = 22 };

#define PF_FORKNOEXEC 0x40
#define NEWBORN_MS 250

static uint64_t ticks_to_ms(uint64_t ticks)
{
	return ticks * 1000 / (uint64_t)sysconf(_SC_CLK_TCK);
}

static uint64_t uptime_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_BOOTTIME, &now);
	return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

struct sample sample_process(int proc, const char *pid)
{
	char path[NAME_MAX + sizeof("/stat")], *rest, *word;
	uint64_t field[STARTTIME + 1] = { 0 }, ticks = 0;
	AUTO_FREE char *stat = NULL;

	snprintf(path, sizeof(path), "%s/stat", pid);
	stat = procfs_read(proc, path);
	/* The name before it is the agent's to choose, and may hold spaces and parentheses. */
	rest = stat ? strrchr(stat, ')') : NULL;
	for (int i = STATE - 1; i <= STARTTIME && (word = strsep(&rest, " ")); i++)
		field[i] = strtoull(word, NULL, 10);
	/* Its own ticks, and those of the children that it has reaped. */
	for (int i = UTIME; i <= CSTIME; i++)
		ticks += field[i];
	return (struct sample){
		.cpu_ms = ticks_to_ms(ticks),
		.tasks = field[THREADS],
		.newborn = field[FLAGS] & PF_FORKNOEXEC &&
			   uptime_ms() < ticks_to_ms(field[STARTTIME]) + NEWBORN_MS,
	};
}

struct sample sample_take(int proc)
{
	DIR *list = procfs_list_open(proc, ".");
	struct sample sum = { 0 };

	for (const char *pid; (pid = procfs_list_next(list));) {
		struct sample one = sample_process(proc, pid);

		sum.cpu_ms += one.cpu_ms;
		sum.tasks += one.tasks;
	}
	return sum;
}
