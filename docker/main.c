/* agentrun-docker: the Docker Engine API. `agentrun docker` executes it: see protocol/docker.h. */
#include <fcntl.h>
#include <limits.h>
#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <sodium.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/install.h"
#include "base/io.h"
#include "base/path.h"
#include "base/subprocess.h"
#include "base/text.h"
#include "docker/account.h"
#include "docker/binds.h"
#include "docker/listener.h"
#include "docker/resource.h"
#include "protocol/docker.h"
#include "protocol/run.h"

static int take_build_policy(const json_t *given, struct error *err)
{
	AUTO_FREE char *text = given ? json_to_exact(given) : NULL;

	engine.has_build_policy = given;
	engine.build_policy = engine.policy;
	engine.build_policy_file =
		text ? path_join(engine.folder, "build.ini") : engine.policy_file;
	if (!text)
		return 0;
	if (write_new(AT_FDCWD, engine.build_policy_file, 0400, text, strlen(text)) < 0)
		return fail_errno(err, "cannot write %s", engine.build_policy_file);
	return policy_from_text(text, strlen(text), &engine.build_policy, err) ?:
		       bind_check_policy(engine.build_policy, err);
}

/* A container's commands are jobs, whose output the supervisor does not see. */
static int check_limits(const struct policy_limits *limits, struct error *err)
{
	const char *key = limits->idle_ms != LIMIT_NONE ? "idle" : "output";

	if (limits->idle_ms == LIMIT_NONE && limits->output == LIMIT_NONE)
		return 0;
	return fail(err, EINVAL,
		    "limits.%s cannot hold for a container's commands; add --set limits.%s=none, "
		    "and use limits.wall",
		    key, key);
}

static int take_settings(const json_t *settings, struct error *err)
{
	AUTO_FREE char *policy = json_to_exact(json_object_get(settings, "policy"));
	const json_t *socket = json_object_get(settings, "socket");
	const char *group = json_get_text(settings, "group", NULL);
	char id[ID_LEN + 1];
	int r;

	engine_new_id(id);
	engine.group = group ? xstrdup(group) : xasprintf("docker-%.8s", id);
	engine.quiet = json_is_true(json_object_get(settings, "quiet"));
	engine.has_policy = json_is_true(json_object_get(settings, "has_policy"));
	json_to_strv(json_object_get(settings, "sources"), &engine.policy_sources);
	json_to_strv(json_object_get(settings, "flags"), &engine.run_flags);
	r = policy_from_text(policy, strlen(policy), &engine.policy, err);
	r = r ?: check_limits(&engine.policy->limits, err) ?: bind_check_policy(engine.policy, err);
	r = r ?: install_path("bin/agentrun", &engine.program, err);
	r = r ?: state_open(&engine.state, true, err);
	r = r ?: account_open(json_object_get(settings, "result"), err);
	r = r ?: folder_make(err);
	if (r < 0)
		return r;
	engine.socket = socket ? json_to_exact(socket) : path_join(engine.folder, "docker.sock");
	engine.policy_file = path_join(engine.folder, "policy.ini");
	if (write_new(AT_FDCWD, engine.policy_file, 0400, policy, strlen(policy)) < 0)
		return fail_errno(err, "cannot write %s", engine.policy_file);
	return take_build_policy(json_object_get(settings, "build_policy"), err);
}

/* These would lead a client to another engine, or have it expect TLS. */
static pid_t start_command(char **command, struct error *err)
{
	static const char *const misleading[] = { "DOCKER_CONTEXT=", "DOCKER_TLS_VERIFY=",
						  "DOCKER_TLS=", "DOCKER_CERT_PATH=" };
	AUTO_FREE char *host = xasprintf("unix://%s", engine.socket);
	AUTO_STRV struct strv env = { 0 };

	for (char **entry = environ; *entry; entry++) {
		bool keep = true;

		for (size_t i = 0; i < ARRAY_LEN(misleading); i++)
			keep &= !text_after(*entry, misleading[i]);
		if (keep)
			strv_push(&env, *entry);
	}
	strv_setenv(&env, "DOCKER_HOST", host);
	/* BuildKit would need a privileged container. */
	strv_setenv(&env, "DOCKER_BUILDKIT", "0");
	strv_setenv(&env, "COMPOSE_BAKE", "false");
	return subprocess_start(&(struct subprocess){ .argv = command,
						      .env = env.v,
						      .death_signal = SIGTERM,
						      .keep_fds = true,
						      .keep_ignored = true },
				err);
}

