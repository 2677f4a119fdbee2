/*
 * The caller's terminal is raw, and the sandbox's pty does all that a terminal does: echo, line
 * editing, and turning Ctrl-C and Ctrl-Z into signals for the agent's foreground process group.
 */
#include "launcher/streams/terminal.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <termios.h>

#include "base/clock.h"

/* An editor may tidy up for a moment between reading Ctrl-Z and stopping itself. */
enum { SUSPEND_KEY_VALID_MS = 5000 };

static struct {
	pthread_mutex_t lock;
	int master;
	pid_t owner; /* a forked child must leave the modes alone */
	struct termios saved;
	atomic_bool raw;
	bool suspending;
	uint64_t suspend_key_until;
} terminal = { .lock = PTHREAD_MUTEX_INITIALIZER, .master = -1 };

bool terminal_is(int fd)
{
	unsigned ours, theirs;

	/* Unlike st_rdev, this sees through /dev/tty. */
	return ioctl(STDIN_FILENO, TIOCGDEV, &ours) == 0 && ioctl(fd, TIOCGDEV, &theirs) == 0 &&
	       ours == theirs;
}

bool terminal_in_foreground(void)
{
	pid_t foreground = tcgetpgrp(STDIN_FILENO);

	return foreground < 0 || foreground == getpgrp();
}

/* Async-signal-safe. In the background, the modes are the shell's to set. */
static void restore_modes(void)
{
	if (getpid() == terminal.owner && atomic_exchange(&terminal.raw, false) &&
	    terminal_in_foreground())
		(void)tcsetattr(STDIN_FILENO, TCSANOW, &terminal.saved);
}

static void restore_and_die(int number)
{
	restore_modes();
	(void)raise(number);
}

static bool is_fatal(int number)
{
	static const int harmless[] = { SIGCHLD, SIGCONT, SIGURG, SIGWINCH,
					SIGTSTP, SIGTTIN, SIGTTOU };

	for (size_t i = 0; i < ARRAY_LEN(harmless); i++)
		if (number == harmless[i])
			return false;
	return true;
}

static void restore_on_every_exit(void)
{
	const struct sigaction handler = { .sa_handler = restore_and_die,
					   .sa_flags = (int)SA_RESETHAND };

	if (terminal.owner)
		return;
	terminal.owner = getpid();
	(void)atexit(restore_modes);
	for (int number = 1; number < NSIG; number++) {
		struct sigaction old;

		if (is_fatal(number) && sigaction(number, NULL, &old) == 0 &&
		    old.sa_handler == SIG_DFL)
			(void)sigaction(number, &handler, NULL);
	}
}

static void copy_size(void)
{
	struct winsize size;

	if (terminal.master >= 0 && ioctl(STDIN_FILENO, TIOCGWINSZ, &size) == 0)
		(void)ioctl(terminal.master, TIOCSWINSZ, &size);
}

/* TCSANOW: waiting for output to drain could take for ever, and a flush would lose type-ahead. */
static int enter_raw_mode(void)
{
	struct termios raw = terminal.saved;

	cfmakeraw(&raw);
	copy_size();
	terminal.raw = true;
	return tcsetattr(STDIN_FILENO, TCSANOW, &raw);
}

/* A new terminal is raw only if it carries the bytes of another, under gVisor, and must stay so. */
static int copy_modes(int master)
{
	struct termios modes;

	if (tcgetattr(master, &modes) < 0)
		return -1;
	return modes.c_lflag & ICANON ? tcsetattr(master, TCSANOW, &terminal.saved) : 0;
}

int terminal_attach(int master, struct error *err)
{
	int r = 0;

	pthread_mutex_lock(&terminal.lock);
	terminal.master = master;
	restore_on_every_exit();
	if (tcgetattr(STDIN_FILENO, &terminal.saved) < 0 || copy_modes(master) < 0)
		r = fail_errno(err, "cannot copy the terminal's modes");
	else if (terminal_in_foreground() && enter_raw_mode() < 0)
		r = fail_errno(err, "cannot put the terminal in raw mode");
	pthread_mutex_unlock(&terminal.lock);
	return r;
}

