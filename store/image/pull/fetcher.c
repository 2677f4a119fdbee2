#include "store/image/pull/fetcher.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/install.h"
#include "base/io.h"
#include "base/json.h"
#include "base/msg.h"
#include "base/progress.h"
#include "base/subprocess.h"
#include "base/text.h"
#include "base/userns.h"

#define PROGRAM "agentrun-fetch"
#define PIPE_SIZE (1 << 20)

/* libcurl reads the lower-case names. Docker takes the upper-case ones too. */
static void list_environment(struct strv *env)
{
	static const char *const names[][2] = {
		{ "https_proxy", "HTTPS_PROXY" },
		{ "http_proxy", "HTTP_PROXY" },
		{ "all_proxy", "ALL_PROXY" },
		{ "no_proxy", "NO_PROXY" },
		{ "LD_LIBRARY_PATH", "LD_LIBRARY_PATH" },
		{ "ASAN_OPTIONS", "ASAN_OPTIONS" },
	};

	strv_push(env, "TZ=UTC");
	for (size_t i = 0; i < ARRAY_LEN(names); i++) {
		const char *value = getenv(names[i][0]);

		if ((value && *value) || (value = getenv(names[i][1])))
			strv_setenv(env, names[i][0], value);
	}
}

static int write_settings(const struct source *source, uint64_t timeout_ms, struct error *err)
{
	AUTO_JSON json_t *settings = json_pack(
		"{ss ss sb sb sb sI}", "host", source->host, "repository", source->repository,
		"plain", source->plain, "insecure", source->insecure, "quiet", progress_is_muted(),
		"timeout", (json_int_t)(MIN(timeout_ms, INT32_MAX / 2) + 999) / 1000);
	AUTO_FREE char *text = NULL;
	int r = login_find(source, settings, err) ?: certificates_find(source, settings, err);

	if (r < 0)
		return r;
	text = json_dumps(settings, JSON_COMPACT);
	if (!text)
		out_of_memory();
	r = memory_file("settings", text, strlen(text));
	return r < 0 ? fail_errno(err, "cannot start " PROGRAM) : r;
}

/* Uid 0 of its own namespace keeps, through exec, the capabilities to lock itself down. */
static pid_t start_confined(int *fds, int n_fds, struct error *err)
{
	AUTO_CLOSE int program = install_open(INSTALL_LIBEXEC PROGRAM, O_PATH, err);
	AUTO_STRV struct strv env = { 0 };
	struct account account;
	const struct userns_request request = { .account = &account,
						.namespaces = CLONE_NEWNS | CLONE_NEWPID };
	pid_t pid = program < 0 ? program : account_get(&account, err);

	if (pid < 0)
		return pid;
	list_environment(&env);
	pid = userns_fork(&request, err);
	if (pid == 0) {
		if (setsid() >= 0 && arrange_fds(fds, n_fds, &program) == 0)
			execveat(program, "", (char *[]){ PROGRAM, NULL }, env.v, AT_EMPTY_PATH);
		say("cannot execute " PROGRAM ": %s", strerror(errno));
		_exit(125);
	}
	account_free(&account);
	return pid;
}

int fetcher_start(struct fetcher *fetcher, const struct source *source, uint64_t timeout_ms,
		  struct error *err)
{
	AUTO_CLOSE int settings = write_settings(source, timeout_ms, err);
	AUTO_CLOSE int filter =
		settings < 0 ? settings :
			       install_open(INSTALL_SHARE "seccomp/fetch.bpf", O_RDONLY, err);
	int fds[FETCH_FIRST_CHANNEL_FD + FETCH_CHANNELS] = { DEV_NULL, DEV_NULL, STDERR_FILENO,
							     filter, settings };
	int r = MIN(filter, 0);

	for (int i = 0; i < FETCH_CHANNELS; i++) {
		int pair[2] = { -1, -1 };

		if (r == 0 && msg_pair(pair) < 0)
			r = fail_errno(err, "cannot make a channel to " PROGRAM);
		fetcher->channels[i] = pair[0];
		fds[FETCH_FIRST_CHANNEL_FD + i] = pair[1];
	}
	fetcher->pid = r ?: start_confined(fds, (int)ARRAY_LEN(fds), err);
	for (int i = 0; i < FETCH_CHANNELS; i++)
		close_fd(&fds[FETCH_FIRST_CHANNEL_FD + i]);
	return MIN(fetcher->pid, 0);
}

void fetcher_cancel(const struct fetcher *fetcher)
{
	(void)kill(fetcher->pid, SIGKILL);
}

void fetcher_end(struct fetcher *fetcher)
{
	if (fetcher->pid > 0)
		subprocess_kill(fetcher->pid);
	for (int i = 0; fetcher->pid && i < FETCH_CHANNELS; i++)
		close_fd(&fetcher->channels[i]);
	fetcher->pid = 0;
}

static int ended(struct error *err)
{
	return fail(err, EPIPE, PROGRAM ", which talks to the registry, has ended");
}

int fetcher_get(int channel, const char *kind, const char *name, uint64_t max, struct error *err)
{
	struct fetch_request request = { .max = max };
	AUTO_CLOSE int ours = -1, theirs = -1;
	int ends[2];

	(void)snprintf(request.path, sizeof(request.path), "%s/%s", kind, name);
	if (pipe2(ends, O_CLOEXEC) < 0)
		return fail_errno(err, "cannot make a pipe");
	ours = ends[0];
	theirs = ends[1];
	(void)fcntl(ours, F_SETPIPE_SZ, PIPE_SIZE);
	if (msg_send(channel, FETCH_GET, &request, sizeof(request), &theirs, 1) < 0)
		return ended(err);
	return take_fd(&ours);
}

int fetcher_finish(int channel, struct error *err)
{
	AUTO_FREE struct msg *msg = xmalloc(sizeof(*msg));

	if (msg_recv(channel, msg) < 0)
		return ended(err);
	msg_close_fds(msg);
	return msg->type == FETCH_DONE ? 0 : fail(err, EREMOTE, "%s", (const char *)msg->data);
}
