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
#include <libnftnl/chain.h>
#include <libnftnl/common.h>
#include <libnftnl/expr.h>
#include <libnftnl/rule.h>
#include <libnftnl/table.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_log.h>
#include <netinet/ip.h>
#include <netinet/tcp.h>
#include <stdbool.h>
#include <stdlib.h>

#include "base/alloc.h"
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
#define MESSAGE_SIZE_MAX 1024

/* nftables takes a transaction in one write. The rules are fixed, so an overflow is a bug. */
struct ruleset {
	_Alignas(struct nlmsghdr) char bytes[MESSAGES_MAX * MESSAGE_SIZE_MAX];
	const char *features[MESSAGES_MAX]; /* what each message needs of the kernel */
	size_t len, count;
	uint16_t family; /* of the table that is being added */
};

static struct nlmsghdr *request(struct ruleset *set, uint16_t type, uint16_t flags)
{
	return nftnl_nlmsg_build_hdr(set->bytes + set->len, type, set->family,
				     NLM_F_CREATE | NLM_F_ACK | flags, 0);
}

static void finish_message(struct ruleset *set, const char *feature)
{
	const struct nlmsghdr *header = (void *)(set->bytes + set->len);

	if (header->nlmsg_len > MESSAGE_SIZE_MAX || set->count == MESSAGES_MAX)
		abort();
	set->len += NLMSG_ALIGN(header->nlmsg_len);
	set->features[set->count++] = feature;
}

static void add_table(struct ruleset *set)
{
	struct nftnl_table *table = allocated(nftnl_table_alloc());

	nftnl_table_set_str(table, NFTNL_TABLE_NAME, TABLE);
	nftnl_table_nlmsg_build_payload(request(set, NFT_MSG_NEWTABLE, 0), table);
	nftnl_table_free(table);
	finish_message(set, NFTABLES);
}

static void add_chain(struct ruleset *set)
{
	struct nftnl_chain *chain = allocated(nftnl_chain_alloc());

	nftnl_chain_set_str(chain, NFTNL_CHAIN_TABLE, TABLE);
	nftnl_chain_set_str(chain, NFTNL_CHAIN_NAME, CHAIN);
	nftnl_chain_set_str(chain, NFTNL_CHAIN_TYPE, "filter");
	nftnl_chain_set_u32(chain, NFTNL_CHAIN_HOOKNUM, NF_INET_PRE_ROUTING);
	nftnl_chain_set_s32(chain, NFTNL_CHAIN_PRIO, PRIORITY_MANGLE);
	nftnl_chain_set_u32(chain, NFTNL_CHAIN_POLICY, NF_DROP);
	nftnl_chain_nlmsg_build_payload(request(set, NFT_MSG_NEWCHAIN, 0), chain);
	nftnl_chain_free(chain);
	finish_message(set, set->family == NFPROTO_IPV4 ?
				    "nftables for IPv4 (CONFIG_NF_TABLES_IPV4, module nf_tables)" :
				    "nftables for IPv6 (CONFIG_NF_TABLES_IPV6, module nf_tables)");
}

static struct nftnl_rule *rule_new(void)
{
	struct nftnl_rule *rule = allocated(nftnl_rule_alloc());

	nftnl_rule_set_str(rule, NFTNL_RULE_TABLE, TABLE);
	nftnl_rule_set_str(rule, NFTNL_RULE_CHAIN, CHAIN);
	return rule;
}

/* Moves `rule` into the transaction. */
static void add_rule(struct ruleset *set, struct nftnl_rule *rule, const char *feature)
{
	nftnl_rule_nlmsg_build_payload(request(set, NFT_MSG_NEWRULE, NLM_F_APPEND), rule);
	nftnl_rule_free(rule);
	finish_message(set, feature);
}

static struct nftnl_expr *add_expr(struct nftnl_rule *rule, const char *name)
{
	struct nftnl_expr *expr = allocated(nftnl_expr_alloc(name));

	nftnl_rule_add_expr(rule, expr);
	return expr;
}

/* Loads and tests all go through the first register. */
static void load_meta(struct nftnl_rule *rule, enum nft_meta_keys key)
{
	struct nftnl_expr *expr = add_expr(rule, "meta");

	nftnl_expr_set_u32(expr, NFTNL_EXPR_META_KEY, key);
	nftnl_expr_set_u32(expr, NFTNL_EXPR_META_DREG, NFT_REG_1);
}

static void load_header(struct nftnl_rule *rule, enum nft_payload_bases base, uint32_t offset,
			uint32_t len)
{
	struct nftnl_expr *expr = add_expr(rule, "payload");

	nftnl_expr_set_u32(expr, NFTNL_EXPR_PAYLOAD_BASE, base);
	nftnl_expr_set_u32(expr, NFTNL_EXPR_PAYLOAD_OFFSET, offset);
	nftnl_expr_set_u32(expr, NFTNL_EXPR_PAYLOAD_LEN, len);
	nftnl_expr_set_u32(expr, NFTNL_EXPR_PAYLOAD_DREG, NFT_REG_1);
}

static void load_value(struct nftnl_rule *rule, enum nft_registers reg, const void *value,
		       uint32_t len)
{
	struct nftnl_expr *expr = add_expr(rule, "immediate");

	nftnl_expr_set_u32(expr, NFTNL_EXPR_IMM_DREG, reg);
	nftnl_expr_set(expr, NFTNL_EXPR_IMM_DATA, value, len);
}

