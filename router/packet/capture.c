#include "router/packet/capture.h"

#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_log.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <sys/socket.h>

#include "router/packet/packet.h"

/* A message holds one packet, and a few small attributes. */
#define MESSAGE_MAX (UINT16_MAX + 1024)

static bool find_payload(struct cursor in, struct cursor *payload)
{
	struct nlmsghdr header;
	struct nlattr attr;

	if (!cursor_copy(&in, &header, sizeof(header)) ||
	    header.nlmsg_type != (NFNL_SUBSYS_ULOG << 8 | NFULNL_MSG_PACKET) ||
	    !cursor_skip(&in, sizeof(struct nfgenmsg)))
		return false;
	while (cursor_copy(&in, &attr, sizeof(attr)) && attr.nla_len >= sizeof(attr) &&
	       cursor_sub(&in, attr.nla_len - sizeof(attr), payload)) {
		if (attr.nla_type == NFULA_PAYLOAD)
			return true;
		if (!cursor_skip(&in, (size_t)(NLA_ALIGN(attr.nla_len) - attr.nla_len)))
			break;
	}
	return false;
}

int capture_read(int capture_fd, struct capture_packet *out)
{
	static uint8_t message[MESSAGE_MAX];
	struct cursor payload;
	ssize_t n = recv(capture_fd, message, sizeof(message), 0);

	if (n < 0)
		return -errno;
	if (!find_payload(cursor_of(message, (size_t)n), &payload) || !packet_parse(payload, out))
		return -ENOMSG;
	return 0;
}

uint32_t capture_lost(int capture_fd)
{
	uint32_t info[SK_MEMINFO_VARS] = { 0 };
	socklen_t len = sizeof(info);

	(void)getsockopt(capture_fd, SOL_SOCKET, SO_MEMINFO, info, &len);
	return info[SK_MEMINFO_DROPS];
}

/* `route_to` only picks the device: the packet keeps the addresses in its header. */
static int inject(int fd, const struct packet *packet, const struct addr *route_to)
{
	struct sockaddr_storage to;
	struct iovec parts[] = { { (void *)packet->bytes, packet->len },
				 { (void *)packet->payload.at, packet->payload.left } };
	const struct msghdr message = {
		.msg_name = &to,
		.msg_namelen = endpoint_to_sockaddr(&(struct endpoint){ *route_to, 0 }, &to),
		.msg_iov = parts,
		.msg_iovlen = ARRAY_LEN(parts),
	};

	return sendmsg(fd, &message, 0) < 0 ? -errno : 0;
}

static int send_error(int fd, const struct capture_packet *packet, enum packet_error error)
{
	struct packet answer;

	packet_unreachable(packet, error, &answer);
	return inject(fd, &answer, &packet->src);
}

int capture_admit(int inject_fd, const struct capture_packet *syn)
{
	struct packet again;

	if (syn->kind != CAPTURE_TCP)
		return -EINVAL;
	packet_syn(syn, &again);
	return inject(inject_fd, &again, &syn->dst);
}

int capture_refuse(int inject_fd, const struct capture_packet *packet)
{
	static const enum packet_error errors[] = {
		[CAPTURE_UDP] = PACKET_NO_PORT,
		[CAPTURE_ICMP] = PACKET_NO_HOST,
		[CAPTURE_OTHER] = PACKET_NO_PROTOCOL,
	};
	struct packet reset;

	if (packet->kind != CAPTURE_TCP)
		return send_error(inject_fd, packet, errors[packet->kind]);
	packet_reset(packet, &reset);
	return inject(inject_fd, &reset, &packet->src);
}

int capture_unreachable(int inject_fd, const struct capture_packet *packet)
{
	return send_error(inject_fd, packet, PACKET_NO_HOST);
}

int capture_reply(int inject_fd, const struct capture_packet *datagram, const void *payload,
		  size_t len)
{
	struct packet answer;

	packet_reply(datagram, cursor_of(payload, len), &answer);
	return inject(inject_fd, &answer, &datagram->src);
}
