#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/install.h"
#include "base/io.h"
#include "base/json.h"
#include "base/subprocess.h"
#include "cli/replay/handover.h"

static json_t *exact_texts(char *const *texts)
{
	json_t *array = json_array();

	for (; texts && *texts; texts++)
		json_array_append_new(array, json_from_exact(*texts));
	return array;
}

static json_t *inheritable(int fd)
{
	(void)fcntl(fd, F_SETFD, 0);
	return json_integer(fd);
}

static char *format_request(const struct handover *h, bool same_streams, int reply)
{
	static const char *const used[] = { "user", "home", "uid", "gid", "env", "joined" };
	const struct original *o = h->original;
	AUTO_FREE char *policy = policy_format(h->policy);
	json_t *recipe = json_object(), *files = h->live ? NULL : json_array();
	AUTO_JSON json_t *request = json_pack(
		"{so so so so ss* ss* so* so sb sb sb}", "policy", json_from_exact(policy),
		"sources", exact_texts(h->policy->sources.v), "command", exact_texts(h->command),
		"recipe", recipe, "from", json_get_text(o->recipe, "from", NULL), "of",
		o->from_bundle ? NULL : o->run.id, "files", files, "reply", inheritable(reply),
		"record", h->live && same_streams, "quiet", h->quiet, "same_streams", same_streams);
	char *text;

	if (!request)
		out_of_memory();
	for (size_t i = 0; i < ARRAY_LEN(used); i++)
		json_object_set(recipe, used[i], json_object_get(o->recipe, used[i]));
	for (size_t i = 0; files && i < RECORDING_FILES; i++)
		json_array_append_new(files, inheritable(o->files[i]));
	text = json_dumps(request, JSON_COMPACT);
	if (!text)
		out_of_memory();
	return text;
}

/* The terminal signals the whole process group, so the child has had these already. */
static bool is_from_terminal(const siginfo_t *info)
{
	return info->si_code == SI_KERNEL && info->si_signo != SIGHUP && info->si_signo != SIGALRM;
}

/* The caller's shell watches this process, so it has to stop when the child does. */
static void suspend(void)
{
	sigset_t stop;

	sigemptyset(&stop);
	sigaddset(&stop, SIGTSTP);
	(void)raise(SIGTSTP);
	sigprocmask(SIG_UNBLOCK, &stop, NULL);
	sigprocmask(SIG_BLOCK, &stop, NULL);
}

static int wait_and_forward(pid_t child, const sigset_t *signals)
{
	for (siginfo_t info;;) {
		int status;

		if (sigwaitinfo(signals, &info) < 0)
			continue;
		if (info.si_signo != SIGCHLD) {
			if (!is_from_terminal(&info) && info.si_pid != child)
				(void)kill(child, info.si_signo);
		} else if (waitpid(child, &status, WNOHANG | WUNTRACED) == child) {
			if (!WIFSTOPPED(status))
				return WIFEXITED(status) ? WEXITSTATUS(status) :
							   128 + WTERMSIG(status);
			if (WSTOPSIG(status) == SIGTSTP)
				suspend();
		}
	}
}

/* A thread that takes the new run's id, and then drives that run. */
struct follower {
	const struct driver_settings *driver;
	int reply[2];
	char *id;
	pid_t child;
	int status;
	struct error err;
};

static void *follow(void *arg)
{
	struct follower *f = arg;
	sigset_t all;

	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, NULL);
	if (read(f->reply[0], f->id, RUN_ID_LEN) != RUN_ID_LEN || !f->driver)
		return NULL;
	f->status = driver_run(f->driver, f->id, &f->err);
	return NULL;
}

static int follow_and_wait(struct follower *f, const sigset_t *signals, struct error *err)
{
	pthread_t thread;
	int r = pthread_create(&thread, NULL, follow, f);

	if (r != 0) {
		subprocess_kill(f->child);
		return fail(err, r, "cannot follow the replay: %s", strerror(r));
	}
	r = wait_and_forward(f->child, signals);
	pthread_join(thread, NULL);
	if (f->status < 0)
		*err = f->err;
	return f->status < 0 || (f->driver && f->driver->shell && f->id[0]) ? f->status : r;
}

/* A signal that is sent to us reaches the agent, as it would under agentrun run. */
static int run_child(const struct subprocess *how, struct follower *f, struct error *err)
{
	static const int watched[] = { SIGCHLD, SIGHUP,	 SIGINT,   SIGQUIT, SIGTERM, SIGUSR1,
				       SIGUSR2, SIGALRM, SIGWINCH, SIGTSTP, SIGCONT };
	sigset_t signals, before;
	int r;

	sigemptyset(&signals);
	for (size_t i = 0; i < ARRAY_LEN(watched); i++)
		sigaddset(&signals, watched[i]);
	(void)signal(SIGCHLD, SIG_DFL);
	sigprocmask(SIG_BLOCK, &signals, &before);
	f->child = subprocess_start(how, err);
	close_fd(&f->reply[1]);
	r = f->child < 0 ? f->child : follow_and_wait(f, &signals, err);
	while (sigtimedwait(&signals, NULL, &(struct timespec){ 0 }) > 0)
		continue;
	sigprocmask(SIG_SETMASK, &before, NULL);
	return r;
}

static int send_request(const struct handover *h, struct follower *f, struct error *err)
{
	const bool same_streams = original_is_recorded(h->original) && !h->interactive;
	const int input = same_streams ? h->original->files[RECORDING_STDIN] : STDIN_FILENO;
	AUTO_FREE char *text = format_request(h, same_streams, f->reply[1]), *program = NULL;
	AUTO_CLOSE int request = memory_file("request", text, strlen(text));
	AUTO_FREE char *number = xasprintf("%d", request);
	int r;

	if (request < 0 || fcntl(request, F_SETFD, 0) < 0)
		return fail_errno(err, "cannot prepare the replay");
	r = install_path("bin/agentrun", &program, err);
	if (r < 0)
		return r;
	return run_child(
		&(struct subprocess){ .argv = (char *[]){ program, HANDOVER_OPTION, number, NULL },
				      SUBPROCESS_FDS(input, h->output, STDERR_FILENO),
				      .death_signal = SIGKILL,
				      .keep_fds = true,
				      .keep_ignored = true },
		f, err);
}

int handover_send(const struct handover *h, char id[static RUN_ID_LEN + 1], struct error *err)
{
	struct follower f = { .driver = h->driver, .id = id };
	int r;

	memset(id, 0, RUN_ID_LEN + 1);
	if (pipe2(f.reply, O_CLOEXEC) < 0)
		return fail_errno(err, "cannot make a pipe");
	r = send_request(h, &f, err);
	close_fd(&f.reply[0]);
	close_fd(&f.reply[1]);
	for (size_t i = 0; i < RECORDING_FILES; i++)
		(void)fcntl(h->original->files[i], F_SETFD, FD_CLOEXEC);
	return r;
}
