#include "cli/scan/processes.h"

#include <fcntl.h>
#include <string.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/path.h"
#include "base/procfs.h"
#include "base/text.h"
#include "protocol/control.h"

#define COMMAND_BYTES 8192
#define TABLE_MAX (256U << 20)
#define ANCESTORS_MAX 4096

/* Columns of /proc/net/tcp. */
enum { REMOTE = 2, INODE = 9, COLUMNS };

static int by_pid(const void *a, const void *b)
{
	return ((const struct host_process *)a)->pid - ((const struct host_process *)b)->pid;
}

static struct host_process *find(const struct process_table *process_table, pid_t pid)
{
	if (process_table->n == 0)
		return NULL;
	return bsearch(&(struct host_process){ .pid = pid }, process_table->v, process_table->n,
		       sizeof(*process_table->v), by_pid);
}

static void add_resident(struct process_table *process_table, const char *pid)
{
	AUTO_FREE char *path = xasprintf("/proc/%s/status", pid);
	AUTO_FREE char *status = procfs_read(AT_FDCWD, path);
	const char *pids = procfs_find(status, "NSpid:\t");

	if (pids)
		ARRAY_PUSH(
			process_table->v, process_table->n,
			(struct host_process){ .pid = (pid_t)strtol(pid, NULL, 10),
					       .parent = (pid_t)procfs_number(status, "PPid:"),
					       .uid = (uid_t)procfs_number(status, "Uid:"),
					       .contained = pids[strcspn(pids, "\t\n")] == '\t' });
}

/* A name can be faked, so a supervisor is found by asking the kernel who listens on its socket. */
static void mark_supervisor(struct process_table *process_table, const struct run *run)
{
	const struct sockaddr_un address = control_address(run->fd);
	AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	struct host_process *supervisor;
	struct ucred peer;
	socklen_t len = sizeof(peer);

	if (connect(fd, (const struct sockaddr *)&address, sizeof(address)) == 0 &&
	    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &len) == 0 &&
	    (supervisor = find(process_table, peer.pid)))
		memcpy(supervisor->run, run->id, sizeof(run->id));
}

static void mark_supervisors(struct process_table *process_table, const struct state *state)
{
	AUTO_FREE char *path = path_join(state->path, "runs");
	DIR *runs = opendir(path);
	struct error err;

	if (!runs)
		return;
	for (const struct dirent *entry; (entry = readdir(runs));) {
		struct run run = RUN_INIT;

		if (run_open(&run, state, entry->d_name, &err) == 0 && run_status(&run) == RUN_LIVE)
			mark_supervisor(process_table, &run);
		run_close(&run);
	}
	closedir(runs);
}

void process_table_take(struct process_table *process_table)
{
	DIR *list = procfs_list_open(AT_FDCWD, "/proc");
	struct state state = STATE_INIT;
	struct error err;

	for (const char *pid; (pid = procfs_list_next(list));)
		add_resident(process_table, pid);
	if (process_table->n)
		qsort(process_table->v, process_table->n, sizeof(*process_table->v), by_pid);
	if (state_open(&state, false, &err) == 0)
		mark_supervisors(process_table, &state);
	state_close(&state);
}

void process_table_free(struct process_table *process_table)
{
	free(process_table->v);
	free(process_table->connections);
	strv_free(&process_table->networks);
}

/* A monitor is the supervisor's child too, but on the host. */
const char *process_table_run_of(const struct process_table *process_table,
				 const struct host_process *host_process)
{
	for (int i = 0; i < ANCESTORS_MAX && host_process && host_process->contained; i++) {
		host_process = find(process_table, host_process->parent);
		if (host_process && *host_process->run)
			return host_process->run;
	}
	return NULL;
}

void process_table_read_command(pid_t pid, struct strv *argv)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/cmdline", pid);
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	char text[COMMAND_BYTES + 1] = "";
	ssize_t len = read(fd, text, COMMAND_BYTES);

	for (const char *word = text; word - text < len; word += strlen(word) + 1)
		strv_push(argv, word);
}

/* "ADDRESS:PORT" in hexadecimal, the address as words in the machine's order. */
static bool parse_endpoint(const char *text, struct endpoint *out)
{
	size_t digits = strcspn(text, ":");
	uint8_t *at = out->addr.bytes + (digits == 8 ? 12 : 0);

	if ((digits != 8 && digits != 32) || text[digits] != ':')
		return false;
	out->addr = addr_from_v4(0);
	for (size_t i = 0; i < digits; i += 8, at += 4) {
		char hex[9] = "";
		uint32_t word = (uint32_t)strtoul(memcpy(hex, text + i, 8), NULL, 16);

		memcpy(at, &word, sizeof(word));
	}
	out->port = (uint16_t)strtoul(text + digits + 1, NULL, 16);
	return out->port != 0;
}

static void read_table(struct process_table *process_table, pid_t pid, const char *name)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/net/%s", pid, name);
	AUTO_BUF struct buf text = { 0 };

	if (read_file(AT_FDCWD, path, TABLE_MAX, &text) < 0)
		return;
	for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));) {
		const char *columns[COLUMNS];
		struct connection c;

		for (size_t i = 0; i < COLUMNS; i++)
			columns[i] = strtok_r(i ? NULL : line, " ", &line) ?: "";
		if (parse_endpoint(columns[REMOTE], &c.peer) &&
		    text_to_u64(columns[INODE], UINT64_MAX, &c.inode))
			ARRAY_PUSH(process_table->connections, process_table->n_connections, c);
	}
}

static int by_inode(const void *left, const void *right)
{
	const struct connection *a = left, *b = right;

	return (a->inode > b->inode) - (a->inode < b->inode);
}

static void meet_network(struct process_table *process_table, pid_t pid)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/ns/net", pid);
	size_t known = process_table->n_connections;
	char name[64] = "";

	if (readlink(path, name, sizeof(name) - 1) < 0 ||
	    strv_contains(&process_table->networks, name))
		return;
	strv_push(&process_table->networks, name);
	read_table(process_table, pid, "tcp");
	read_table(process_table, pid, "tcp6");
	if (process_table->n_connections > known)
		qsort(process_table->connections, process_table->n_connections,
		      sizeof(struct connection), by_inode);
}

struct endpoint *process_table_read_peers(struct process_table *process_table, pid_t pid, size_t *n)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/fd", pid);
	DIR *list = procfs_list_open(AT_FDCWD, path);
	struct endpoint *peers = NULL;

	*n = 0;
	meet_network(process_table, pid);
	for (const char *fd; (fd = procfs_list_next(list));) {
		struct connection key, *found;
		char target[64] = "";

		if (readlinkat(dirfd(list), fd, target, sizeof(target) - 1) < 0 ||
		    !text_after(target, "socket:[") || process_table->n_connections == 0)
			continue;
		key.inode = strtoull(text_after(target, "socket:["), NULL, 10);
		found = bsearch(&key, process_table->connections, process_table->n_connections,
				sizeof(key), by_inode);
		if (found)
			ARRAY_PUSH(peers, *n, found->peer);
	}
	return peers;
}
