/*
 * In nft's words:
 *
 *	table ip agentrun {
 *		chain hold {
 *			type filter hook prerouting priority mangle; policy drop
 *			tcp flags & syn == 0 accept
 *			iif lo meta l4proto tcp tproxy to 127.0.0.1:1 accept
 *			ip daddr 192.0.0.1 udp dport 53 accept
 *			ip daddr 192.0.0.1 tcp dport 53 accept
 *			log group 1 snaplen 120 queue-threshold 1
 *		}
 *	}
 *
 * With NETNS_IPV6 there is a table ip6 like it, without the resolver. NETNS_UDP lifts the snaplen.
 *
 * A segment without SYN finds a connection that was admitted, or gets a reset. A SYN is admitted
 * by arriving on the loopback device, where only the router's raw socket can put it: nothing in a
 * packet, which the agent might imitate, marks it as approved.
 */
#include "netns/private.h"

#include <fcntl.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_log.h>
#include <netinet/ip.h>
#include <netinet/tcp.h>
#include <netlink/msg.h>
#include <stdbool.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/buf.h"
#include "base/netlink.h"
#include "netns/netns.h"

#define TABLE "agentrun"
#define CHAIN "hold"
#define PRIORITY_MANGLE (-150) /* after reassembly, before routing */
#define LOG_GROUP 1
#define LOG_SNAPLEN 120		 /* the longest IP and TCP headers */
#define CAPTURE_BUFFER (4 << 20) /* the kernel caps it at net.core.rmem_max */

#define ACTION "install the sandbox's packet rules"
#define NFTABLES "nftables (module nf_tables)"

#define MESSAGES_MAX 16
#define NESTS_MAX 8

/* nftables takes a transaction in one write. The rules are fixed, so an overflow is a bug. */
struct ruleset {
	struct buf bytes;
	const char *features[MESSAGES_MAX]; /* what each request needs of the kernel */
	size_t count;
	uint8_t family;	    /* of the table that is being added */
	struct nl_msg *msg; /* that is being written */
	struct nlattr *nests[NESTS_MAX];
	size_t depth;
};

static void put(struct ruleset *set, int type, const void *value, size_t len)
{
	if (nla_put(set->msg, type, (int)len, value) < 0)
		abort();
}

static void put_number(struct ruleset *set, int type, uint32_t number)
{
	put(set, type, &(uint32_t){ htonl(number) }, sizeof(uint32_t));
}

static void put_short(struct ruleset *set, int type, uint16_t number)
{
	put(set, type, &(uint16_t){ htons(number) }, sizeof(uint16_t));
}

static void put_text(struct ruleset *set, int type, const char *text)
{
	put(set, type, text, strlen(text) + 1);
}

static void nest(struct ruleset *set, int type)
{
	set->nests[set->depth++] = allocated(nla_nest_start(set->msg, NLA_F_NESTED | type));
}

static void unnest_to(struct ruleset *set, size_t depth)
{
	while (set->depth > depth)
		nla_nest_end(set->msg, set->nests[--set->depth]);
}

static void put_data(struct ruleset *set, int type, const void *value, size_t len)
{
	nest(set, type);
	put(set, NFTA_DATA_VALUE, value, len);
	unnest_to(set, set->depth - 1);
}

static void begin_message(struct ruleset *set, int type, int flags, struct nfgenmsg header)
{
	set->msg = allocated(nlmsg_alloc_simple(type, NLM_F_REQUEST | flags));
	if (nlmsg_append(set->msg, &header, sizeof(header), NLMSG_ALIGNTO) < 0)
		abort();
}

static void end_message(struct ruleset *set)
{
	unnest_to(set, 0);
	buf_add(&set->bytes, nlmsg_hdr(set->msg), nlmsg_hdr(set->msg)->nlmsg_len);
	nlmsg_free(take_ptr(set->msg));
}

static void mark_batch(struct ruleset *set, int type)
{
	begin_message(set, type, 0, (struct nfgenmsg){ .res_id = htons(NFNL_SUBSYS_NFTABLES) });
	end_message(set);
}

static void begin_request(struct ruleset *set, int type, int flags, const char *feature)
{
	if (set->count == MESSAGES_MAX)
		abort();
	set->features[set->count++] = feature;
	begin_message(set, NFNL_SUBSYS_NFTABLES << 8 | type, NLM_F_CREATE | NLM_F_ACK | flags,
		      (struct nfgenmsg){ .nfgen_family = set->family });
}

static void add_table(struct ruleset *set)
{
	begin_request(set, NFT_MSG_NEWTABLE, 0, NFTABLES);
	put_text(set, NFTA_TABLE_NAME, TABLE);
	end_message(set);
}

