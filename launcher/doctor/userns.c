/* Why user namespaces are unavailable. Several causes give one errno, so each is looked for. */
#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/subprocess.h"
#include "launcher/doctor/check.h"

#define LABEL "/proc/self/attr/apparmor/current"
#define LOAD_PROFILE                                                                               \
	"agentrun doctor --apparmor | sudo tee /etc/apparmor.d/agentrun\n"                         \
	"sudo apparmor_parser -r /etc/apparmor.d/agentrun"

static bool sysctl_is(const char *name, const char *value)
{
	AUTO_FREE char *path = xasprintf("/proc/sys/%s", name);
	AUTO_FREE char *line = doctor_read_line(path);

	return strcmp(line, value) == 0;
}

static void explain_limit(struct finding *finding)
{
	static const char *const kinds[] = { "user", "mnt", "pid", "net", "ipc", "uts", "cgroup" };

	for (size_t i = 0; i < ARRAY_LEN(kinds); i++) {
		AUTO_FREE char *name = xasprintf("user/max_%s_namespaces", kinds[i]);
		const char *key = strchr(name, '/') + 1;

		if (!sysctl_is(name, "0"))
			continue;

		AUTO_FREE char *fix =
			xasprintf("sudo sysctl -w user.%s=16384\n"
				  "To keep the setting, add it to a file in /etc/sysctl.d/.",
				  key);
		finding_set(finding, HEALTH_FAIL, fix,
			    "%s namespaces are switched off: user.%s is 0", kinds[i], key);
		return;
	}
	finding_set(
		finding, HEALTH_FAIL,
		"End some sandboxes, or raise the limits in /proc/sys/user/ (in a container, the host's).",
		"a limit on the number or depth of namespaces has been reached");
}

/* The kernel itself always answers these two flags with EINVAL, and makes no process. */
static bool seccomp_blocks_clone(void)
{
	return subprocess_clone(CLONE_NEWUSER | CLONE_FS | SIGCHLD) < 0 && errno != EINVAL;
}

static void explain_refusal(struct finding *finding, const struct error *err)
{
	AUTO_FREE char *label = doctor_read_line(LABEL);

	if (seccomp_blocks_clone())
		finding_set(
			finding, HEALTH_FAIL,
			"In Docker, add --security-opt seccomp=unconfined to `docker run`.\n"
			"In Kubernetes, set seccompProfile.type to Unconfined.\n"
			"In a systemd unit, remove RestrictNamespaces=.\n"
			"Inside agentrun, give the outer run --set sandbox.seccomp=nested.",
			"a seccomp filter forbids new user namespaces, as containers do by default");
	else if (geteuid() != 0 && sysctl_is("kernel/unprivileged_userns_clone", "0"))
		finding_set(
			finding, HEALTH_FAIL,
			"sudo sysctl -w kernel.unprivileged_userns_clone=1\n"
			"To keep the setting, add it to a file in /etc/sysctl.d/.",
			"user namespaces are switched off: kernel.unprivileged_userns_clone is 0");
	else if (strstr(label, "agentrun-job"))
		finding_set(finding, HEALTH_FAIL,
			    "On the host:\n"
			    "echo userns, | sudo tee /etc/apparmor.d/local/agentrun-job\n"
			    "sudo systemctl reload apparmor",
			    "agentrun's AppArmor profile keeps user namespaces from a sandbox");
	else if (strstr(label, "(enforce)") && strcmp(label, "agentrun (enforce)") != 0)
		finding_set(finding, HEALTH_FAIL,
			    "In Docker, add --security-opt apparmor=unconfined to `docker run`.\n"
			    "Elsewhere, start agentrun from outside that profile.",
			    "the AppArmor profile %s confines this process (%s)", label, err->text);
	else if (sysctl_is("kernel/apparmor_restrict_unprivileged_userns", "1"))
		finding_set(
			finding, HEALTH_FAIL, LOAD_PROFILE,
			"AppArmor restricts user namespaces to programs that have a profile (%s)",
			err->text);
	else
		finding_set(
			finding, HEALTH_FAIL,
			"Run agentrun outside any chroot. In a container, see whether its runtime permits\n"
			"user namespaces. With SELinux, look for a denial in the audit log.",
			"%s", err->text);
}

static int nothing(struct error *err)
{
	return 0;
}

void check_userns(struct finding *finding)
{
	AUTO_FREE char *label = doctor_read_line(LABEL);
	struct error err;
	int r = doctor_probe(CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP, NULL,
			     nothing, &err);

	if (r == 0 && strcmp(label, "agentrun (unconfined)") == 0)
		finding_set(
			finding, HEALTH_NOTE, LOAD_PROFILE,
			"an old AppArmor profile hands user namespaces to all that agentrun starts");
	else if (r == 0)
		finding_set(finding, HEALTH_OK, NULL, "user namespaces work");
	else if (strstr(err.text, "AGENTRUN_UID"))
		finding_set(
			finding, HEALTH_FAIL,
			"Set AGENTRUN_UID to an unused uid that /proc/self/uid_map and gid_map include.\n"
			"Root also needs CAP_SETUID and CAP_SETGID. Or run agentrun as an ordinary user.",
			"%s", err.text);
	else if (r == -ENOSPC || r == -EUSERS)
		explain_limit(finding);
	else if (r == -EAGAIN || r == -ENOMEM || r == -EMFILE)
		finding_set(
			finding, HEALTH_FAIL,
			"Raise the limit on processes, memory or open files (see ulimit -a), or end some programs.",
			"%s", err.text);
	else if (r == -EINVAL && access("/proc/self/ns", F_OK) == 0 &&
		 access("/proc/self/ns/user", F_OK) < 0)
		finding_set(finding, HEALTH_FAIL, "Use a kernel built with CONFIG_USER_NS.",
			    "this kernel has no user namespaces");
	else
		explain_refusal(finding, &err);
}