void terminal_detach(void)
{
	pthread_mutex_lock(&terminal.lock);
	restore_modes();
	close_fd(&terminal.master);
	pthread_mutex_unlock(&terminal.lock);
}

bool terminal_claim(void)
{
	bool ours;

	pthread_mutex_lock(&terminal.lock);
	ours = !terminal.suspending && terminal_in_foreground();
	if (ours && terminal.master >= 0 && !terminal.raw)
		(void)enter_raw_mode();
	pthread_mutex_unlock(&terminal.lock);
	return ours;
}

void terminal_continued(void)
{
	pthread_mutex_lock(&terminal.lock);
	terminal.suspending = false;
	terminal.raw = false;
	pthread_mutex_unlock(&terminal.lock);
	(void)terminal_claim();
}

void terminal_resize(void)
{
	pthread_mutex_lock(&terminal.lock);
	copy_size();
	pthread_mutex_unlock(&terminal.lock);
}

struct winsize terminal_size(void)
{
	struct winsize size = { 0 };

	(void)ioctl(STDIN_FILENO, TIOCGWINSZ, &size);
	return size.ws_row && size.ws_col ? size : (struct winsize){ .ws_row = 24, .ws_col = 80 };
}

void terminal_narrow(void)
{
	struct winsize size = terminal_size();

	size.ws_col--;
	pthread_mutex_lock(&terminal.lock);
	(void)ioctl(terminal.master, TIOCSWINSZ, &size);
	pthread_mutex_unlock(&terminal.lock);
}

bool terminal_agent_reads_lines(void)
{
	struct termios modes;
	bool lines;

	pthread_mutex_lock(&terminal.lock);
	lines = tcgetattr(terminal.master, &modes) < 0 || modes.c_lflag & ICANON;
	pthread_mutex_unlock(&terminal.lock);
	return lines;
}

/* The caller's character, not the pty's: the agent could set that one to Enter. */
static bool holds_suspend_key(const char *bytes, size_t size)
{
	/* Ctrl-Z under the kitty keyboard protocol, and under xterm's modifyOtherKeys. */
	static const char *const encoded[] = { "\033[122;5u", "\033[27;5;122~" };
	cc_t key = terminal.saved.c_cc[VSUSP];

	if (key == _POSIX_VDISABLE)
		return false;
	for (size_t i = 0; i < ARRAY_LEN(encoded); i++)
		if (memmem(bytes, size, encoded[i], strlen(encoded[i])))
			return true;
	return memchr(bytes, key, size);
}

void terminal_watch_input(const char *bytes, size_t size)
{
	if (!holds_suspend_key(bytes, size))
		return;
	pthread_mutex_lock(&terminal.lock);
	terminal.suspend_key_until = clock_now_ms() + SUSPEND_KEY_VALID_MS;
	pthread_mutex_unlock(&terminal.lock);
}

bool terminal_take_suspend_key(void)
{
	bool typed;

	pthread_mutex_lock(&terminal.lock);
	typed = clock_now_ms() < terminal.suspend_key_until;
	terminal.suspend_key_until = 0;
	pthread_mutex_unlock(&terminal.lock);
	return typed;
}

/*
 * After Ctrl-Z, a shell takes the terminal back only when the script that started us stops too.
 * SIGTSTP, because the kernel drops it when there is no shell to continue us.
 */
static void stop_self(bool whole_group)
{
	struct sigaction stop = { .sa_handler = SIG_DFL }, old_action;
	sigset_t only, old_mask;

	sigemptyset(&only);
	sigaddset(&only, SIGTSTP);
	sigaction(SIGTSTP, &stop, &old_action);
	pthread_sigmask(SIG_UNBLOCK, &only, &old_mask);
	(void)kill(whole_group ? 0 : getpid(), SIGTSTP);
	pthread_sigmask(SIG_SETMASK, &old_mask, NULL);
	sigaction(SIGTSTP, &old_action, NULL);
}

void terminal_suspend(bool whole_group)
{
	pthread_mutex_lock(&terminal.lock);
	terminal.suspending = true;
	restore_modes();
	pthread_mutex_unlock(&terminal.lock);
	stop_self(whole_group);
	terminal_continued();
}
