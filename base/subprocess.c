#include "base/subprocess.h"

#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

static int move_above(int *fd, int floor)
{
	if (*fd == DEV_NULL)
		*fd = open("/dev/null", O_RDWR | O_CLOEXEC);
	if (*fd < floor)
		*fd = fcntl(*fd, F_DUPFD_CLOEXEC, floor);
	return *fd < 0 ? -errno : 0;
}

/* All sources are first moved past the targets, so that no dup2() overwrites a later source. */
static int place_fds(int *fds, int count)
{
	for (int i = 0; i < count; i++)
		if (fds[i] != DEV_NULL && move_above(&fds[i], count) < 0)
			return -errno;
	for (int i = 0; i < count; i++)
		if (move_above(&fds[i], count) < 0 || dup2(fds[i], i) < 0)
			return -errno;
	return 0;
}

int arrange_fds(int *fds, int count, int *keep)
{
	if ((keep && move_above(keep, count) < 0) || place_fds(fds, count) < 0)
		return -errno;
	/* gVisor refuses a last descriptor of ~0U. */
	return close_range((unsigned)count, INT_MAX, CLOSE_RANGE_CLOEXEC) < 0 ? -errno : 0;
}

/* Takes a copy, because after vfork() the original is the parent's. Sets errno on failure. */
static bool set_up_child(struct subprocess how, pid_t parent)
{
	errno = ESRCH;
	if (how.death_signal &&
	    (prctl(PR_SET_PDEATHSIG, how.death_signal) < 0 || getppid() != parent))
		return false;
	if ((how.new_session && setsid() < 0) || (how.dir && chdir(how.dir) < 0) ||
	    place_fds(how.fds, how.n_fds) < 0)
		return false;
	if (how.n_fds && !how.keep_fds)
		closefrom(how.n_fds);
	return true;
}

/* The child shares the parent's memory until exec, so none of the parent's handlers may run. */
static void reset_signals(bool keep_ignored)
{
	struct sigaction old;
	sigset_t none;

	for (int number = 1; number < NSIG; number++)
		if (sigaction(number, NULL, &old) == 0 && old.sa_handler != SIG_DFL &&
		    !(keep_ignored && old.sa_handler == SIG_IGN))
			signal(number, SIG_DFL);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
}

/* We do not use posix_spawn(), because it cannot set a death signal. */
static pid_t vfork_and_exec(const struct subprocess *how, const char *program, volatile int *error)
{
	const pid_t parent = getpid();
	/* NOLINTBEGIN(clang-analyzer-*.vfork, clang-analyzer-unix.Vfork) */
	const pid_t pid = vfork();

	if (pid < 0)
		*error = errno;
	if (pid != 0)
		return pid;
	if (set_up_child(*how, parent)) {
		reset_signals(how->keep_ignored);
		(strchr(program, '/') ? execve : execvpe)(program, how->argv, how->env ?: environ);
	}
	*error = errno;
	_exit(127);
	/* NOLINTEND(clang-analyzer-*.vfork, clang-analyzer-unix.Vfork) */
}

pid_t subprocess_start(const struct subprocess *how, struct error *err)
{
	const char *program = how->program ?: how->argv[0];
	volatile int error = 0;
	sigset_t all, old;
	int cancel;
	pid_t pid;

	sigfillset(&all);
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel);
	pthread_sigmask(SIG_SETMASK, &all, &old);
	pid = vfork_and_exec(how, program, &error);
	if (pid > 0 && error)
		subprocess_wait(pid);
	pthread_sigmask(SIG_SETMASK, &old, NULL);
	pthread_setcancelstate(cancel, NULL);
	if (error)
		return fail(err, error, "cannot execute %s: %s", program,
			    subprocess_strerror(error));
	return pid;
}

pid_t subprocess_fork(const struct subprocess *how, struct error *err)
{
	const pid_t parent = getpid(), pid = fork();

	if (pid == 0 && !set_up_child(*how, parent))
		_exit(125);
	if (pid < 0)
		return fail(err, errno, "cannot start a process: %s", subprocess_strerror(errno));
	return pid;
}

/* Container runtimes refuse clone3(), since they cannot filter its flags. */
pid_t subprocess_clone(unsigned long flags)
{
	const pid_t pid = (pid_t)syscall(SYS_clone, flags, 0, 0, 0, 0);

	return pid < 0 ? -errno : pid;
}

const char *subprocess_strerror(int code)
{
	if (code != EAGAIN)
		return strerror(code);
	return "there are too many processes; raise ulimit -u, kernel.pid_max or the cgroup's pids.max";
}

int subprocess_wait(pid_t pid)
{
	int status;

	return TEMP_FAILURE_RETRY(waitpid(pid, &status, __WALL)) < 0 ? -errno : status;
}

int subprocess_kill(pid_t pid)
{
	kill(pid, SIGKILL);
	return subprocess_wait(pid);
}
