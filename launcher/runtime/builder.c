/*
 * The builder is a copy of the supervisor with every capability in the new user namespace. It goes
 * through the stages at the end of this file, and any failure ends it, and so the sandbox, before
 * there is an agent.
 */
#include "launcher/runtime/builder.h"

#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <string.h>
#include <sys/capability.h>
#include <sys/prctl.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/install.h"
#include "base/io.h"
#include "base/msg.h"
#include "base/subprocess.h"
#include "base/userns.h"
#include "launcher/runtime/apparmor.h"
#include "netns/netns.h"
#include "policy/decide/decide.h"
#include "protocol/capabilities.h"
#include "protocol/init_list.h"

#define INIT_PROGRAM INSTALL_LIBEXEC "agentrun-init"

struct builder {
	const struct launch_plan *plan;
	int channel;
	int program; /* agentrun-init */
	int runsc;
	int proc;	  /* the sandbox's */
	pthread_t worker; /* builds the network while we build the root */
	struct netns network;
	sem_t network_made;
};

static _Noreturn void exit_with_error(const struct builder *b, const struct error *err)
{
	(void)!msg_send(b->channel, INIT_FAILED, err->text, strlen(err->text), NULL, 0);
	_exit(EXIT_FAILURE);
}

static int set_hostname(struct builder *b, struct error *err)
{
	const char *name = b->plan->policy->sandbox.hostname ?: SANDBOX_HOSTNAME;

	if (setsid() < 0 || sethostname(name, strlen(name)) < 0 ||
	    setdomainname("(none)", strlen("(none)")) < 0)
		return fail_errno(err, "cannot name the sandbox");
	return 0;
}

static unsigned network_features(const struct policy *policy)
{
	if (policy->network.widen == WIDEN_YES) /* the link cannot change with the policy */
		return NETNS_UDP | NETNS_IPV6;
	return (decide_may_use_udp(policy) ? NETNS_UDP : 0U) |
	       (decide_may_use_ipv6(policy) ? NETNS_IPV6 : 0U);
}

/* A thread's network namespace is its own, and a thread costs far less than a process. */
static void *build_network(void *arg)
{
	struct builder *b = arg;
	struct error err;

	if (netns_build(b->proc, network_features(b->plan->policy), &b->network, &b->network_made,
			&err) < 0)
		exit_with_error(b, &err);
	if (msg_send(b->channel, INIT_NETWORK, NULL, 0, b->network.sockets, NETNS_SOCKETS) < 0)
		_exit(EXIT_FAILURE);
	return NULL;
}

static int make_proc(struct builder *b, struct error *err)
{
	b->proc = root_make_proc(err);
	return MIN(b->proc, 0);
}

static int start_network(struct builder *b, struct error *err)
{
	(void)mallopt(M_ARENA_MAX,
		      1); /* a heap of its own would cost the worker more than it saves */
	sem_init(&b->network_made, 0, 0);
	errno = pthread_create(&b->worker, NULL, build_network, b);
	if (errno)
		return fail(err, errno, "cannot start to build the network: %s",
			    subprocess_strerror(errno));
	return 0;
}

/* Attached, it goes with the host's tree. Left loose, it would take a wait for RCU of its own. */
static int mount_read_only(const char *path, int *out, struct error *err)
{
	AUTO_CLOSE int file = open(path, O_PATH | O_CLOEXEC);

	if (file < 0 || (*out = kernel_clone(file, "", MOUNT_ATTR_RDONLY)) < 0 ||
	    kernel_attach(*out, file, "") < 0)
		return fail_errno(err, "cannot mount %s", path);
	return 0;
}

/*
 * A job can make itself a copy of init ("#!/proc/self/exe"), and its /proc/PID/exe then leads to
 * the host's file. If that could be the agent's own to write, execute it from a read-only mount.
 */
static int protect_program(struct builder *b, struct error *err)
{
	AUTO_FREE char *path = NULL;

	if (b->plan->account.ids.by_root)
		return 0;
	return install_path(INIT_PROGRAM, &path, err) ?: mount_read_only(path, &b->program, err);
}