static void add_chain(struct ruleset *set)
{
	begin_request(set, NFT_MSG_NEWCHAIN, 0,
		      set->family == NFPROTO_IPV4 ?
			      "nftables for IPv4 (CONFIG_NF_TABLES_IPV4, module nf_tables)" :
			      "nftables for IPv6 (CONFIG_NF_TABLES_IPV6, module nf_tables)");
	put_text(set, NFTA_CHAIN_TABLE, TABLE);
	put_text(set, NFTA_CHAIN_NAME, CHAIN);
	put_text(set, NFTA_CHAIN_TYPE, "filter");
	put_number(set, NFTA_CHAIN_POLICY, NF_DROP);
	nest(set, NFTA_CHAIN_HOOK);
	put_number(set, NFTA_HOOK_HOOKNUM, NF_INET_PRE_ROUTING);
	put_number(set, NFTA_HOOK_PRIORITY, (uint32_t)PRIORITY_MANGLE);
	end_message(set);
}

static void begin_rule(struct ruleset *set, const char *feature)
{
	begin_request(set, NFT_MSG_NEWRULE, NLM_F_APPEND, feature);
	put_text(set, NFTA_RULE_TABLE, TABLE);
	put_text(set, NFTA_RULE_CHAIN, CHAIN);
	nest(set, NFTA_RULE_EXPRESSIONS);
}

/* It ends where the next one begins, or with the rule. */
static void begin_expression(struct ruleset *set, const char *name)
{
	unnest_to(set, 1);
	nest(set, NFTA_LIST_ELEM);
	put_text(set, NFTA_EXPR_NAME, name);
	nest(set, NFTA_EXPR_DATA);
}

/* Loads and tests all go through the first register. */
static void load_meta(struct ruleset *set, enum nft_meta_keys key)
{
	begin_expression(set, "meta");
	put_number(set, NFTA_META_KEY, key);
	put_number(set, NFTA_META_DREG, NFT_REG_1);
}

static void load_header(struct ruleset *set, enum nft_payload_bases base, uint32_t offset,
			uint32_t len)
{
	begin_expression(set, "payload");
	put_number(set, NFTA_PAYLOAD_BASE, base);
	put_number(set, NFTA_PAYLOAD_OFFSET, offset);
	put_number(set, NFTA_PAYLOAD_LEN, len);
	put_number(set, NFTA_PAYLOAD_DREG, NFT_REG_1);
}

static void load_value(struct ruleset *set, enum nft_registers reg, const void *value, size_t len)
{
	begin_expression(set, "immediate");
	put_number(set, NFTA_IMMEDIATE_DREG, reg);
	put_data(set, NFTA_IMMEDIATE_DATA, value, len);
}

static void mask_byte(struct ruleset *set, uint8_t mask)
{
	begin_expression(set, "bitwise");
	put_number(set, NFTA_BITWISE_SREG, NFT_REG_1);
	put_number(set, NFTA_BITWISE_DREG, NFT_REG_1);
	put_number(set, NFTA_BITWISE_LEN, 1);
	put_data(set, NFTA_BITWISE_MASK, &mask, 1);
	put_data(set, NFTA_BITWISE_XOR, &(uint8_t){ 0 }, 1);
}

static void require(struct ruleset *set, const void *value, size_t len)
{
	begin_expression(set, "cmp");
	put_number(set, NFTA_CMP_SREG, NFT_REG_1);
	put_number(set, NFTA_CMP_OP, NFT_CMP_EQ);
	put_data(set, NFTA_CMP_DATA, value, len);
}

static void require_protocol(struct ruleset *set, uint8_t protocol)
{
	load_meta(set, NFT_META_L4PROTO);
	require(set, &protocol, sizeof(protocol));
}

static void end_with_accept(struct ruleset *set)
{
	begin_expression(set, "immediate");
	put_number(set, NFTA_IMMEDIATE_DREG, NFT_REG_VERDICT);
	nest(set, NFTA_IMMEDIATE_DATA);
	nest(set, NFTA_DATA_VERDICT);
	put_number(set, NFTA_VERDICT_CODE, NF_ACCEPT);
	end_message(set);
}

static void pass_established(struct ruleset *set)
{
	const uint8_t clear = 0;

	begin_rule(set, NFTABLES);
	require_protocol(set, IPPROTO_TCP);
	load_header(set, NFT_PAYLOAD_TRANSPORT_HEADER, offsetof(struct tcphdr, th_flags), 1);
	mask_byte(set, TH_SYN);
	require(set, &clear, sizeof(clear));
	end_with_accept(set);
}

static void divert_admitted(struct ruleset *set)
{
	const uint32_t loopback = LINK_LOOPBACK_INDEX;
	const uint32_t addr = htonl(RULES_LISTENER_ADDR);
	const uint16_t port = htons(RULES_LISTENER_PORT);

	begin_rule(set, "nftables tproxy (module nft_tproxy)");
	load_meta(set, NFT_META_IIF);
	require(set, &loopback, sizeof(loopback));
	require_protocol(set, IPPROTO_TCP);
	if (set->family == NFPROTO_IPV4)
		load_value(set, NFT_REG_1, &addr, sizeof(addr));
	else
		load_value(set, NFT_REG_1, &in6addr_loopback, sizeof(in6addr_loopback));
	load_value(set, NFT_REG_2, &port, sizeof(port));
	begin_expression(set, "tproxy");
	put_number(set, NFTA_TPROXY_FAMILY, set->family);
	put_number(set, NFTA_TPROXY_REG_ADDR, NFT_REG_1);
	put_number(set, NFTA_TPROXY_REG_PORT, NFT_REG_2);
	end_with_accept(set);
}

