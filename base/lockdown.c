/*
 * The router, and the client of image registries, parse hostile bytes while they hold the host's
 * network. These stages leave a subverted one nothing else: no file, no other process, no local
 * socket.
 */
#include "base/lockdown.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <string.h>
#include <sys/capability.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/buf.h"
#include "base/io.h"

/* Any folder would do, in this private mount namespace. A launch needs this one anyway. */
#define STAGING "/proc"
#define ROOT_FLAGS (MS_NOSUID | MS_NODEV | MS_NOEXEC)

#ifdef __SANITIZE_ADDRESS__
/* LeakSanitizer reads /proc and traces the process as it exits. Neither is left by then. */
int __lsan_is_turned_off(void);
int __lsan_is_turned_off(void)
{
	return 1;
}
#endif

static int read_filter(int filter_fd, struct buf *filter, struct error *err)
{
	AUTO_CLOSE int fd = filter_fd;

	if (read_all(fd, BPF_MAXINSNS * sizeof(struct sock_filter), filter) < 0)
		return fail_errno(err, "cannot read the seccomp filter");
	if (filter->len == 0 || filter->len % sizeof(struct sock_filter) != 0)
		return fail(err, EINVAL, "the seccomp filter is damaged; install it again");
	return 0;
}

static int write_files(const struct lockdown_file *files)
{
	AUTO_CLOSE int etc = mkdir("etc", 0755) < 0 ? -1 : open("etc", O_PATH | O_CLOEXEC);

	for (; etc >= 0 && files->name; files++)
		if (write_new(etc, files->name, 0444, files->text, strlen(files->text)) < 0)
			return -1;
	return etc < 0 ? -1 : mount(NULL, ".", NULL, MS_REMOUNT | ROOT_FLAGS | MS_RDONLY, NULL);
}

/* Needs capabilities. Takes away the host's files, and with them its named Unix sockets. */
static int empty_root(const struct lockdown_file *files, struct error *err)
{
	const unsigned long flags = ROOT_FLAGS | (files ? 0 : MS_RDONLY);

	if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
	    mount("empty", STAGING, "tmpfs", flags, "mode=0555") < 0 || chdir(STAGING) < 0 ||
	    (files && write_files(files) < 0))
		return fail_errno(err, "cannot mount an empty root");
	/* This stacks the old root on the new one, from where it is then unmounted. */
	if (syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0 || chdir("/") < 0)
		return fail_errno(err, "cannot enter an empty root");
	return 0;
}

/* With no exec and no new privileges, the bounding set could give nothing back. */
static int drop_capabilities(struct error *err)
{
	cap_t none = cap_init();
	int r = none && cap_set_proc(none) == 0 ? 0 : fail_errno(err, "cannot drop capabilities");

	cap_free(none);
	return r;
}

/* After the last change of credentials, which may reset the first two. */
static int seal_process(struct error *err)
{
	if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0 || /* its memory stays out of core files */
	    prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) < 0 || /* no traffic without a record */
	    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)	     /* seccomp asks for it */
		return fail_errno(err, "cannot seal the process");
	return 0;
}

/* Last, since it forbids all of the above. */
static int load_filter(const struct buf *filter, struct error *err)
{
	const struct sock_fprog program = {
		.len = (unsigned short)(filter->len / sizeof(struct sock_filter)),
		.filter = (void *)filter->data,
	};

	if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program) < 0)
		return fail_errno(err, "cannot load the seccomp filter");
	return 0;
}

int lockdown_enter_with(int filter_fd, const struct lockdown_file *files, struct error *err)
{
	AUTO_BUF struct buf filter = { 0 };
	int r = read_filter(filter_fd, &filter, err);

	if (r == 0)
		r = empty_root(files, err);
	if (r == 0)
		r = drop_capabilities(err);
	if (r == 0)
		r = seal_process(err);
	if (r == 0)
		r = load_filter(&filter, err);
	return r;
}

int lockdown_enter(int filter_fd, struct error *err)
{
	return lockdown_enter_with(filter_fd, NULL, err);
}
