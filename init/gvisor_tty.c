/* What the terminals of gVisor's release 20240729 lack, made up for by the guest init. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "base/io.h"
#include "init/gvisor.h"

#define DEVICE "/dev/tty"
#define DEVICE_ASIDE "/dev/.tty"
#define READ_BUFFER_MAX 4095
#define BACKLOG_PAUSE_US 10000

static const struct {
	int index, signal;
} signal_keys[GUEST_SIGNAL_KEYS] = { { VINTR, SIGINT }, { VQUIT, SIGQUIT }, { VSUSP, SIGTSTP } };

static void stop_before(cc_t byte, const char *bytes, size_t *len)
{
	const char *found = memchr(bytes, byte, *len);

	if (found)
		*len = (size_t)(found - bytes);
}

/* What does not fit into the read buffer is judged later, by the modes of that time. */
static bool has_backlog(int slave)
{
	int len;

	return ioctl(slave, FIONREAD, &len) == 0 && len >= READ_BUFFER_MAX;
}

/*
 * gVisor sends a key's signal even without ISIG, and takes a disabled key to be NUL. So a key that
 * must be passed as it is gets a stand-in, which no UTF-8 has. It gets its value back only before
 * later input, as a program that has just read a key is likely to be setting the modes itself.
 */
static bool choose_keys(struct termios *modes, struct guest_keys *keys, const char *bytes,
			size_t *len)
{
	const cc_t stand_in = (cc_t)bytes[0] == 0xff ? 0xfe : 0xff;
	bool changed = false;

	stop_before(stand_in, bytes, len);
	for (size_t i = 0; i < GUEST_SIGNAL_KEYS; i++) {
		cc_t *key = &modes->c_cc[signal_keys[i].index], wanted = *key;

		if (*key < 0xfe)
			keys->real[i] = *key;
		if (modes->c_lflag & ISIG && keys->real[i] != _POSIX_VDISABLE)
			wanted = keys->real[i];
		else if (memchr(bytes, *key, *len))
			wanted = stand_in;
		changed |= wanted != *key;
		*key = wanted;
	}
	return changed;
}

/* gVisor would also leave the key in the input. It tells us the group only of the agent's terminal.
 */
static bool signal_for_key(int slave, const struct guest_keys *keys, const char *bytes, size_t *len)
{
	const pid_t group = tcgetpgrp(slave);

	for (size_t i = 0; group > 1 && i < GUEST_SIGNAL_KEYS; i++) {
		if (keys->real[i] == _POSIX_VDISABLE)
			continue;
		if (keys->real[i] == (cc_t)bytes[0]) {
			(void)kill(-group, signal_keys[i].signal);
			return true;
		}
		stop_before(keys->real[i], bytes, len);
	}
	return false;
}

ssize_t guest_tty_type(int master, int slave, struct guest_keys *keys, const char *bytes,
		       size_t len)
{
	struct termios modes;

	if (tcgetattr(master, &modes) < 0)
		return -1;
	if (choose_keys(&modes, keys, bytes, &len)) {
		if (has_backlog(slave))
			return usleep(BACKLOG_PAUSE_US);
		if (ioctl(master, TCSETS, &modes) < 0)
			return -1;
	}
	if (modes.c_lflag & ISIG && signal_for_key(slave, keys, bytes, &len))
		return 1;
	return write(master, bytes, len);
}

/* Where the device works, it tells a process that has no terminal ENXIO. */
static bool device_is_broken(void)
{
	AUTO_CLOSE int fd = open(DEVICE, O_RDONLY | O_NOCTTY | O_CLOEXEC);

	return fd < 0 && errno == EIO;
}

void guest_tty_link(int master)
{
	char target[32];
	unsigned number;

	(void)rename(DEVICE_ASIDE, DEVICE);
	if (master < 0 || !device_is_broken() || ioctl(master, TIOCGPTN, &number) < 0 ||
	    rename(DEVICE, DEVICE_ASIDE) < 0)
		return;
	(void)snprintf(target, sizeof(target), "pts/%u", number);
	(void)!symlink(target, DEVICE);
}
