#include "init/intercept.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <signal.h>
#include <stddef.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/msg.h"
#include "init/privileges.h"
#include "protocol/init.h"

/* Newer than the oldest kernel headers we build with. */
#define NR_FCHMODAT2 452
#define NR_SETXATTRAT 463
#define FLAG_WAIT_KILLABLE (1UL << 5)
#define FLAG_RESTART_BEFORE_RECV (1UL << 6)
#define IOCTL_SET_FLAGS SECCOMP_IOW(4, __u64)
#define SYNC_WAKE_UP 1UL

#define SUCCEED (SECCOMP_RET_ERRNO | 0)
#define REFUSE(error) (SECCOMP_RET_ERRNO | (error))
#define NOTIFY SECCOMP_RET_USER_NOTIF
#define SET_ID (S_ISUID | S_ISGID)
#define CREATING (O_CREAT | (O_TMPFILE & ~O_DIRECTORY))

enum test {
	ALWAYS,
	UNMAPPED_ID,   /* one of `count` ids, from `argument` on, is neither ours nor -1 */
	OTHERS_LIMIT,  /* prlimit() names a process, and gives a new value */
	SET_ID_MODE,   /* the mode in `argument` has such a bit */
	SET_ID_OPEN,   /* and the flags before it create a file */
	NOT_FROM_INIT, /* `argument` is not CALL_UNFILTERED */
	ASKS_LISTENER, /* the flags in `argument` do */
	HALTS_INIT,    /* the first argument is 1, and the signal in `argument` is unblockable */
};

struct rule {
	uint32_t syscall, action;
	enum test test;
	unsigned int argument, count;
};

/* The actions are those of `user = root`. For another user, init hears of each and refuses it. */
static const struct rule ownership[] = {
#ifdef SYS_chown
	{ SYS_chown, SUCCEED, UNMAPPED_ID, 1, 2 },    { SYS_lchown, SUCCEED, UNMAPPED_ID, 1, 2 },
#endif
	{ SYS_fchown, SUCCEED, UNMAPPED_ID, 1, 2 },   { SYS_fchownat, SUCCEED, UNMAPPED_ID, 2, 2 },
	{ SYS_setuid, NOTIFY, UNMAPPED_ID, 0, 1 },    { SYS_setgid, SUCCEED, UNMAPPED_ID, 0, 1 },
	{ SYS_setreuid, NOTIFY, UNMAPPED_ID, 0, 2 },  { SYS_setregid, SUCCEED, UNMAPPED_ID, 0, 2 },
	{ SYS_setresuid, NOTIFY, UNMAPPED_ID, 0, 3 }, { SYS_setresgid, SUCCEED, UNMAPPED_ID, 0, 3 },
	{ SYS_setgroups, SUCCEED, ALWAYS, 0, 0 },
};

static const struct rule renames[] = {
#ifdef SYS_rename
	{ SYS_rename, NOTIFY, ALWAYS, 0, 0 },
#endif
	{ SYS_renameat, NOTIFY, ALWAYS, 0, 0 },
	{ SYS_renameat2, NOTIFY, NOT_FROM_INIT, 5, 0 },
};

static const struct rule links[] = {
#ifdef SYS_link
	{ SYS_link, NOTIFY, ALWAYS, 0, 0 },
#endif
	{ SYS_linkat, NOTIFY, NOT_FROM_INIT, 5, 0 },
};

static const struct rule limits = { SYS_prlimit64, NOTIFY, OTHERS_LIMIT, 0, 0 };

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
};

static const struct rule no_capabilities[] = {
	{ SYS_setxattr, REFUSE(EOPNOTSUPP), ALWAYS, 0, 0 },
	{ SYS_lsetxattr, REFUSE(EOPNOTSUPP), ALWAYS, 0, 0 },
	{ SYS_fsetxattr, REFUSE(EOPNOTSUPP), ALWAYS, 0, 0 },
	{ NR_SETXATTRAT, REFUSE(EOPNOTSUPP), ALWAYS, 0, 0 },
};

/* The kernel would say EBUSY, on which runsc gives up. On this answer it does without. */
static const struct rule second_listener = { SYS_seccomp, REFUSE(EINVAL), ASKS_LISTENER, 1, 0 };

/* Linux drops these, and gVisor does not. Init blocks every other signal. */
static const struct rule signals[] = {
	{ SYS_kill, SUCCEED, HALTS_INIT, 1, 0 },
	{ SYS_tkill, SUCCEED, HALTS_INIT, 1, 0 },
	{ SYS_tgkill, SUCCEED, HALTS_INIT, 2, 0 },
	{ SYS_rt_sigqueueinfo, SUCCEED, HALTS_INIT, 1, 0 },
	{ SYS_rt_tgsigqueueinfo, SUCCEED, HALTS_INIT, 2, 0 },
};

