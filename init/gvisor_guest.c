/* How the guest init becomes what init is on a shared kernel. */
#include <sched.h>
#include <string.h>
#include <sys/klog.h>

#include "init/gvisor.h"
#include "init/process.h"

#define SYSLOG_READ_ALL 3

static bool running;

bool guest_is_running(void)
{
	return running;
}

/* Linux shows a sandbox no log at all, or the host's. */
static bool kernel_is_gvisor(void)
{
	char log[8192] = "";

	return klogctl(SYSLOG_READ_ALL, log, sizeof(log) - 1) > 0 && strstr(log, "Starting gVisor");
}

/* To gVisor the agent's files are root's, so any other uid is a user namespace's name for 0. */
int guest_enter(const char *uid, const char *gid, struct error *err)
{
	struct user user = { .uid = (uid_t)strtoul(uid, NULL, 10),
			     .gid = (gid_t)strtoul(gid, NULL, 10) };

	if (!kernel_is_gvisor())
		return fail(err, EPERM, "the sandbox failed its check: its kernel is not gVisor");
	running = true;
	user.other = user.uid != 0;
	if (user_unshare(&user) < 0 || user_switch(&user) < 0)
		return fail_errno(err, "cannot take the agent's ids under gVisor");
	return 0;
}
