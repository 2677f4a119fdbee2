#include "router/packet/packet.h"

#include <netinet/icmp6.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/ip_icmp.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>
#include <string.h>

#include "protocol/network.h"

#define IP_HEADER 20
#define IP6_HEADER 40
#define TCP_HEADER 20
#define UDP_HEADER 8
#define ICMP_HEADER 8
#define ICMP_EXTENDED_ECHO 42
#define ICMP6_EXTENDED_ECHO 160

static bool parse_ports(struct cursor *in, struct capture_packet *p)
{
	return cursor_be16(in, &p->src_port) && cursor_be16(in, &p->dst_port);
}

/* Each of these returns the length of the header it read, or 0 to ignore the packet. */
static size_t parse_tcp(struct cursor in, struct capture_packet *p)
{
	uint8_t words, flags;

	p->kind = CAPTURE_TCP;
	if (!parse_ports(&in, p) || !cursor_be32(&in, &p->seq) || !cursor_skip(&in, 4) ||
	    !cursor_u8(&in, &words) || !cursor_u8(&in, &flags) ||
	    (flags & (TH_SYN | TH_ACK | TH_RST | TH_FIN)) != TH_SYN)
		return 0;

	size_t len = (size_t)(words >> 4) * 4;
	return len >= TCP_HEADER ? len : 0;
}

static size_t parse_udp(struct cursor in, struct capture_packet *p)
{
	uint16_t len;

	p->kind = CAPTURE_UDP;
	if (!parse_ports(&in, p) || !cursor_be16(&in, &len) || !cursor_skip(&in, 2))
		return 0;
	if (len < UDP_HEADER || !cursor_sub(&in, len - UDP_HEADER, &p->payload))
		p->payload = cursor_of(NULL, 0);
	return UDP_HEADER;
}

/* Other types are the kernel's own, such as its complaint about a DNS answer that came late. */
static size_t parse_icmp(struct cursor in, struct capture_packet *p)
{
	uint8_t type;

	p->kind = CAPTURE_ICMP;
	if (!cursor_u8(&in, &type))
		return 0;
	if (p->protocol == IPPROTO_ICMPV6)
		return type == ICMP6_ECHO_REQUEST || type == ICMP6_EXTENDED_ECHO ? ICMP_HEADER : 0;
	return type == ICMP_ECHO || type == ICMP_EXTENDED_ECHO ? ICMP_HEADER : 0;
}

static size_t parse_transport(struct cursor in, struct capture_packet *p)
{
	switch (p->protocol) {
	case IPPROTO_TCP:
		return parse_tcp(in, p);
	case IPPROTO_UDP:
		return parse_udp(in, p);
	case IPPROTO_ICMP:
	case IPPROTO_ICMPV6:
		return parse_icmp(in, p);
	case IPPROTO_IGMP:    /* the kernel announces each multicast group that a program joins */
	case IPPROTO_HOPOPTS: /* likewise, in IPv6; the agent has no right to send this header */
		return 0;
	default:
		/* The eight bytes that an ICMP error must quote, and more for SCTP's sake. */
		p->kind = CAPTURE_OTHER;
		return cursor_left(&in) < TCP_HEADER ? cursor_left(&in) : TCP_HEADER;
	}
}

static bool parse_v4(struct cursor *in, struct capture_packet *p)
{
	uint32_t src, dst;
	uint16_t fragment;
	uint8_t version;

	if (!cursor_u8(in, &version) || !cursor_skip(in, 5) || !cursor_be16(in, &fragment) ||
	    !cursor_skip(in, 1) || !cursor_u8(in, &p->protocol) || !cursor_skip(in, 2) ||
	    !cursor_be32(in, &src) || !cursor_be32(in, &dst))
		return false;
	p->ip_len = (uint8_t)((version & 0xf) * 4);
	p->src = addr_from_v4(src);
	p->dst = addr_from_v4(dst);
	return version >> 4 == IPVERSION && p->ip_len >= IP_HEADER &&
	       cursor_skip(in, p->ip_len - IP_HEADER) && !(fragment & IP_OFFMASK) &&
	       src == NETNS_SANDBOX_ADDR;
}

