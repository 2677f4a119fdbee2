/* The list of checks, and those that are short. */
#include "launcher/doctor/doctor.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/landlock.h>
#include <linux/seccomp.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/text.h"
#include "launcher/doctor/check.h"
#include "launcher/limits/cgroup.h"
#include "netns/netns.h"

#define KERNEL_MIN "5.15"
#define TRIAL_RUNS 2 /* the last of the checks */

static void check_kernel(struct finding *finding)
{
	struct utsname name = { 0 };

	(void)uname(&name);
	if (strverscmp(name.release, KERNEL_MIN) >= 0)
		finding_set(finding, HEALTH_OK, NULL, "Linux %s on %s", name.release, name.machine);
	else /* only a note: some vendors carry new features back into old versions */
		finding_set(finding, HEALTH_NOTE,
			    "If runs fail, use Linux " KERNEL_MIN " or later.",
			    "Linux %s is older than agentrun supports", name.release);
}

static int build_network(struct error *err)
{
	AUTO_CLOSE int proc = open("/proc", O_PATH | O_CLOEXEC);
	struct netns ns;

	return netns_build(proc, 0, &ns, NULL, err);
}

static void check_network(struct finding *finding)
{
	struct error err;
	int r = doctor_probe(0, NULL, build_network, &err);

	if (r == 0)
		finding_set(finding, HEALTH_OK, NULL, "veth and nftables work");
	else if (r == -EROFS)
		finding_set(
			finding, HEALTH_FAIL,
			"/proc/sys must be writable. In Docker, add --security-opt systempaths=unconfined.",
			"%s", err.text);
	else
		finding_set(
			finding, HEALTH_FAIL,
			"sudo modprobe -a veth nf_tables nft_log nft_tproxy nfnetlink_log\n"
			"In a container, do that on the host. To keep them, list them in /etc/modules-load.d/.",
			"%s", err.text);
}

static void check_seccomp(struct finding *finding)
{
	/* A kernel with filters gives EFAULT for the NULL program. */
	if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, NULL) < 0 && errno == EFAULT)
		finding_set(finding, HEALTH_OK, NULL, "seccomp filters work");
	else
		finding_set(
			finding, HEALTH_FAIL,
			"Use a kernel built with CONFIG_SECCOMP_FILTER, and let a container call seccomp().",
			"cannot use seccomp filters: %s", strerror(errno));
}

static void check_landlock(struct finding *finding)
{
	long abi = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);

	if (abi >= 2)
		finding_set(finding, HEALTH_OK, NULL, "Landlock version %ld is a second layer",
			    abi);
	else if (abi == 1)
		finding_set(finding, HEALTH_NOTE,
			    "Linux 5.19 or later has a version that agentrun uses.",
			    "Landlock version 1 is too old: runs go without this second layer");
	else
		finding_set(
			finding, HEALTH_NOTE,
			"Use a kernel built with CONFIG_SECURITY_LANDLOCK, with landlock in its lsm= list.",
			"no Landlock (%s): runs go without this second layer", strerror(errno));
}

static void check_cgroup(struct finding *finding)
{
	static const char delegate[] = "systemd-run --user --scope -p Delegate=yes agentrun ...";
	AUTO_FREE char *path = cgroup_home_path();

	if (!path)
		finding_set(finding, HEALTH_NOTE,
			    "Mount cgroup2 on /sys/fs/cgroup, or name one in AGENTRUN_CGROUP.",
			    "no cgroup v2: cpu_time, memory and processes are best effort");
	else if (access(path, W_OK) < 0)
		finding_set(
			finding, HEALTH_NOTE, delegate,
			"%s is not delegated to you: cpu_time, memory and processes are best effort",
			path);
	else if (!cgroup_offers(path, CGROUP_MEMORY) || !cgroup_offers(path, CGROUP_PIDS))
		finding_set(finding, HEALTH_NOTE, delegate,
			    "%s lacks the memory or pids controller: that limit is best effort",
			    path);
	else
		finding_set(finding, HEALTH_OK, NULL, "limits can use a cgroup under %s", path);
}

static const struct {
	const char *name;
	void (*check)(struct finding *finding);
	const char *needs[5]; /* earlier checks that must be OK for this one to mean anything */
} checks[] = {
	{ "kernel", check_kernel, { NULL } },
	{ "userns", check_userns, { NULL } },
	{ "proc", check_proc, { "userns" } },
	{ "network", check_network, { "userns", "proc" } },
	{ "seccomp", check_seccomp, { NULL } },
	{ "overlay", check_overlay, { "userns" } },
	{ "state", check_state, { NULL } },
	{ "state-overlay", check_state_overlay, { "userns", "overlay", "state" } },
	{ "landlock", check_landlock, { NULL } },
	{ "cgroup", check_cgroup, { NULL } },
	{ "users", check_users, { "userns" } },
	{ "launch", check_launch, { "userns", "proc", "network", "seccomp", "state" } },
	{ "gvisor", check_gvisor, { "launch" } },
};
_Static_assert(ARRAY_LEN(checks) <= DOCTOR_CHECKS_MAX, "raise DOCTOR_CHECKS_MAX");

static const char *unmet_need(const struct finding *findings, size_t index)
{
	for (size_t i = 0; i < index; i++)
		for (size_t k = 0; k < ARRAY_LEN(checks[0].needs) && checks[index].needs[k]; k++)
			if (findings[i].health != HEALTH_OK &&
			    strcmp(checks[index].needs[k], checks[i].name) == 0)
				return checks[i].name;
	return NULL;
}

static size_t examine(struct finding *findings, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		const char *need = unmet_need(findings, i);

		findings[i].check = checks[i].name;
		if (need)
			finding_set(&findings[i], HEALTH_SKIPPED, NULL, "not tried: it needs %s",
				    need);
		else
			checks[i].check(&findings[i]);
	}
	return count;
}

size_t doctor_examine(struct finding findings[DOCTOR_CHECKS_MAX])
{
	return examine(findings, ARRAY_LEN(checks));
}

void doctor_print_fix(const struct finding *finding, int indent, FILE *out)
{
	for (const char *line = finding->fix; *line;) {
		size_t len = strcspn(line, "\n");

		(void)fprintf(out, "%*s%.*s\n", indent, "", (int)len, line);
		line += len + (line[len] != '\0');
	}
}

void doctor_explain(void)
{
	struct finding findings[DOCTOR_CHECKS_MAX];
	/* Skip the trial runs: they would fail as this launch did, and then recurse. */
	size_t count = examine(findings, ARRAY_LEN(checks) - TRIAL_RUNS);

	for (size_t i = 0; i < count; i++) {
		/* The launch has already printed this error from state_open(). */
		if (findings[i].health != HEALTH_FAIL || checks[i].check == check_state)
			continue;
		say("%s. To fix that:", findings[i].detail);
		doctor_print_fix(&findings[i], 4, stderr);
	}
}
