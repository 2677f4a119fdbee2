#include "docker/listener.h"

#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/alloc.h"
#include "base/procfs.h"
#include "base/text.h"
#include "base/tree.h"
#include "docker/engine.h"
#include "docker/folders.h"
#include "docker/resource.h"

#define FOLDER_PREFIX "/agentrun-docker-"
#define TEMPORARY_PATH_MAX 64 /* leaves room in a socket's address */
#define CONNECTIONS_MAX 4096
#define RETRY_ACCEPT_US 10000

static size_t n_connections;

static void remove_folder(const char *path)
{
	struct error err;

	if (tree_remove(AT_FDCWD, path, &err) < 0)
		engine_warn("%s", err.text);
}

int folder_make(struct error *err)
{
	AUTO_FREE char *real = realpath(getenv("TMPDIR") ?: "/tmp", NULL);
	AUTO_FREE char *prefix = xasprintf(
		"%s" FOLDER_PREFIX, real && strlen(real) <= TEMPORARY_PATH_MAX ? real : "/tmp");

	folder_sweep(prefix, remove_folder);
	return folder_make_locked(prefix, &engine.folder, err);
}

void folder_remove(void)
{
	if (engine.folder)
		remove_folder(engine.folder);
}

static bool is_abandoned(const struct sockaddr_un *address)
{
	AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	struct stat st;

	return lstat(address->sun_path, &st) == 0 && S_ISSOCK(st.st_mode) &&
	       st.st_uid == geteuid() &&
	       connect(fd, (const struct sockaddr *)address, sizeof(*address)) < 0 &&
	       errno == ECONNREFUSED;
}

int listener_open(struct error *err)
{
	AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	if (strlen(engine.socket) >= sizeof(address.sun_path))
		return fail(err, ENAMETOOLONG, "%s is too long for a socket: the most is %zu bytes",
			    engine.socket, sizeof(address.sun_path) - 1);
	memcpy(address.sun_path, engine.socket, strlen(engine.socket));
	if (is_abandoned(&address))
		(void)unlink(engine.socket);
	if (fd < 0 || fchmod(fd, 0600) < 0 ||
	    bind(fd, (const struct sockaddr *)&address, sizeof(address)) < 0 ||
	    listen(fd, SOMAXCONN) < 0)
		return fail_errno(err, "cannot listen on %s", engine.socket);
	return take_fd(&fd);
}

/* In how many pid namespaces the process is; 0 if that cannot be told. */
static size_t depth_of(pid_t pid)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/status", (int)pid);
	AUTO_FREE char *status = procfs_read(AT_FDCWD, path);
	size_t n = 0;

	for (const char *at = procfs_find(status, "NSpid:"); at && *at && *at != '\n'; at++)
		n += ascii_is_digit(at[0]) && !ascii_is_digit(at[1]);
	return n;
}

/* A sandbox has our uid too, but a pid namespace below ours. */
static bool is_caller(int fd)
{
	static size_t own_depth;
	struct ucred peer;
	socklen_t len = sizeof(peer);

	own_depth = own_depth ?: depth_of(getpid());
	return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &len) == 0 && peer.uid == geteuid() &&
	       own_depth > 0 && depth_of(peer.pid) == own_depth;
}

static void serve(void *fd)
{
	resources_serve((int)(intptr_t)fd);
	n_connections--;
}

void listener_accept(int listener)
{
	const int fd =
		n_connections < CONNECTIONS_MAX ? accept4(listener, NULL, NULL, SOCK_CLOEXEC) : -1;

	if (fd < 0)
		(void)UNLOCKED(usleep(RETRY_ACCEPT_US));
	else if (is_caller(fd) && engine_thread(serve, (void *)(intptr_t)fd, NULL) == 0)
		n_connections++;
	else
		close(fd);
}

void listener_close(int *listener)
{
	(void)unlink(engine.socket);
	close_fd(listener);
}