/* An extension header is taken for the protocol, and so refused. */
static bool parse_v6(struct cursor *in, struct capture_packet *p)
{
	static const struct addr sandbox = { { NETNS_SANDBOX_ADDR6 } };
	uint8_t version;

	p->ip_len = IP6_HEADER;
	return cursor_u8(in, &version) && version >> 4 == 6 && cursor_skip(in, 5) &&
	       cursor_u8(in, &p->protocol) && cursor_skip(in, 1) &&
	       cursor_copy(in, &p->src, sizeof(p->src)) &&
	       cursor_copy(in, &p->dst, sizeof(p->dst)) && addr_equal(&p->src, &sandbox) &&
	       !addr_is_v4(&p->dst);
}

bool packet_parse(struct cursor in, struct capture_packet *out)
{
	struct capture_packet p = { 0 };
	struct cursor whole = in;

	if (!parse_v4(&in, &p)) {
		in = whole;
		if (!parse_v6(&in, &p))
			return false;
	}

	size_t transport_len = parse_transport(in, &p);
	p.head_len = (uint8_t)(p.ip_len + transport_len);
	if (transport_len == 0 || !cursor_copy(&whole, p.head, p.head_len))
		return false;
	*out = p;
	return true;
}

/* RFC 1071. Every header here has an even length, but what ends a packet may not. */
static uint32_t add_words(uint32_t sum, const void *data, size_t len)
{
	const uint8_t *bytes = data;

	for (size_t i = 0; i < len; i++)
		sum += i % 2 ? bytes[i] : (uint32_t)bytes[i] << 8;
	return sum;
}

static size_t header_len(const struct addr *addr)
{
	return addr_is_v4(addr) ? IP_HEADER : IP6_HEADER;
}

/* Leaves room for the IP header of an answer to `held`, and puts the next header after it. */
static void start(struct packet *out, const struct capture_packet *held, const void *header,
		  size_t len)
{
	memcpy(out->bytes + header_len(&held->src), header, len);
	out->len = header_len(&held->src) + len;
	out->payload = cursor_of(NULL, 0);
}

static void put_header(struct packet *out, uint8_t protocol, const struct addr *src,
		       const struct addr *dst, size_t payload_len)
{
	const struct ip v4 = { .ip_v = IPVERSION,
			       .ip_hl = IP_HEADER / 4,
			       .ip_len = htons((uint16_t)(IP_HEADER + payload_len)),
			       .ip_ttl = IPDEFTTL,
			       .ip_p = protocol,
			       .ip_src = { htonl(addr_to_v4(src)) },
			       .ip_dst = { htonl(addr_to_v4(dst)) } };
	struct ip6_hdr v6 = { .ip6_flow = htonl(6U << 28),
			      .ip6_plen = htons((uint16_t)payload_len),
			      .ip6_nxt = protocol,
			      .ip6_hlim = IPDEFTTL };

	memcpy(&v6.ip6_src, src, sizeof(*src));
	memcpy(&v6.ip6_dst, dst, sizeof(*dst));
	memcpy(out->bytes, addr_is_v4(src) ? (const void *)&v4 : &v6, header_len(src));
}

/*
 * Fills in the IP header, and the checksum `at` bytes after it. The 0xffff in a mapped address is
 * zero to this arithmetic, so one pseudo-header serves both families.
 */