/* Like init, it is executed from a descriptor, and need not be among the sandbox's files. */
static int protect_runsc(struct builder *b, struct error *err)
{
	if (!b->plan->runsc || b->plan->account.ids.by_root)
		return 0;
	return mount_read_only(b->plan->runsc, &b->runsc, err);
}

static int build_root(struct builder *b, struct error *err)
{
	return root_build(b->plan->root, err);
}

static int install_trust(struct builder *b, struct error *err)
{
	static struct msg msg;

	if (policy_opens_tls(b->plan->policy) &&
	    (msg_recv(b->channel, &msg) < 0 || msg.type != INIT_AUTHORITY))
		return fail(err, EIO, "the run's certificate did not arrive");
	return root_install_trust(b->plan->root, (const char *)msg.data, &b->plan->env, err);
}

static int enter_network(struct builder *b, struct error *err)
{
	if (TEMP_FAILURE_RETRY(sem_wait(&b->network_made)) < 0 ||
	    setns(b->network.sandbox, CLONE_NEWNET) < 0)
		return fail_errno(err, "cannot enter the sandbox's network");
	return 0;
}

static int change_profile(struct builder *b, struct error *err)
{
	return apparmor_enter_init(err);
}

static int enter_root(struct builder *b, struct error *err)
{
	return root_enter(b->plan->root, b->proc, err);
}

static int finish_network(struct builder *b, struct error *err)
{
	errno = pthread_join(b->worker, NULL);
	if (errno)
		return fail_errno(err, "cannot wait for the sandbox's network");
	netns_close(&b->network);
	if (msg_send(b->channel, INIT_BUILT, NULL, 0, NULL, 0) < 0)
		return fail_errno(err, "cannot have the sandbox checked");
	return 0;
}

uint32_t builder_capabilities(const struct account *account)
{
	if (account->ids.many)
		return CAPS_INIT;
	return account->uid == 0 ? CAPS_FILES : 0;
}

/* Only root keeps capabilities across exec by itself, and init need not be root. */
static int pass_on(cap_t kept, uint32_t wanted)
{
	if (cap_fill(kept, CAP_INHERITABLE, CAP_PERMITTED) < 0 || cap_set_proc(kept) < 0)
		return -1;
	for (; wanted; wanted &= wanted - 1)
		if (cap_set_ambient(__builtin_ctz(wanted), CAP_SET) < 0)
			return -1;
	return 0;
}

static int drop_privileges(struct builder *b, struct error *err)
{
	const uint32_t wanted = builder_capabilities(&b->plan->account);
	cap_t kept = allocated(cap_init());
	int r = 0;

	for (cap_value_t cap = 0; r == 0; cap++)
		r = (uint64_t)wanted >> cap & 1 ?
			    cap_set_flag(kept, CAP_PERMITTED, 1, &cap, CAP_SET) :
			    prctl(PR_CAPBSET_DROP, cap);
	/* EINVAL is the end of the kernel's list, which may be longer than libcap's. */
	if (errno == EINVAL && b->plan->account.ids.many)
		r = pass_on(kept, wanted);
	else if (errno == EINVAL)
		r = cap_set_proc(kept) ?: prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
	if (r < 0)
		return fail_errno(err, "cannot drop capabilities");
	cap_free(kept);
	return 0;
}

static int filter_file(const struct profile *profile)
{
	return memory_file("filter", profile->code, profile->length * sizeof(*profile->code));
}

