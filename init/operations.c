#include "init/operations.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/path.h"
#include "base/procfs.h"
#include "base/transfer.h"

#define KILL_PAUSE_US 200
#define EXEC_PATIENCE_MS 200
#define COMMAND_LINE_MAX 4096

static int read_one(char **argv, struct error *err)
{
	return transfer_read(argv[0], STDOUT_FILENO, err);
}

static int write_one(char **argv, struct error *err)
{
	return transfer_write(STDIN_FILENO, argv[0], err);
}

static int pack(char **argv, struct error *err)
{
	return transfer_pack(STDOUT_FILENO, argv[0], err);
}

static int unpack(char **argv, struct error *err)
{
	return transfer_unpack(STDIN_FILENO, argv[0], argv[1], err);
}

static int check_program(const char *path)
{
	struct stat st;

	if (stat(path, &st) < 0)
		return -errno;
	return S_ISREG(st.st_mode) && st.st_mode & (S_IXUSR | S_IXGRP | S_IXOTH) ? 0 : -EACCES;
}

static int find_program(const char *name, struct error *err)
{
	AUTO_FREE char *folders = xstrdup(getenv("PATH") ?: "");
	int r;

	if (strchr(name, '/'))
		return (r = check_program(name)) ? fail(err, -r, "command") : 0;
	for (char *rest = folders, *folder; (folder = strsep(&rest, ":"));) {
		AUTO_FREE char *path = path_join(*folder ? folder : ".", name);

		if (check_program(path) == 0)
			return 0;
	}
	return fail(err, ENOENT, "command");
}

/* FOLDER COMMAND [USER]. The message is the one word that says which of them is at fault. */
static int prepare(char **argv, struct error *err)
{
	AUTO_STRV struct strv env = { 0 };
	struct user user;

	if (argv[2] && user_find(argv[2], &user, &env) < 0)
		return fail(err, ENOENT, "user");
	if (chdir(argv[0]) < 0 && (entries_make_folders(argv[0]) < 0 || chdir(argv[0]) < 0))
		return fail(err, errno, "folder");
	return find_program(argv[1], err);
}

/* We are a child of process 1 of the sandbox's pid namespace, and kill() spares it and us. */
static int kill_all(char **argv, struct error *err)
{
	if (getppid() != 1)
		return fail(err, EPERM, "this is not a sandbox");
	for (useconds_t pause = KILL_PAUSE_US; kill(-1, SIGKILL) == 0; pause += pause / 8)
		usleep(pause);
	return 0;
}

/* With spaces between the words. */
static void read_command(int dir, char line[static COMMAND_LINE_MAX])
{
	AUTO_CLOSE int words = openat(dir, "cmdline", O_RDONLY | O_CLOEXEC);
	ssize_t len = read(words, line, COMMAND_LINE_MAX - 1);

	while (len > 0 && !line[len - 1])
		len--;
	line[MAX(len, 0)] = '\0';
	for (ssize_t i = 0; i < len; i++)
		if (!line[i])
			line[i] = ' ';
}

/* For each process but init and this one: its uid, its `stat` and its command, each with a NUL. */
static int list_processes(char **argv, struct error *err)
{
	AUTO_CLOSE int proc = open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	AUTO_CLOSE int self = openat(proc, "self", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	char own[COMMAND_LINE_MAX], line[COMMAND_LINE_MAX];
	DIR *list = procfs_list_open(proc, ".");
	AUTO_BUF struct buf out = { 0 };
	int patience = EXEC_PATIENCE_MS;

	read_command(self, own);
	for (const char *pid; (pid = procfs_list_next(list));) {
		AUTO_CLOSE int dir = openat(proc, pid, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
		AUTO_FREE char *stat = procfs_read(dir, "stat"),
			       *status = procfs_read(dir, "status");
		const uint64_t number = procfs_number(status, "Pid:");

		if (!stat || number <= 1 || number == (uint64_t)getpid())
			continue;
		/* A job that has only just started is still a copy of init, or between two
		 * programs. */
		for (read_command(dir, line);
		     patience > 0 && (strcmp(line, own) == 0 || (!*line && !strstr(stat, ") Z")));
		     patience--) {
			usleep(1000);
			read_command(dir, line);
		}
		buf_printf(&out, "%u", (unsigned)procfs_number(status, "Uid:"));
		buf_add_char(&out, '\0');
		buf_add(&out, stat, strlen(stat) + 1);
		buf_add(&out, line, strlen(line) + 1);
	}
	return write_all(STDOUT_FILENO, buf_str(&out), out.len);
}

static const struct {
	const char *name;
	size_t arguments; /* at least */
	int (*run)(char **argv, struct error *err);
} operations[] = {
	{ "read", 1, read_one },
	{ "write", 1, write_one },
	{ "pack", 1, pack },
	{ "unpack", 2, unpack },
	{ "stat", 1, entries_stat },
	{ "archive", 2, entries_archive },
	{ "extract", 2, entries_extract },
	{ "prepare", 2, prepare },
	{ "kill", 1, kill_all },
	{ "processes", 1, list_processes },
};

int operation_run(const struct process *p, struct error *err)
{
	for (size_t i = 0; i < ARRAY_LEN(operations); i++)
		if (strcmp(operations[i].name, p->operation) == 0 &&
		    p->argv.n >= operations[i].arguments)
			return operations[i].run(p->argv.v, err);
	if (p->job == INIT_PROBE_JOB)
		return probe_run(&p->argv);
	return fail(err, EINVAL, "unknown file operation");
}
