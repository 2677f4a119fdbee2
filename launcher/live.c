/* Under files.live, runs agentrun-live beside the sandbox. The agent never runs without it. */
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/install.h"
#include "base/json.h"
#include "base/msg.h"
#include "base/path.h"
#include "base/subprocess.h"
#include "base/text.h"
#include "launcher/core/supervisor.h"
#include "launcher/helper/helper.h"
#include "launcher/streams/console.h"
#include "launcher/streams/notices.h"
#include "overlay/live/aside.h"
#include "overlay/live/protocol.h"

#define SAID_MAX 20

static struct {
	pid_t pid;
	int channel;
	struct event *readable;
	bool ready;
	unsigned int said;
} guard;

/* It reads git's settings as the user's git would. */
static char *const *environment(const struct launch_plan *plan, struct strv *env)
{
	static const char *const passed[] = { "HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL",
					      "GIT_CONFIG_SYSTEM" };

	strv_setenv(env, "AGENTRUN_HOME", plan->state.path);
	for (size_t i = 0; i < ARRAY_LEN(passed); i++)
		if (getenv(passed[i]))
			strv_setenv(env, passed[i], getenv(passed[i]));
	return helper_environment(env);
}

static void give_up(struct supervisor *s, const char *why)
{
	struct error err;

	(void)fail(&err, 0, "files.live: %s", why);
	supervisor_fail(s, err.text);
}

/* It may be the user's own file, which must not just vanish. The summary names the last ones. */
static void tell_set_aside(struct supervisor *s, const char *path)
{
	const struct launch_plan *plan = supervisor_plan(s);
	const char *part = text_ends_with(path, ".git/config") ? "a setting of " : "";
	AUTO_FREE char *quoted = text_shell_quote(path);

	if (!guard.readable ||
	    (!console_is_attached() && (plan->options->quiet || guard.said++ >= SAID_MAX)))
		return;
	if (console_is_attached() && plan->policy->network.ask)
		notice_tell("set aside %s%.200s. If it is yours, press " CONSOLE_KEY_NAME, part,
			    quoted);
	else
		notice_tell("set aside %s%.200s. If it is yours: agentrun apply %s --trust %s",
			    part, quoted, plan->run.id, quoted);
}

/* False once the guard has ended. */
static bool receive(struct supervisor *s)
{
	static struct msg msg;
	char *text = (char *)msg.data;

	if (msg_recv(guard.channel, &msg) < 0)
		return false;
	if (msg.type == LIVE_FAILED) {
		give_up(s, text);
	} else if (msg.type == LIVE_READY && !guard.ready) {
		guard.ready = true;
		supervisor_arrived(s, AWAIT_START);
	} else if (msg.type == LIVE_NOTE) {
		const char *action = strsep(&text, " ");

		(void)supervisor_record(s, json_pack("{ss ss so}", "event", "guard", "action",
						     action, "path", json_from_text(text ?: "")));
		if (text && strcmp(action, note_forms[NOTE_SET_ASIDE].action) == 0)
			tell_set_aside(s, text);
	}
	return true;
}

static void reap(struct supervisor *s)
{
	const int status = subprocess_wait(guard.pid);

	guard.pid = 0;
	if (status != 0)
		give_up(s,
			"the guard of the workspace died, so read agentrun diff before you use it");
}

static void on_readable(int fd, short what, void *s)
{
	if (receive(s))
		return;
	supervisor_unwatch(&guard.readable);
	reap(s);
}

static int start_guard(struct supervisor *s, struct error *err)
{
	const struct launch_plan *plan = supervisor_plan(s);
	const int errors =
		plan->options->quiet || plan->options->detached ? DEV_NULL : STDERR_FILENO;
	AUTO_CLOSE int init = (int)syscall(SYS_pidfd_open, supervisor_runtime(s)->sandbox->pid, 0);
	AUTO_STRV struct strv env = { 0 };
	AUTO_FREE char *path = NULL;
	int pair[2], r = install_path(INSTALL_LIBEXEC "agentrun-live", &path, err);

	if (r < 0)
		return r;
	if (init < 0 || msg_pair(pair) < 0)
		return fail_errno(err, "cannot make a channel to %s", path);
	AUTO_CLOSE int ours = pair[0], theirs = pair[1];
	const pid_t pid = subprocess_start(
		&(struct subprocess){ .argv = (char *[]){ path, (char *)plan->run.id, NULL },
				      .env = environment(plan, &env),
				      .new_session = true,
				      SUBPROCESS_FDS(DEV_NULL, DEV_NULL, errors, theirs, init) },
		err);

	if (pid < 0)
		return pid;
	guard.pid = pid;
	guard.channel = take_fd(&ours);
	guard.readable = supervisor_watch(s, guard.channel, EV_READ | EV_PERSIST, on_readable, s);
	return 0;
}

static void warn_of_library_path(const char *workspace)
{
	AUTO_FREE char *list = xstrdup(getenv("LD_LIBRARY_PATH") ?: "");

	for (char *rest = *list ? list : NULL, *entry; (entry = strsep(&rest, ":;"));) {
		if (*entry == '/' && !path_below(entry, workspace))
			continue;
		say("warning: LD_LIBRARY_PATH has %s%.200s, so your own programs may load a library "
		    "that the agent writes; remove that entry",
		    *entry ? "" : "an empty entry, which means the working directory", entry);
		return;
	}
}

static void notice(struct supervisor *s, enum notice what)
{
	const struct launch_plan *plan = supervisor_plan(s);
	struct error err;

	if (what != NOTICE_BUILT || !plan->policy->files.live || plan->options->attestation)
		return;
	supervisor_await(s, AWAIT_START);
	if (!plan->options->quiet)
		warn_of_library_path(plan->policy->files.workspace.source);
	if (start_guard(s, &err) < 0)
		give_up(s, err.text);
}

/* The guard has the sandbox's last files to judge, and the inventory of the end to take. */
static void stop(struct supervisor *s)
{
	supervisor_unwatch(&guard.readable);
	if (guard.pid > 0 && !guard.ready) {
		(void)subprocess_kill(guard.pid);
	} else if (guard.pid > 0) {
		while (receive(s))
			continue;
		reap(s);
	}
	if (guard.channel > 0)
		close(guard.channel);
	memset(&guard, 0, sizeof(guard));
}

const struct supervisor_part live_part = { .notice = notice, .stop = stop };