static int become_init(struct builder *b, struct error *err)
{
	const struct profile *profile = &b->plan->profile;
	AUTO_BUF struct buf settings = { 0 };
	const bool gvisor = b->plan->runsc;
	int fds[INIT_GVISOR_FDS];

	init_list_add_all(&settings, SETTING_WRITABLE, root_writable(b->plan->root)->v);
	if (b->plan->policy->files.live)
		init_list_add(&settings, SETTING_LIVE, b->plan->policy->files.workspace.inside);
	if (gvisor || profile->permits_mounts)
		init_list_add(&settings, SETTING_PERMIT_MOUNTS, "");
	if (b->plan->account.ids.many)
		init_list_add(&settings, SETTING_MANY_USERS, "");
	else if (b->plan->account.uid == 0)
		init_list_add(&settings, SETTING_OWNERSHIP, "");
	if (root_needs_rename_help(b->plan->root, profile->permits_mounts && !gvisor))
		init_list_add(&settings, SETTING_RENAMES, "");
	if (!root_has_lower_folders(b->plan->root))
		init_list_add(&settings, SETTING_NO_FOLDERS, "");
	if (root_must_strip_setuid(b->plan->root))
		init_list_add(&settings, SETTING_NO_SETUID, "");
	if (root_writes_as_another(b->plan->root))
		init_list_add(&settings, SETTING_NO_CAPABILITIES, "");
	if (gvisor) {
		init_list_add(&settings, SETTING_DIRECTORY, root_cwd(b->plan->root));
		fds[INIT_RUNSC_FD] = b->runsc;
		fds[INIT_RUNSC_FILTER_FD] = filter_file(&b->plan->runsc_profile);
	}
	fds[0] = fds[1] = fds[2] = open("/dev/null", O_RDWR | O_CLOEXEC);
	fds[INIT_CHANNEL_FD] = b->channel;
	fds[INIT_FILTER_FD] = filter_file(profile);
	fds[INIT_SETTINGS_FD] = memory_file("settings", settings.data, settings.len);
	if (arrange_fds(fds, gvisor ? INIT_GVISOR_FDS : INIT_FDS, &b->program) < 0)
		return fail_errno(err, "cannot pass init its descriptors");
	b->channel = INIT_CHANNEL_FD;
	execveat(b->program, "", (char *[]){ "agentrun-init", NULL },
		 (char *[]){ gvisor ? INIT_GVISOR_VARIABLE "=1" : NULL, NULL }, AT_EMPTY_PATH);
	return fail_errno(err, "cannot execute agentrun-init");
}

static int (*const stages[])(struct builder *b, struct error *err) = {
	make_proc,	 /* through which the network is tuned */
	start_network,	 /* early, as it takes longest */
	set_hostname,	 /* and leave the caller's session, terminal and signals */
	build_root,	 /* not yet the root, so that the host's tree can be bound */
	protect_program, /* in the host's tree, once nothing more is bound from it */
	protect_runsc,	 /* likewise */
	install_trust,	 /* late, since it waits for the router */
	enter_network,	 /* before /sys is mounted, which shows its interfaces */
	change_profile,	 /* AppArmor's, while /proc is the host's */
	enter_root,	 /* from here on, the host's files are out of reach */
	drop_privileges, /* this thread's: all of the above needs them */
	finish_network,	 /* and have all of this checked */
	become_init,	 /* sheds the caller's memory, environment and descriptors */
};

pid_t builder_start(struct supervisor *s, int *channel, struct error *err)
{
	const struct launch_plan *plan = supervisor_plan(s);
	const struct userns_request sandbox = {
		.account = &plan->account,
		.uid = plan->account.uid,
		.gid = plan->account.gid,
		.every_user = true,
		.namespaces =
			CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP,
	};
	AUTO_CLOSE int program = install_open(INIT_PROGRAM, O_PATH, err), ours = -1, theirs = -1;
	AUTO_CLOSE int runsc = -1;
	int pair[2];
	pid_t pid;

	if (program < 0)
		return program;
	if (plan->runsc && (runsc = open(plan->runsc, O_PATH | O_CLOEXEC)) < 0)
		return fail_errno(err, "cannot open %s", plan->runsc);
	if (msg_pair(pair) < 0)
		return fail_errno(err, "cannot make a channel to the sandbox");
	ours = pair[0];
	theirs = pair[1];
	pid = userns_fork(&sandbox, err);
	if (pid == 0) {
		struct builder b = {
			.plan = plan, .channel = theirs, .program = program, .runsc = runsc
		};

		supervisor_notify(s, NOTICE_FORKED);
		for (size_t i = 0; i < ARRAY_LEN(stages) && stages[i](&b, err) == 0; i++)
			continue;
		exit_with_error(&b, err);
	}
	if (pid > 0)
		*channel = take_fd(&ours);
	return pid;
}