struct program {
	struct sock_filter *v;
	size_t n;
	bool has_listener;
	uint32_t uid, gid;
};

static bool fakes_ownership;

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

static uint32_t own_id(const struct program *p, const struct rule *rule, unsigned int index)
{
	if (rule->syscall == SYS_setgid || rule->syscall == SYS_setregid ||
	    rule->syscall == SYS_setresgid)
		return p->gid;
	return rule->argument > 0 && index > 0 ? p->gid : p->uid; /* chown's user, then its group */
}

/* Falls through to the next instruction if the test holds, and skips that one if not. */
static void emit_others_limit(struct program *p)
{
	load_argument(p, 0);
	emit(p, BPF_JMP | BPF_JEQ, 0, 5, 0);
	load_argument(p, 2);
	emit(p, BPF_JMP | BPF_JEQ, 0, 0, 2);
	emit(p, BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[2]) + sizeof(uint32_t),
	     0, 0);
	emit(p, BPF_JMP | BPF_JEQ, 0, 1, 0);
}

static void emit_halts_init(struct program *p, const struct rule *rule)
{
	/* libc keeps the first two real-time signals to itself, and lets nobody block them. */
	static const uint8_t unblockable[] = { SIGKILL, SIGSTOP, __SIGRTMIN, __SIGRTMIN + 1 };
	const uint8_t n = ARRAY_LEN(unblockable);

	load_argument(p, 0);
	emit(p, BPF_JMP | BPF_JEQ, 1, 0, n + 2);
	load_argument(p, rule->argument);
	for (uint8_t i = 0; i < n; i++)
		emit(p, BPF_JMP | BPF_JEQ, unblockable[i], n - 1 - i, i == n - 1);
}

static void emit_rule(struct program *p, const struct rule *rule)
{
	uint32_t unheard = rule->test == UNMAPPED_ID ? SUCCEED : REFUSE(EPERM);
	uint32_t action = rule->action == NOTIFY && !p->has_listener ? unheard : rule->action;
	size_t start = p->n;

	emit(p, BPF_JMP | BPF_JEQ, rule->syscall, 0, 0);
	for (unsigned int i = 0; rule->test == UNMAPPED_ID && i < rule->count; i++) {
		load_argument(p, rule->argument + i);
		emit(p, BPF_JMP | BPF_JEQ, own_id(p, rule, i), 2, 0);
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
		emit(p, BPF_JMP | BPF_JEQ, CALL_UNFILTERED, 1, 0);
	} else if (rule->test == OTHERS_LIMIT) {
		emit_others_limit(p);
	} else if (rule->test == ASKS_LISTENER) {
		load_argument(p, rule->argument);
		emit(p, BPF_JMP | BPF_JSET, SECCOMP_FILTER_FLAG_NEW_LISTENER, 0, 1);
	} else if (rule->test == HALTS_INIT) {
		emit_halts_init(p, rule);
	}
	if (rule->test != UNMAPPED_ID)
		emit(p, BPF_RET, action, 0, 0);
	emit(p, BPF_RET, SECCOMP_RET_ALLOW, 0, 0);
	p->v[start].jf = (uint8_t)(p->n - start - 1);
}

/* Faking in a filter serves static programs too, and needs no setuid helper. */
static void emit_ownership(struct program *p)
{
	if (!fakes_ownership && (!p->has_listener || privileges_many()))
		return;
	for (size_t i = 0; i < ARRAY_LEN(ownership); i++) {
		struct rule rule = ownership[i];

		if (!fakes_ownership)
			rule.action = NOTIFY;
		if (fakes_ownership || rule.test == UNMAPPED_ID)
			emit_rule(p, &rule);
	}
}

/* The filter does not look at the ABI: every profile kills a call that comes through another. */
static int install(const struct intercept_request *request, unsigned long flags)
{
	struct program p = { .has_listener = flags & SECCOMP_FILTER_FLAG_NEW_LISTENER,
			     .uid = getuid(),
			     .gid = getgid() };
	long r;

	emit(&p, BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr), 0, 0);
	if (!request->hosts_gvisor)
		emit_ownership(&p);
	else if (p.has_listener)
		emit_rule(&p, &second_listener);
	for (size_t i = 0; request->under_gvisor && i < ARRAY_LEN(signals); i++)
		emit_rule(&p, &signals[i]);
	emit_rule(&p, &limits);
	for (size_t i = 0; p.has_listener && !request->no_folders && i < ARRAY_LEN(renames); i++)
		emit_rule(&p, &renames[i]);
	for (size_t i = 0; p.has_listener && i < ARRAY_LEN(links); i++)
		emit_rule(&p, &links[i]);
	for (size_t i = 0; request->no_setuid && i < ARRAY_LEN(no_setuid); i++)
		emit_rule(&p, &no_setuid[i]);
	for (size_t i = 0; request->no_capabilities && i < ARRAY_LEN(no_capabilities); i++)
		emit_rule(&p, &no_capabilities[i]);
	emit(&p, BPF_RET, SECCOMP_RET_ALLOW, 0, 0);
	r = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags,
		    &(struct sock_fprog){ (unsigned short)p.n, p.v });
	r = r < 0 ? -errno : r;
	free(p.v);
	return (int)r;
}

