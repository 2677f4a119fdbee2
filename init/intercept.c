#include "init/intercept.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/alloc.h"

/* Newer than the oldest kernel headers we build with. */
#define NR_FCHMODAT2 452
#define NR_SETXATTRAT 463
#define FLAG_WAIT_KILLABLE (1UL << 5)
#define IOCTL_SET_FLAGS SECCOMP_IOW(4, __u64)
#define SYNC_WAKE_UP 1UL

#define SUCCEED (SECCOMP_RET_ERRNO | 0)
#define REFUSE(error) (SECCOMP_RET_ERRNO | (error))
#define NOTIFY SECCOMP_RET_USER_NOTIF
#define SET_ID (S_ISUID | S_ISGID)
#define CREATING (O_CREAT | (O_TMPFILE & ~O_DIRECTORY))

enum test {
	ALWAYS,
	UNMAPPED_ID,   /* one of `count` ids, from `argument` on, is neither 0 nor -1 */
	SET_ID_MODE,   /* the mode in `argument` has such a bit */
	SET_ID_OPEN,   /* and the flags before it create a file */
	NOT_FROM_INIT, /* `argument` is not RENAME_UNFILTERED */
};

struct rule {
	uint32_t syscall, action;
	enum test test;
	unsigned int argument, count;
};

static const struct rule ownership[] = {
#ifdef SYS_chown
	{ SYS_chown, SUCCEED, UNMAPPED_ID, 1, 2 },
	{ SYS_lchown, SUCCEED, UNMAPPED_ID, 1, 2 },
#endif
	{ SYS_fchown, SUCCEED, UNMAPPED_ID, 1, 2 },
	{ SYS_fchownat, SUCCEED, UNMAPPED_ID, 2, 2 },
	{ SYS_setuid, SUCCEED, UNMAPPED_ID, 0, 1 },
	{ SYS_setgid, SUCCEED, UNMAPPED_ID, 0, 1 },
	{ SYS_setreuid, SUCCEED, UNMAPPED_ID, 0, 2 },
	{ SYS_setregid, SUCCEED, UNMAPPED_ID, 0, 2 },
	{ SYS_setresuid, SUCCEED, UNMAPPED_ID, 0, 3 },
	{ SYS_setresgid, SUCCEED, UNMAPPED_ID, 0, 3 },
	{ SYS_setgroups, SUCCEED, ALWAYS, 0, 0 },
};

static const struct rule renames[] = {
#ifdef SYS_rename
	{ SYS_rename, NOTIFY, ALWAYS, 0, 0 },
#endif
	{ SYS_renameat, NOTIFY, ALWAYS, 0, 0 },
	{ SYS_renameat2, NOTIFY, NOT_FROM_INIT, 5, 0 },
};

/* mkdir() ignores both bits. Calls whose arguments a filter cannot read fail as if unsupported. */
static const struct rule no_setuid[] = {
#ifdef SYS_chmod
	{ SYS_chmod, NOTIFY, SET_ID_MODE, 1, 0 },
	{ SYS_open, REFUSE(EPERM), SET_ID_OPEN, 2, 0 },
	{ SYS_creat, REFUSE(EPERM), SET_ID_MODE, 1, 0 },
	{ SYS_mknod, REFUSE(EPERM), SET_ID_MODE, 1, 0 },
#endif
	{ SYS_fchmod, NOTIFY, SET_ID_MODE, 1, 0 },
	{ SYS_fchmodat, NOTIFY, SET_ID_MODE, 2, 0 },
	{ NR_FCHMODAT2, NOTIFY, SET_ID_MODE, 2, 0 },
	{ SYS_openat, REFUSE(EPERM), SET_ID_OPEN, 3, 0 },
	{ SYS_mknodat, REFUSE(EPERM), SET_ID_MODE, 2, 0 },
	{ SYS_openat2, REFUSE(ENOSYS), ALWAYS, 0, 0 },
	{ SYS_io_uring_setup, REFUSE(ENOSYS), ALWAYS, 0, 0 },
	{ SYS_setxattr, REFUSE(EOPNOTSUPP), ALWAYS, 0, 0 },
	{ SYS_lsetxattr, REFUSE(EOPNOTSUPP), ALWAYS, 0, 0 },
	{ SYS_fsetxattr, REFUSE(EOPNOTSUPP), ALWAYS, 0, 0 },
	{ NR_SETXATTRAT, REFUSE(EOPNOTSUPP), ALWAYS, 0, 0 },
};

struct program {
	struct sock_filter *v;
	size_t n;
	bool has_listener;
};

static void emit(struct program *p, uint16_t code, uint32_t value, uint8_t yes, uint8_t no)
{
	ARRAY_PUSH(p->v, p->n, (struct sock_filter){ code, yes, no, value });
}

/* Loads the lower 32 bits, which on a little-endian machine come first. */
static void load_argument(struct program *p, unsigned int index)
{
	emit(p, BPF_LD | BPF_W | BPF_ABS,
	     offsetof(struct seccomp_data, args) + index * sizeof(uint64_t), 0, 0);
}

