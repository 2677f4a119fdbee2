#include "launcher/limits/disk.h"

#include <inttypes.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/subprocess.h"
#include "evidence/recording.h"

/* In the run's directory. The meter takes the first for the folder of layers. */
static const char *const grown_by_agent[] = { "files", RECORD_FILE, OUTPUT_FILE, RECORDING_NAME };

int disk_meter_start(struct disk_meter *meter, const struct supervisor *s, struct error *err)
{
	const struct sandbox *sandbox = supervisor_runtime(s)->sandbox;
	const struct launch_plan *plan = supervisor_plan(s);
	AUTO_STRV struct strv argv = { 0 };
	char ready;

	strv_push(&argv, "agentrun-helper");
	strv_push(&argv, "disk");
	strv_take(&argv, xasprintf("%d", sandbox->pid));
	strv_take(&argv, xasprintf("%" PRIu64, plan->policy->limits.disk));
	for (size_t i = 0; i < ARRAY_LEN(grown_by_agent); i++)
		strv_take(&argv, path_join(plan->run.path, grown_by_agent[i]));
	for (size_t i = 0; i < plan->policy->files.write.n; i++)
		strv_push(&argv, plan->policy->files.write.v[i].source);
	if (plan->policy->files.live)
		strv_push(&argv, plan->policy->files.workspace.source);
	meter->verdict = DISK_FAILED;
	meter->pid = helper_start(argv.v, sandbox->proc, &meter->channel, err);
	if (meter->pid < 0) {
		error_prefix(err, "cannot apply limits.disk");
		return meter->pid;
	}
	if (TEMP_FAILURE_RETRY(read(meter->channel, &ready, 1)) != 1)
		return fail(err, EIO, "cannot apply limits.disk: its meter did not start");
	return 0;
}

enum disk_verdict disk_meter_verdict(struct disk_meter *meter)
{
	int status;

	if (meter->pid <= 0)
		return meter->verdict;
	(void)shutdown(meter->channel, SHUT_WR);
	status = subprocess_wait(meter->pid);
	meter->pid = 0;
	if (status >= 0 && WIFEXITED(status) && WEXITSTATUS(status) < DISK_FAILED)
		meter->verdict = WEXITSTATUS(status);
	return meter->verdict;
}

void disk_meter_stop(struct disk_meter *meter)
{
	if (meter->pid > 0)
		subprocess_kill(meter->pid);
	close_fd(&meter->channel);
}