int intercept_install(const struct intercept_request *request, int *listener, struct error *err)
{
	/*
	 * From Linux 5.19, a signal cannot interrupt a call that init has received. Only the newest
	 * kernels also restart one that init has yet to receive.
	 */
	static const unsigned long waits[] = { FLAG_WAIT_KILLABLE | FLAG_RESTART_BEFORE_RECV,
					       FLAG_WAIT_KILLABLE, 0 };
	int r = request->renames ? -EINVAL : -EBUSY;

	*listener = -1;
	fakes_ownership = request->ownership;
	for (size_t i = 0; r == -EINVAL && i < ARRAY_LEN(waits); i++)
		r = install(request, SECCOMP_FILTER_FLAG_NEW_LISTENER | waits[i]);
	if (r >= 0) {
		/* From Linux 6.6, init is woken on the caller's CPU, which is faster. */
		(void)ioctl(r, IOCTL_SET_FLAGS, SYNC_WAKE_UP);
		*listener = r;
		copy_up_init();
		return 0;
	}
	/* A process has one listener, and whatever started agentrun may have taken it. */
	if (r == -EBUSY)
		r = install(request, 0);
	return r < 0 ? fail(err, -r, "cannot install init's seccomp filter: %s", strerror(-r)) : 0;
}

static void fake_user(const struct notification *notification, struct init_faked_user faked)
{
	static bool reported;
	const __u64 *id = notification->notice.data.args;

	if (!fakes_ownership) {
		identity_refuse(notification);
		return;
	}
	/* The filter has seen one that is neither 0 nor -1. */
	while ((uint32_t)*id == 0 || (uint32_t)*id == UINT32_MAX)
		id++;
	faked.uid = (uint32_t)*id;
	if (!reported)
		(void)!msg_send(INIT_CHANNEL_FD, INIT_FAKED_USER, &faked, sizeof(faked), NULL, 0);
	reported = true;
	notification_return(notification, 0);
}

void intercept_handle(const struct notification *notification)
{
	const __u64 *a = notification->notice.data.args;

	switch (notification->notice.data.nr) {
#ifdef SYS_rename
	case SYS_rename:
		rename_handle(notification, AT_FDCWD, a[0], AT_FDCWD, a[1], 0);
		break;
	case SYS_link:
		link_handle(notification, AT_FDCWD, a[0], AT_FDCWD, a[1], 0);
		break;
	case SYS_chown:
		identity_refuse_owner(notification, AT_FDCWD, a[0], 0);
		break;
	case SYS_lchown:
		identity_refuse_owner(notification, AT_FDCWD, a[0], AT_SYMLINK_NOFOLLOW);
		break;
	case SYS_chmod:
		chmod_handle(notification, AT_FDCWD, a[0], a[1], 0);
		break;
#endif
	case SYS_renameat:
		rename_handle(notification, (int)a[0], a[1], (int)a[2], a[3], 0);
		break;
	case SYS_renameat2:
		rename_handle(notification, (int)a[0], a[1], (int)a[2], a[3], (unsigned int)a[4]);
		break;
	case SYS_linkat:
		link_handle(notification, (int)a[0], a[1], (int)a[2], a[3], (unsigned int)a[4]);
		break;
	case SYS_fchown:
		identity_refuse_owner(notification, (int)a[0], 0, 0);
		break;
	case SYS_fchownat:
		identity_refuse_owner(notification, (int)a[0], a[1], (int)a[4]);
		break;
	case SYS_setgid:
	case SYS_setregid:
	case SYS_setresgid:
		identity_refuse(notification);
		break;
	case SYS_prlimit64:
		identity_set_limit(notification);
		break;
	case SYS_fchmod:
		chmod_handle(notification, (int)a[0], 0, a[1], 0);
		break;
	case SYS_fchmodat:
		chmod_handle(notification, (int)a[0], a[1], a[2], 0);
		break;
	case NR_FCHMODAT2:
		chmod_handle(notification, (int)a[0], a[1], a[2], a[3]);
		break;
	case SYS_setuid:
		fake_user(notification, (struct init_faked_user){ .call = "setuid" });
		break;
	case SYS_setreuid:
		fake_user(notification, (struct init_faked_user){ .call = "setreuid" });
		break;
	case SYS_setresuid:
		fake_user(notification, (struct init_faked_user){ .call = "setresuid" });
		break;
	default:
		notification_return(notification, -ENOSYS);
	}
}