static int catch_signals(void)
{
	static const int ending[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM };
	sigset_t caught;

	signal(SIGCHLD, SIG_DFL);
	sigemptyset(&caught);
	sigaddset(&caught, SIGCHLD);
	for (size_t i = 0; i < ARRAY_LEN(ending); i++) {
		struct sigaction now;

		if (sigaction(ending[i], NULL, &now) == 0 && now.sa_handler != SIG_IGN)
			sigaddset(&caught, ending[i]);
	}
	sigprocmask(SIG_BLOCK, &caught, NULL);
	return signalfd(-1, &caught, SFD_CLOEXEC);
}

/* Returns the exit status once it is time to end, and until then -1. */
static int on_signal(int signals, pid_t command)
{
	struct signalfd_siginfo info;
	int status;

	if (read(signals, &info, sizeof(info)) != sizeof(info))
		return -1;
	if (!command)
		return info.ssi_signo == SIGCHLD ? -1 : 0;
	/* What a terminal sends has reached the command already. It may need us to clean up. */
	if (info.ssi_signo != SIGCHLD && info.ssi_code != SI_KERNEL)
		kill(command, (int)info.ssi_signo);
	if (waitpid(command, &status, WNOHANG) != command)
		return -1;
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

static int serve(int listener, int signals, pid_t command)
{
	struct pollfd fds[] = { { listener, POLLIN, 0 }, { signals, POLLIN, 0 } };
	struct rlimit files;
	int status = -1;

	signal(SIGPIPE, SIG_IGN);
	if (getrlimit(RLIMIT_NOFILE, &files) == 0)
		(void)setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
	while (status < 0) {
		if (UNLOCKED(poll(fds, ARRAY_LEN(fds), -1)) < 0)
			continue;
		if (fds[0].revents)
			listener_accept(listener);
		if (fds[1].revents)
			status = on_signal(signals, command);
	}
	return status;
}

static int run(const json_t *settings, char **command)
{
	AUTO_CLOSE int signals = catch_signals(), listener = -1;
	struct error err;
	pid_t pid = 0;
	int status;

	if (signals < 0)
		(void)fail_errno(&err, "cannot watch for signals");
	if (signals < 0 || take_settings(settings, &err) < 0 ||
	    (listener = listener_open(&err)) < 0) {
		say("%s", err.text);
		return STATUS_FAILED;
	}
	if (*command && (pid = start_command(command, &err)) < 0) {
		say("%s", err.text);
		listener_close(&listener);
		return pid == -ENOENT ? 127 : 126;
	}
	if (!*command && !engine.quiet)
		say("serving DOCKER_HOST=unix://%s", engine.socket);
	status = serve(listener, signals, pid);
	engine.ending = true;
	listener_close(&listener);
	container_remove_all();
	FOR_RESOURCES_WITH(finish, each)
		(*each)->finish();
	if (account_conclude(status, &err) < 0) {
		say("%s", err.text);
		return status ?: STATUS_FAILED;
	}
	return status;
}

int main(int argc, char **argv)
{
	AUTO_JSON json_t *settings = NULL;
	uint64_t fd;
	int status;

	if (argc < 2 || !text_to_u64(argv[1], INT_MAX, &fd) ||
	    !(settings = json_loadfd((int)fd, 0, NULL)) || sodium_init() < 0) {
		say("only `agentrun docker` runs this program");
		return STATUS_FAILED;
	}
	close((int)fd);
	mallopt(M_ARENA_MAX, 1); /* threads take turns anyway */
	engine_lock();
	status = run(settings, argv + 2);
	folder_remove();
	_exit(status); /* other threads are still there */
}
