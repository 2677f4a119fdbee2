#include "launcher/links/router_start.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>

#include "base/install.h"
#include "base/io.h"
#include "base/msg.h"
#include "base/strv.h"
#include "base/subprocess.h"
#include "base/userns.h"
#include "launcher/helper/helper.h"
#include "protocol/router.h"

/* The router is not to hold the caller's terminal, but a sanitizer has to report somewhere. */
#ifdef __SANITIZE_ADDRESS__
#define KEEP_STDERR true
#else
#define KEEP_STDERR false
#endif

static struct router_process {
	pid_t pid;
	int channel;
	int ca; /* a gateway's ROUTER_CA_FD, while it is empty */
} router = { .channel = -1, .ca = -1 };

struct start {
	const char *name;
	char *const *env;
	int program, channel, filter, ca;
	const struct recording *recording;
};

static void become_router(void *arg)
{
	const struct start *start = arg;
	const struct recording *recording = start->recording;
	int fds[] = { DEV_NULL,
		      DEV_NULL,
		      KEEP_STDERR ? STDERR_FILENO : DEV_NULL,
		      [ROUTER_CHANNEL_FD] = start->channel,
		      [ROUTER_FILTER_FD] = start->filter,
		      [ROUTER_CA_FD] = start->ca,
		      [ROUTER_EXCHANGES_FD] =
			      recording ? recording->files[RECORDING_EXCHANGES] : -1,
		      [ROUTER_BODIES_FD] = recording ? recording->files[RECORDING_BODIES] : -1 };
	const int count = recording ? (int)ARRAY_LEN(fds) : ROUTER_CA_FD + (start->ca >= 0);
	const char *mode = !recording ? NULL : recording->replays ? "replay" : "record";
	int program = start->program;
	struct error err;

	if (setsid() >= 0 && arrange_fds(fds, count, &program) == 0)
		execveat(program, "", (char *[]){ (char *)start->name, (char *)mode, NULL },
			 start->env, AT_EMPTY_PATH);
	(void)fail_errno(&err, "cannot execute %s", start->name);
	(void)!msg_send(fds[ROUTER_CHANNEL_FD], ROUTER_FAILED, err.text, strlen(err.text), NULL, 0);
}

int router_start(const struct account *account, bool gateway, const struct recording *recording,
		 struct error *err)
{
	/* Uid 0 of its own namespace keeps, through exec, the capabilities to lock itself down. */
	const struct userns_request request = {
		.account = account,
		.namespaces = CLONE_NEWNS | CLONE_NEWPID,
		.beside = true,
	};
	const char *path =
		gateway ? INSTALL_LIBEXEC "agentrun-gateway" : INSTALL_LIBEXEC "agentrun-router";
	AUTO_CLOSE int program = -1, filter = -1, ca_file = -1, ours = -1, theirs = -1;
	AUTO_STRV struct strv env = { 0 };
	int pair[2];
	pid_t pid;

	/* Opened here, because the reserved uid may have no way to the installed tree. */
	program = install_open(path, O_PATH, err);
	if (program < 0)
		return program;
	filter = install_open(INSTALL_SHARE "seccomp/router.bpf", O_RDONLY, err);
	if (filter < 0)
		return filter;
	if (gateway && (ca_file = memory_file("agentrun-ca", "", 0)) < 0)
		return fail_errno(err, "cannot make a file for the gateway's certificates");
	if (msg_pair(pair) < 0)
		return fail_errno(err, "cannot make a channel to the router");
	ours = pair[0];
	theirs = pair[1];
	pid = userns_spawn(&request, become_router,
			   &(struct start){ strrchr(path, '/') + 1, helper_environment(&env),
					    program, theirs, filter, ca_file, recording },
			   err);
	if (pid < 0)
		return pid;
	router = (struct router_process){ pid, take_fd(&ours), take_fd(&ca_file) };
	return 0;
}

pid_t router_pid(void)
{
	return router.pid;
}

int router_take_channel(const char *pem, struct error *err)
{
	AUTO_CLOSE int file = take_fd(&router.ca);

	if (file >= 0 && (write_all(file, pem, strlen(pem)) < 0 || lseek(file, 0, SEEK_SET) < 0))
		return fail_errno(err, "cannot hand the certificates to the gateway");
	return take_fd(&router.channel);
}

void router_kill(void)
{
	if (router.pid > 0)
		kill(router.pid, SIGKILL);
}

void router_end(void)
{
	if (router.pid > 0)
		subprocess_kill(router.pid);
	close_fd(&router.channel);
	close_fd(&router.ca);
	router.pid = 0;
}