static void emit_rule(struct program *p, const struct rule *rule)
{
	uint32_t action = rule->action == NOTIFY && !p->has_listener ? REFUSE(EPERM) : rule->action;
	size_t start = p->n;

	emit(p, BPF_JMP | BPF_JEQ, rule->syscall, 0, 0);
	for (unsigned int i = 0; rule->test == UNMAPPED_ID && i < rule->count; i++) {
		load_argument(p, rule->argument + i);
		emit(p, BPF_JMP | BPF_JEQ, 0, 2, 0);
		emit(p, BPF_JMP | BPF_JEQ, UINT32_MAX, 1, 0);
		emit(p, BPF_RET, action, 0, 0);
	}
	if (rule->test == SET_ID_OPEN) {
		load_argument(p, rule->argument - 1);
		emit(p, BPF_JMP | BPF_JSET, CREATING, 0, 3);
	}
	if (rule->test == SET_ID_OPEN || rule->test == SET_ID_MODE) {
		load_argument(p, rule->argument);
		emit(p, BPF_JMP | BPF_JSET, SET_ID, 0, 1);
	} else if (rule->test == NOT_FROM_INIT) {
		load_argument(p, rule->argument);
		emit(p, BPF_JMP | BPF_JEQ, RENAME_UNFILTERED, 1, 0);
	}
	if (rule->test != UNMAPPED_ID)
		emit(p, BPF_RET, action, 0, 0);
	emit(p, BPF_RET, SECCOMP_RET_ALLOW, 0, 0);
	p->v[start].jf = (uint8_t)(p->n - start - 1);
}

/* The filter does not look at the ABI: every profile kills a call that comes through another. */
static int install(const struct intercept_request *request, unsigned long flags)
{
	struct program p = { .has_listener = flags & SECCOMP_FILTER_FLAG_NEW_LISTENER };
	long r;

	emit(&p, BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr), 0, 0);
	for (size_t i = 0; request->ownership && i < ARRAY_LEN(ownership); i++)
		emit_rule(&p, &ownership[i]);
	for (size_t i = 0; request->renames && p.has_listener && i < ARRAY_LEN(renames); i++)
		emit_rule(&p, &renames[i]);
	for (size_t i = 0; request->no_setuid && i < ARRAY_LEN(no_setuid); i++)
		emit_rule(&p, &no_setuid[i]);
	emit(&p, BPF_RET, SECCOMP_RET_ALLOW, 0, 0);
	r = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags,
		    &(struct sock_fprog){ (unsigned short)p.n, p.v });
	r = r < 0 ? -errno : r;
	free(p.v);
	return (int)r;
}

int intercept_install(const struct intercept_request *request, int *listener, struct error *err)
{
	int r = -EBUSY;

	*listener = -1;
	if (request->renames) {
		/* From Linux 5.19, a signal cannot interrupt a call that init has received. */
		r = install(request, SECCOMP_FILTER_FLAG_NEW_LISTENER | FLAG_WAIT_KILLABLE);
		if (r == -EINVAL)
			r = install(request, SECCOMP_FILTER_FLAG_NEW_LISTENER);
	}
	if (r >= 0) {
		/* From Linux 6.6, init is woken on the caller's CPU, which is faster. */
		(void)ioctl(r, IOCTL_SET_FLAGS, SYNC_WAKE_UP);
		*listener = r;
		copy_up_init();
		return 0;
	}
	/* A process has one listener, and whatever started agentrun may have taken it. */
	if (r == -EBUSY)
		r = request->ownership || request->no_setuid ? install(request, 0) : 0;
	return r < 0 ? fail(err, -r, "cannot install init's seccomp filter: %s", strerror(-r)) : 0;
}

/* Init makes the change, since the caller could swap the file once it had been examined. */
static int change_mode(const struct notification *notification, int dir, uint64_t path,
		       uint64_t mode, uint64_t flags)
{
	char name[NOTIFICATION_PATH_MAX];
	AUTO_CLOSE int fd = -1;
	int r = notification_path(notification, dir, path, name);

	if (r < 0)
		return r;
	fd = open(name, O_PATH | O_CLOEXEC | (flags & AT_SYMLINK_NOFOLLOW ? O_NOFOLLOW : 0));
	if (fd < 0)
		return -errno;
	if (!notification_is_valid(notification))
		return -ESRCH;
	(void)snprintf(name, sizeof(name), "/proc/self/fd/%d", fd);
	return chmod(name, (mode_t)mode & ALLPERMS & ~(mode_t)SET_ID) < 0 ? -errno : 0;
}

void intercept_handle(const struct notification *notification)
{
	const __u64 *a = notification->notice.data.args;

	switch (notification->notice.data.nr) {
#ifdef SYS_rename
	case SYS_rename:
		rename_handle(notification, AT_FDCWD, a[0], AT_FDCWD, a[1], 0);
		break;
	case SYS_chmod:
		notification_return(notification,
				    change_mode(notification, AT_FDCWD, a[0], a[1], 0));
		break;
#endif
	case SYS_renameat:
		rename_handle(notification, (int)a[0], a[1], (int)a[2], a[3], 0);
		break;
	case SYS_renameat2:
		rename_handle(notification, (int)a[0], a[1], (int)a[2], a[3], (unsigned int)a[4]);
		break;
	case SYS_fchmod:
		notification_return(notification, change_mode(notification, (int)a[0], 0, a[1], 0));
		break;
	case SYS_fchmodat:
		notification_return(notification,
				    change_mode(notification, (int)a[0], a[1], a[2], 0));
		break;
	case NR_FCHMODAT2:
		notification_return(notification,
				    change_mode(notification, (int)a[0], a[1], a[2], a[3]));
		break;
	default:
		notification_return(notification, -ENOSYS);
	}
}
