/*
 * floor [-a AUTHORITY] SHARE_DIR STATE_DIR COMMAND...
 *
 * The least that a launch of this design can cost: only its kernel work, in one program that
 * executes nothing but the command. It reads no policy, makes no /etc, checks nothing and signs
 * nothing. With -a, it also starts that program, and the command waits for a byte from it.
 */
#include <err.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/subprocess.h"
#include "base/tree.h"
#include "netns/netns.h"

#define MUST(call) ((call) < 0 ? err(1, "%s", #call) : (void)0)

static struct netns network;
static int authority_output = -1;

static void put(const char *path, const char *text)
{
	AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

	MUST(write(fd, text, strlen(text)));
}

static pid_t enter(long namespaces)
{
	char *uids = xasprintf("0 %u 1", getuid()), *gids = xasprintf("0 %u 1", getgid());
	long pid = syscall(SYS_clone,
			   CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | namespaces | SIGCHLD, 0, 0,
			   0, 0);

	MUST(pid);
	if (pid == 0) {
		put("/proc/self/setgroups", "deny");
		put("/proc/self/uid_map", uids);
		put("/proc/self/gid_map", gids);
	}
	free(uids);
	free(gids);
	return (pid_t)pid;
}

static struct sock_fprog load_filter(const char *share, const char *name)
{
	AUTO_FREE char *path = xasprintf("%s/seccomp/%s.bpf", share, name);
	struct buf code = { 0 };

	MUST(read_file(AT_FDCWD, path, 1 << 16, &code));
	return (struct sock_fprog){ code.len / sizeof(struct sock_filter), (void *)code.data };
}

static void apply_filter(struct sock_fprog *filter)
{
	MUST(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	MUST(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, filter));
}

static void new_root(const char *run)
{
	MUST(mount("tmpfs", run, "tmpfs", 0, NULL));
	MUST(chdir(run));
}

static void pivot(void)
{
	MUST(syscall(SYS_pivot_root, ".", "."));
	MUST(umount2(".", MNT_DETACH));
}

static void place(const char *source, const char *at, const char *type, const char *options)
{
	MUST(mkdir(at, 0755));
	MUST(mount(source, at, type, type ? 0 : MS_BIND | MS_REC, options));
}

static void *build_network(void *arg)
{
	AUTO_CLOSE int proc = open("proc", O_PATH | O_CLOEXEC);
	struct error error;

	if (netns_build(proc, 0, &network, NULL, &error) < 0)
		errx(1, "%s", error.text);
	return NULL;
}

static pid_t start_authority(char *program)
{
	int ends[2];
	pid_t pid;

	MUST(pipe2(ends, O_CLOEXEC));
	MUST(pid = subprocess_start(&(struct subprocess){ .argv = (char *[]){ program, NULL },
							  SUBPROCESS_FDS(DEV_NULL, ends[1], 2) },
				    NULL));
	close(ends[1]);
	authority_output = ends[0];
	return pid;
}

static _Noreturn void be_init(const char *run, struct sock_fprog *filter, char **command)
{
	const int workspace = open(".", O_PATH), layers = open(run, O_PATH);
	AUTO_FREE char *overlay = xasprintf(
		"lowerdir=/proc/self/fd/%d,upperdir=/proc/self/fd/%d/upper,workdir=/proc/self/fd/%d/work,"
		"userxattr,volatile",
		workspace, layers, layers);
	pthread_t worker;
	int status;

	new_root(run);
	place("proc", "proc", "proc", NULL);
	MUST(-pthread_create(&worker, NULL, build_network, NULL));
	place("/usr", "usr", NULL, NULL);
	place("/etc", "etc", NULL, NULL);
	place("/dev", "dev", NULL, NULL);
	place("overlay", "workspace", "overlay", overlay);
	MUST(symlink("usr/bin", "bin") + symlink("usr/lib", "lib") + symlink("usr/lib64", "lib64"));
	MUST(-pthread_join(worker, NULL));
	MUST(setns(network.sandbox, CLONE_NEWNET));
	pivot();
	if (authority_output >= 0 && read(authority_output, &status, 1) != 1)
		errx(1, "the authority failed");
	if (fork() == 0) {
		apply_filter(filter);
		MUST(execv(command[0], command));
	}
	MUST(wait(&status));
	_exit(status != 0);
}

int main(int argc, char **argv)
{
	struct sock_fprog agents, routers;
	AUTO_FREE char *run = NULL;
	pid_t authority = 0, router, init;
	int status, dir;

	if (argc > 2 && strcmp(argv[1], "-a") == 0) {
		authority = start_authority(argv[2]);
		argc -= 2;
		argv += 2;
	}
	if (argc < 4)
		errx(2, "usage: floor [-a AUTHORITY] SHARE_DIR STATE_DIR COMMAND...");
	agents = load_filter(argv[1], "default");
	routers = load_filter(argv[1], "router");
	run = xasprintf("%s/XXXXXX", argv[2]);
	MUST(dir = mkdtemp(run) ? open(run, O_PATH | O_CLOEXEC) : -1);
	MUST(mkdirat(dir, "upper", 0755) + mkdirat(dir, "work", 0700));
	if ((init = enter(CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP)) == 0)
		be_init(run, &agents, argv + 3);
	if ((router = enter(0)) == 0) {
		new_root(run);
		pivot();
		apply_filter(&routers);
		_exit(0);
	}
	MUST(write_new(dir, "audit.jsonl", 0600, "{}\n", 3));
	MUST(waitpid(router, NULL, 0));
	if (authority)
		MUST(waitpid(authority, NULL, 0));
	MUST(waitpid(init, &status, 0));
	MUST(tree_remove(dir, "work", NULL));
	MUST(write_new(dir, "result.json", 0600, "{}\n", 3));
	return status != 0;
}