static void pass_resolver(struct ruleset *set, uint8_t protocol)
{
	const uint32_t addr = htonl(NETNS_ROUTER_ADDR);
	const uint16_t port = htons(NETNS_DNS_PORT);

	begin_rule(set, NFTABLES);
	load_header(set, NFT_PAYLOAD_NETWORK_HEADER, offsetof(struct iphdr, daddr), sizeof(addr));
	require(set, &addr, sizeof(addr));
	require_protocol(set, protocol);
	/* UDP keeps its ports where TCP does. */
	load_header(set, NFT_PAYLOAD_TRANSPORT_HEADER, offsetof(struct tcphdr, th_dport),
		    sizeof(port));
	require(set, &port, sizeof(port));
	end_with_accept(set);
}

static void log_the_rest(struct ruleset *set, bool whole)
{
	begin_rule(set, "nftables log (modules nft_log and nfnetlink_log)");
	begin_expression(set, "log");
	put_short(set, NFTA_LOG_GROUP, LOG_GROUP);
	if (!whole)
		put_number(set, NFTA_LOG_SNAPLEN, LOG_SNAPLEN);
	put_short(set, NFTA_LOG_QTHRESHOLD, 1); /* at once, not in batches */
	end_message(set);
}

static void add_family(struct ruleset *set, uint8_t family, unsigned features)
{
	set->family = family;
	add_table(set);
	add_chain(set);
	pass_established(set);
	divert_admitted(set);
	if (family == NFPROTO_IPV4) {
		pass_resolver(set, IPPROTO_UDP);
		pass_resolver(set, IPPROTO_TCP);
	}
	log_the_rest(set, features & NETNS_UDP);
}

static int load_rules(unsigned features, struct netlink *nl, struct error *err)
{
	struct ruleset set = { 0 };
	int r;

	mark_batch(&set, NFNL_MSG_BATCH_BEGIN);
	add_family(&set, NFPROTO_IPV4, features);
	if (features & NETNS_IPV6)
		add_family(&set, NFPROTO_IPV6, features);
	mark_batch(&set, NFNL_MSG_BATCH_END);

	r = netlink_check(nl, nl_sendto(nl->sock, set.bytes.data, set.bytes.len), ACTION, NULL,
			  err);
	/* The kernel acknowledges the requests in order. */
	for (size_t i = 0; r == 0 && i < set.count; i++)
		r = netlink_check(nl, nl_wait_for_ack(nl->sock), ACTION, set.features[i], err);
	buf_free(&set.bytes);
	return r;
}

static int subscribe(struct netlink *nl, struct error *err)
{
	const struct nfulnl_msg_config_cmd bind = { .command = NFULNL_CFG_CMD_BIND };
	const int fd = nl_socket_get_fd(nl->sock), on = 1, size = CAPTURE_BUFFER;
	struct nfgenmsg group = { .res_id = htons(LOG_GROUP) };
	struct nl_msg *msg;

	/* A full socket then loses only what does not fit, rather than all until it is emptied. */
	if (setsockopt(fd, SOL_NETLINK, NETLINK_NO_ENOBUFS, &on, sizeof(on)) < 0 ||
	    setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &size, sizeof(size)) < 0)
		return fail_errno(err, "cannot size the socket for held packets");
	msg = netlink_request(NFNL_SUBSYS_ULOG << 8 | NFULNL_MSG_CONFIG, &group, sizeof(group),
			      NFULA_CFG_CMD, &bind, sizeof(bind));
	return netlink_check(nl, nl_send_sync(nl->sock, msg), "listen for held packets",
			     "netfilter log (module nfnetlink_log)", err);
}

/*
 * One socket loads the rules and then receives the packets, since closing a netfilter socket just
 * after a commit waits for RCU. Its next owner can change nothing with it: the kernel checks the
 * sender's capabilities at each request.
 */
int rules_install(unsigned features, int *capture_fd, struct error *err)
{
	AUTO_NETLINK struct netlink nl = { 0 };
	int r = netlink_check(&nl, netlink_open(&nl, NETLINK_NETFILTER), ACTION, NFTABLES, err);

	if (r < 0)
		return r;
	nl_socket_disable_seq_check(nl.sock); /* libnl does not number the transaction's messages */
	r = load_rules(features, &nl, err) ?: subscribe(&nl, err);
	if (r == 0 && (*capture_fd = fcntl(nl_socket_get_fd(nl.sock), F_DUPFD_CLOEXEC, 0)) < 0)
		return fail_errno(err, "cannot keep the socket for held packets");
	return r;
}
