#include "base/netlink.h"

#include <netlink/msg.h>
#include <string.h>

#include "base/alloc.h"

static int on_refusal(struct sockaddr_nl *from, struct nlmsgerr *message, void *arg)
{
	((struct netlink *)arg)->refusal = -message->error;
	return NL_STOP;
}

/* nl_connect() would derive the port from the pid, which is 1 in every router on the host. */
int netlink_open(struct netlink *nl, int protocol)
{
	const struct sockaddr_nl any_port = { .nl_family = AF_NETLINK };
	AUTO_CLOSE int fd = -1;

	*nl = (struct netlink){ .sock = allocated(nl_socket_alloc()) };
	fd = socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, protocol);
	if (fd < 0 || bind(fd, (const struct sockaddr *)&any_port, sizeof(any_port)) < 0 ||
	    nl_socket_set_fd(nl->sock, protocol, fd) < 0)
		return -(nl->refusal = errno);
	fd = -1; /* libnl closes it */
	nl_socket_disable_msg_peek(nl->sock);
	nl_socket_modify_err_cb(nl->sock, NL_CB_CUSTOM, on_refusal, nl);
	return 0;
}

void netlink_close(struct netlink *nl)
{
	nl_socket_free(take_ptr(nl->sock));
}

int netlink_check(struct netlink *nl, int result, const char *action, const char *feature,
		  struct error *err)
{
	const int code = nl->refusal;

	nl->refusal = 0;
	if (result >= 0)
		return 0;
	if (feature && (code == EOPNOTSUPP || code == ENOENT || code == EPROTONOSUPPORT ||
			code == EAFNOSUPPORT || code == EINVAL))
		return fail(
			err, EOPNOTSUPP,
			"cannot %s: this kernel lacks %s; load it with modprobe, as root on the host",
			action, feature);
	return fail(err, code ?: EIO, "cannot %s: %s", action,
		    code ? strerror(code) : nl_geterror(result));
}

struct nl_msg *netlink_request(int type, void *header, size_t header_len, int attribute,
			       const void *value, size_t value_len)
{
	struct nl_msg *msg = nlmsg_alloc_simple(type, 0);

	if (!msg || nlmsg_append(msg, header, header_len, NLMSG_ALIGNTO) < 0 ||
	    nla_put(msg, attribute, (int)value_len, value) < 0)
		out_of_memory();
	return msg;
}