static void finish(struct packet *out, uint8_t protocol, const struct addr *src,
		   const struct addr *dst, size_t at)
{
	uint8_t *next = out->bytes + header_len(src);
	size_t next_len = out->len - header_len(src), len = next_len + out->payload.left;
	uint32_t sum = 0;

	put_header(out, protocol, src, dst, len);
	next[at] = next[at + 1] = 0;
	if (protocol != IPPROTO_ICMP) {
		sum = add_words(protocol + (uint32_t)len, src, sizeof(*src));
		sum = add_words(sum, dst, sizeof(*dst));
	}
	sum = add_words(add_words(sum, next, next_len), out->payload.at, out->payload.left);
	while (sum >> 16)
		sum = (sum & 0xffff) + (sum >> 16);
	if (sum == 0xffff && protocol == IPPROTO_UDP)
		sum = 0; /* a checksum of zero would mean that there is none */
	next[at] = (uint8_t)(~sum >> 8);
	next[at + 1] = (uint8_t)~sum;
}

/* The held copy's checksum is unfinished: veth leaves that to hardware that is not there. */
void packet_syn(const struct capture_packet *syn, struct packet *out)
{
	start(out, syn, syn->head + syn->ip_len, (size_t)(syn->head_len - syn->ip_len));
	finish(out, IPPROTO_TCP, &syn->src, &syn->dst, offsetof(struct tcphdr, th_sum));
}

void packet_reset(const struct capture_packet *syn, struct packet *out)
{
	const struct tcphdr reset = { .th_sport = htons(syn->dst_port),
				      .th_dport = htons(syn->src_port),
				      .th_ack = htonl(syn->seq + 1),
				      .th_off = TCP_HEADER / 4,
				      .th_flags = TH_RST | TH_ACK };

	start(out, syn, &reset, TCP_HEADER);
	finish(out, IPPROTO_TCP, &syn->dst, &syn->src, offsetof(struct tcphdr, th_sum));
}

/* The packet's destination would not do as the source: it may be a group or a broadcast. */
void packet_unreachable(const struct capture_packet *packet, enum packet_error error,
			struct packet *out)
{
	static const struct {
		uint8_t v4[ICMP_HEADER], v6[ICMP_HEADER];
	} headers[] = {
		[PACKET_NO_PORT] = { { ICMP_DEST_UNREACH, ICMP_PORT_UNREACH },
				     { ICMP6_DST_UNREACH, ICMP6_DST_UNREACH_NOPORT } },
		/* Of the IPv4 codes that mean EHOSTUNREACH, this is one that UDP heeds too. */
		[PACKET_NO_HOST] = { { ICMP_DEST_UNREACH, ICMP_PKT_FILTERED },
				     { ICMP6_DST_UNREACH, ICMP6_DST_UNREACH_ADDR } },
		[PACKET_NO_PROTOCOL] = { { ICMP_DEST_UNREACH, ICMP_PROT_UNREACH },
					 { ICMP6_DST_UNREACH, ICMP6_DST_UNREACH_ADMIN } },
	};
	const bool v4 = addr_is_v4(&packet->src);
	const struct addr router =
		v4 ? addr_from_v4(NETNS_ROUTER_ADDR) : (struct addr){ { NETNS_ROUTER_ADDR6 } };

	start(out, packet, v4 ? headers[error].v4 : headers[error].v6, ICMP_HEADER);
	memcpy(out->bytes + out->len, packet->head, packet->head_len);
	out->len += packet->head_len;
	finish(out, v4 ? IPPROTO_ICMP : IPPROTO_ICMPV6, &router, &packet->src,
	       offsetof(struct icmphdr, checksum));
}

void packet_reply(const struct capture_packet *datagram, struct cursor payload, struct packet *out)
{
	const struct udphdr header = { .uh_sport = htons(datagram->dst_port),
				       .uh_dport = htons(datagram->src_port),
				       .uh_ulen = htons((uint16_t)(UDP_HEADER + payload.left)) };

	start(out, datagram, &header, UDP_HEADER);
	out->payload = payload;
	finish(out, IPPROTO_UDP, &datagram->dst, &datagram->src, offsetof(struct udphdr, uh_sum));
}
