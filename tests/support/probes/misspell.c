/*
 * Preloaded, this misspells the module name in $MISSPELL on its way to the kernel, which then gives
 * the very answer of a kernel that lacks the module.
 */
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

static void misspell(const void *bytes, size_t len)
{
	const char *name = getenv("MISSPELL");
	char *found = name ? memmem(bytes, len, name, strlen(name)) : NULL;

	if (found)
		*found = 'X';
}

ssize_t sendto(int fd, const void *buf, size_t n, int flags, __CONST_SOCKADDR_ARG addr,
	       socklen_t addr_len)
{
	misspell(buf, n);
	return syscall(SYS_sendto, fd, buf, n, flags, addr, addr_len);
}

ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
	int domain = 0;
	socklen_t len = sizeof(domain);

	if (getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &domain, &len) == 0 && domain == AF_NETLINK)
		for (size_t i = 0; i < message->msg_iovlen; i++)
			misspell(message->msg_iov[i].iov_base, message->msg_iov[i].iov_len);
	return syscall(SYS_sendmsg, fd, message, flags);
}

int mount(const char *special_file, const char *dir, const char *fstype, unsigned long rwflag,
	  const void *data)
{
	char *type = strdup(fstype ? fstype : "");

	misspell(type, strlen(type));
	long r = syscall(SYS_mount, special_file, dir, type, rwflag, data);
	free(type);
	return (int)r;
}
