/* Starts runsc in the finished sandbox, with that sandbox's root and network as its own. */
#include <fcntl.h>
#include <linux/filter.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/subprocess.h"
#include "init/gvisor.h"
#include "init/process.h"

/* runsc needs a folder to write to. gVisor has a /sys of its own, so the agent misses nothing. */
#define STATE "/sys"
/* A static glibc aborts unless it was executed by a path. This folder is empty in gVisor's /sys. */
#define GUEST_FOLDER "/sys/firmware"
#define GUEST_PROGRAM GUEST_FOLDER "/agentrun-init"
#define PROGRAM_MAX (64U << 20)
#define LOG_MAX 4096

#define ROOT_CAPABILITIES                                                                          \
	"[\"CAP_CHOWN\",\"CAP_DAC_OVERRIDE\",\"CAP_FOWNER\",\"CAP_FSETID\",\"CAP_SETFCAP\"]"

/* An OCI runtime configuration. Without the bind, gVisor would keep an empty /tmp in its memory. */
#define CONFIGURATION                                                                              \
	"{\"ociVersion\":\"1.0.0\",\"hostname\":\"%s\",\"root\":{\"path\":\"/\"},"                 \
	"\"process\":{\"cwd\":\"/\",\"noNewPrivileges\":true,"                                     \
	"\"user\":{\"uid\":0,\"gid\":0,\"umask\":%u},"                                             \
	"\"args\":[\"" GUEST_PROGRAM "\",\"" GVISOR_GUEST_ARGUMENT "\",\"%u\",\"%u\"],"            \
	"\"capabilities\":{\"bounding\":" ROOT_CAPABILITIES ",\"effective\":" ROOT_CAPABILITIES    \
	",\"permitted\":" ROOT_CAPABILITIES "}},"                                                  \
	"\"mounts\":[{\"destination\":\"/tmp\",\"type\":\"bind\",\"source\":\"/tmp\","             \
	"\"options\":[\"rbind\"]},"                                                                \
	"{\"destination\":\"" GUEST_FOLDER "\",\"type\":\"bind\",\"source\":\"" GUEST_FOLDER       \
	"\",\"options\":[\"bind\",\"ro\"]},"                                                       \
	"{\"destination\":\"/dev/shm\",\"type\":\"tmpfs\",\"options\":[\"mode=1777\"]}]}"

static char *const arguments[] = {
	"runsc",
	("--root=" STATE "/state"),
	"--log=/proc/self/fd/2",
	"--ignore-cgroups",	/* the supervisor's limits hold runsc as a whole */
	"--network=host",	/* which is the link to the router */
	"--overlay2=none",	/* writes must reach our overlay, for diff and apply */
	"--file-access=shared", /* and not wait in a cache, when the sandbox is killed or held */
	"--directfs",
	"--host-uds=open", /* the only ones in reach are those that the policy mounts */
	"--host-fifo=open",
	"run",
	("--bundle=" STATE),
	"--pass-fd=3:3",
	"--pass-fd=4:4",
	"--pass-fd=5:5",
	"sandbox",
	NULL,
};

static int write_bundle(const struct user *user, struct error *err)
{
	AUTO_FREE char *text = NULL;
	AUTO_BUF struct buf program = { 0 };
	char hostname[65] = "";
	mode_t mask = umask(0);

	(void)gethostname(hostname, sizeof(hostname) - 1);
	text = xasprintf(CONFIGURATION, hostname, mask, user->outer_uid, user->outer_gid);
	if (mount("tmpfs", STATE, "tmpfs", MS_NOSUID | MS_NODEV, "mode=0755") < 0 ||
	    mkdir(GUEST_FOLDER, 0755) < 0 ||
	    read_file(AT_FDCWD, "/proc/self/exe", PROGRAM_MAX, &program) < 0 ||
	    write_new(AT_FDCWD, GUEST_PROGRAM, 0555, program.data, program.len) < 0 ||
	    write_new(AT_FDCWD, STATE "/config.json", 0600, text, strlen(text)) < 0)
		return fail_errno(err, "cannot write runsc's configuration");
	return 0;
}

static int install_filter(struct error *err)
{
	AUTO_BUF struct buf code = { 0 };
	struct sock_fprog filter;

	if (read_all(INIT_RUNSC_FILTER_FD, BPF_MAXINSNS * sizeof(struct sock_filter), &code) < 0)
		return fail_errno(err, "cannot read runsc's seccomp filter");
	filter.len = (unsigned short)(code.len / sizeof(struct sock_filter));
	filter.filter = (void *)code.data;
	if (self_check_install_filter(&filter) < 0)
		return fail_errno(err, "cannot install runsc's seccomp filter");
	return 0;
}

/* runsc wants to be root, and gets a user namespace in which the agent's one uid is 0. */
static int execute(int channel, int log, struct error *err)
{
	const struct user root = { .outer_uid = getuid(), .outer_gid = getgid() };
	int fds[] = { STDIN_FILENO, log, log, channel, INIT_FILTER_FD, INIT_SETTINGS_FD };
	int program = INIT_RUNSC_FD, r;
	sigset_t none;

	if (unshare(CLONE_NEWUSER | CLONE_NEWNS) < 0 || user_write_maps(&root) < 0)
		return fail_errno(err, "cannot make a user namespace inside the sandbox");
	r = write_bundle(&root, err) ?: install_filter(err);
	if (r < 0)
		return r;
	sigemptyset(&none);
	if (chdir("/") < 0 || sigprocmask(SIG_SETMASK, &none, NULL) < 0 ||
	    arrange_fds(fds, ARRAY_LEN(fds), &program) < 0)
		return fail_errno(err, "cannot pass runsc its descriptors");
	execveat(program, "", arguments, (char *[]){ NULL }, AT_EMPTY_PATH);
	(void)fail_errno(err, "cannot execute runsc, which must be a statically linked program");
	(void)dprintf(STDERR_FILENO, "%s\n", err->text);
	_exit(EXIT_FAILURE);
}

pid_t runsc_start(int channel, int log, struct error *err)
{
	pid_t pid = subprocess_fork(&(struct subprocess){ 0 }, err);

	if (pid == 0) {
		(void)execute(channel, log, err);
		(void)dprintf(log, "%s\n", err->text);
		_exit(EXIT_FAILURE);
	}
	return pid;
}

int runsc_explain(int log, bool was_ready, struct error *err)
{
	char text[LOG_MAX] = "";

	(void)!pread(log, text, sizeof(text) - 1, 0);
	text[strcspn(text, "\n")] = '\0';
	if (was_ready)
		return fail(err, EIO, "gVisor ended before the run did%s%s", *text ? ": " : "",
			    text);
	if (strstr(text, "flag provided but not defined"))
		return fail(err, ENOTSUP,
			    "sandbox.kernel = gvisor: runsc is too old (%s); install release "
			    "20240729 or later",
			    text);
	return fail(err, EIO, "sandbox.kernel = gvisor: runsc did not start the sandbox: %s",
		    *text ? text : "it gave no reason");
}
