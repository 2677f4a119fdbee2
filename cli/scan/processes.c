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
	return ((const struct resident *)a)->pid - ((const struct resident *)b)->pid;
}

static struct resident *find(const struct census *census, pid_t pid)
{
	if (census->n == 0)
		return NULL;
	return bsearch(&(struct resident){ .pid = pid }, census->v, census->n, sizeof(*census->v),
		       by_pid);
}

static void add_resident(struct census *census, const char *pid)
{
	AUTO_FREE char *path = xasprintf("/proc/%s/status", pid);
	AUTO_FREE char *status = kernel_text_read(AT_FDCWD, path);
	const char *pids = kernel_text_find(status, "NSpid:\t");

	if (pids)
		ARRAY_PUSH(census->v, census->n,
			   (struct resident){ .pid = (pid_t)strtol(pid, NULL, 10),
					      .parent = (pid_t)kernel_text_number(status, "PPid:"),
					      .uid = (uid_t)kernel_text_number(status, "Uid:"),
					      .contained = pids[strcspn(pids, "\t\n")] == '\t' });
}

/* A name can be faked. The kernel's word on who listens at a run's control socket cannot. */
static void mark_supervisor(struct census *census, const struct run *run)
{
	const struct sockaddr_un address = control_address(run->fd);
	AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	struct resident *supervisor;
	struct ucred peer;
	socklen_t len = sizeof(peer);

	if (connect(fd, (const struct sockaddr *)&address, sizeof(address)) == 0 &&
	    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &len) == 0 &&
	    (supervisor = find(census, peer.pid)))
		memcpy(supervisor->run, run->id, sizeof(run->id));
}

static void mark_supervisors(struct census *census, const struct state *state)
{
	AUTO_FREE char *path = path_join(state->path, "runs");
	DIR *runs = opendir(path);
	struct error err;

	if (!runs)
		return;
	for (const struct dirent *entry; (entry = readdir(runs));) {
		struct run run = RUN_INIT;

		if (run_open(&run, state, entry->d_name, &err) == 0 && run_status(&run) == RUN_LIVE)
			mark_supervisor(census, &run);
		run_close(&run);
	}
	closedir(runs);
}

void census_take(struct census *census)
{
	DIR *list = kernel_list_open(AT_FDCWD, "/proc");
	struct state state = STATE_INIT;
	struct error err;

	for (const char *pid; (pid = kernel_list_next(list));)
		add_resident(census, pid);
	if (census->n)
		qsort(census->v, census->n, sizeof(*census->v), by_pid);
	if (state_open(&state, false, &err) == 0)
		mark_supervisors(census, &state);
	state_close(&state);
}

void census_free(struct census *census)
{
	free(census->v);
	free(census->connections);
	strv_free(&census->networks);
}

/* A monitor is the supervisor's child too, but on the host. */
const char *census_run_of(const struct census *census, const struct resident *resident)
{
	for (int i = 0; i < ANCESTORS_MAX && resident && resident->contained; i++) {
		resident = find(census, resident->parent);
		if (resident && *resident->run)
			return resident->run;
	}
	return NULL;
}

void census_read_command(pid_t pid, struct strv *argv)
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

static void read_table(struct census *census, pid_t pid, const char *name)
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
			ARRAY_PUSH(census->connections, census->n_connections, c);
	}
}

static int by_inode(const void *left, const void *right)
{
	const struct connection *a = left, *b = right;

	return (a->inode > b->inode) - (a->inode < b->inode);
}

static void meet_network(struct census *census, pid_t pid)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/ns/net", pid);
	size_t known = census->n_connections;
	char name[64] = "";

	if (readlink(path, name, sizeof(name) - 1) < 0 || strv_contains(&census->networks, name))
		return;
	strv_push(&census->networks, name);
	read_table(census, pid, "tcp");
	read_table(census, pid, "tcp6");
	if (census->n_connections > known)
		qsort(census->connections, census->n_connections, sizeof(struct connection),
		      by_inode);
}

struct endpoint *census_read_peers(struct census *census, pid_t pid, size_t *n)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/fd", pid);
	DIR *list = kernel_list_open(AT_FDCWD, path);
	struct endpoint *peers = NULL;

	*n = 0;
	meet_network(census, pid);
	for (const char *fd; (fd = kernel_list_next(list));) {
		struct connection key, *found;
		char target[64] = "";

		if (readlinkat(dirfd(list), fd, target, sizeof(target) - 1) < 0 ||
		    !text_after(target, "socket:[") || census->n_connections == 0)
			continue;
		key.inode = strtoull(text_after(target, "socket:["), NULL, 10);
		found = bsearch(&key, census->connections, census->n_connections, sizeof(key),
				by_inode);
		if (found)
			ARRAY_PUSH(peers, *n, found->peer);
	}
	return peers;
}