static void mask_byte(struct nftnl_rule *rule, uint8_t mask)
{
	struct nftnl_expr *expr = add_expr(rule, "bitwise");

	nftnl_expr_set_u32(expr, NFTNL_EXPR_BITWISE_SREG, NFT_REG_1);
	nftnl_expr_set_u32(expr, NFTNL_EXPR_BITWISE_DREG, NFT_REG_1);
	nftnl_expr_set_u32(expr, NFTNL_EXPR_BITWISE_LEN, 1);
	nftnl_expr_set_u8(expr, NFTNL_EXPR_BITWISE_MASK, mask);
	nftnl_expr_set_u8(expr, NFTNL_EXPR_BITWISE_XOR, 0);
}

static void require(struct nftnl_rule *rule, const void *value, uint32_t len)
{
	struct nftnl_expr *expr = add_expr(rule, "cmp");

	nftnl_expr_set_u32(expr, NFTNL_EXPR_CMP_SREG, NFT_REG_1);
	nftnl_expr_set_u32(expr, NFTNL_EXPR_CMP_OP, NFT_CMP_EQ);
	nftnl_expr_set(expr, NFTNL_EXPR_CMP_DATA, value, len);
}

static void require_protocol(struct nftnl_rule *rule, uint8_t protocol)
{
	load_meta(rule, NFT_META_L4PROTO);
	require(rule, &protocol, sizeof(protocol));
}

static void then_accept(struct nftnl_rule *rule)
{
	struct nftnl_expr *expr = add_expr(rule, "immediate");

	nftnl_expr_set_u32(expr, NFTNL_EXPR_IMM_DREG, NFT_REG_VERDICT);
	nftnl_expr_set_u32(expr, NFTNL_EXPR_IMM_VERDICT, NF_ACCEPT);
}

static void pass_established(struct ruleset *set)
{
	struct nftnl_rule *rule = rule_new();
	const uint8_t clear = 0;

	require_protocol(rule, IPPROTO_TCP);
	load_header(rule, NFT_PAYLOAD_TRANSPORT_HEADER, offsetof(struct tcphdr, th_flags), 1);
	mask_byte(rule, TH_SYN);
	require(rule, &clear, sizeof(clear));
	then_accept(rule);
	add_rule(set, rule, NFTABLES);
}

static void divert_admitted(struct ruleset *set)
{
	struct nftnl_rule *rule = rule_new();
	const uint32_t loopback = LINK_LOOPBACK_INDEX;
	const uint32_t addr = htonl(RULES_LISTENER_ADDR);
	const uint16_t port = htons(RULES_LISTENER_PORT);

	load_meta(rule, NFT_META_IIF);
	require(rule, &loopback, sizeof(loopback));
	require_protocol(rule, IPPROTO_TCP);
	if (set->family == NFPROTO_IPV4)
		load_value(rule, NFT_REG_1, &addr, sizeof(addr));
	else
		load_value(rule, NFT_REG_1, &in6addr_loopback, sizeof(in6addr_loopback));
	load_value(rule, NFT_REG_2, &port, sizeof(port));

	struct nftnl_expr *tproxy = add_expr(rule, "tproxy");
	nftnl_expr_set_u32(tproxy, NFTNL_EXPR_TPROXY_FAMILY, set->family);
	nftnl_expr_set_u32(tproxy, NFTNL_EXPR_TPROXY_REG_ADDR, NFT_REG_1);
	nftnl_expr_set_u32(tproxy, NFTNL_EXPR_TPROXY_REG_PORT, NFT_REG_2);
	then_accept(rule);
	add_rule(set, rule, "nftables tproxy (module nft_tproxy)");
}

static void pass_resolver(struct ruleset *set, uint8_t protocol)
{
	struct nftnl_rule *rule = rule_new();
	const uint32_t addr = htonl(NETNS_ROUTER_ADDR);
	const uint16_t port = htons(NETNS_DNS_PORT);

	load_header(rule, NFT_PAYLOAD_NETWORK_HEADER, offsetof(struct iphdr, daddr), sizeof(addr));
	require(rule, &addr, sizeof(addr));
	require_protocol(rule, protocol);
	/* UDP keeps its ports where TCP does. */
	load_header(rule, NFT_PAYLOAD_TRANSPORT_HEADER, offsetof(struct tcphdr, th_dport),
		    sizeof(port));
	require(rule, &port, sizeof(port));
	then_accept(rule);
	add_rule(set, rule, NFTABLES);
}

static void log_the_rest(struct ruleset *set, bool whole)
{
	struct nftnl_rule *rule = rule_new();
	struct nftnl_expr *log = add_expr(rule, "log");

	nftnl_expr_set_u16(log, NFTNL_EXPR_LOG_GROUP, LOG_GROUP);
	if (!whole)
		nftnl_expr_set_u32(log, NFTNL_EXPR_LOG_SNAPLEN, LOG_SNAPLEN);
	nftnl_expr_set_u16(log, NFTNL_EXPR_LOG_QTHRESHOLD, 1); /* at once, not in batches */
	add_rule(set, rule, "nftables log (modules nft_log and nfnetlink_log)");
}

static void add_family(struct ruleset *set, uint16_t family, unsigned features)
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

	nftnl_batch_begin(set.bytes, 0);
	finish_message(&set, NFTABLES);
	add_family(&set, NFPROTO_IPV4, features);
	if (features & NETNS_IPV6)
		add_family(&set, NFPROTO_IPV6, features);
	nftnl_batch_end(set.bytes + set.len, 0);
	finish_message(&set, NFTABLES);

	r = netlink_check(nl, nl_sendto(nl->sock, set.bytes, set.len), ACTION, NULL, err);
	/* The kernel acknowledges, in order, each message between the first and the last. */
	for (size_t i = 1; r == 0 && i < set.count - 1; i++)
		r = netlink_check(nl, nl_wait_for_ack(nl->sock), ACTION, set.features[i], err);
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
