/*
 * The gateway's HTTP/2 on both sides, with the exchanges between. The parts of an input, with "||"
 * between them, come from the agent and from the upstream in turn. After a first byte of "T", they
 * pass through a recording's tap instead, which must change none of them.
 */
#include <sys/socket.h>

#include "base/text.h"
#include "gateway/exchange/downstream.h"
#include "gateway/http1/http1.h"
#include "gateway/http2/http2.h"
#include "gateway/tap/tap.h"
#include "router/router.h"
#include "router/sniff/sniff.h"
#include "tests/fuzz/fuzz.h"

#define PREFACE "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0"
#define TURNS 6 /* of the loop after each part: enough for it to reach the other side */

static struct site site = { .authority = "a.test", .links = 1 };
static struct connection agent;
static struct flow *flow;
static int ends[2]; /* ours: as the agent, and as the upstream */
static uint64_t batches;
static struct buf said[2], heard[2]; /* at those ends */

/* These three stand in for the supervisor's channel. */
void channel_send(enum router_message type, const void *payload, size_t len)
{
	batches += type == ROUTER_EVENTS;
}

bool channel_idle(void)
{
	return true;
}

void channel_fail(const char *format, ...)
{
	fuzz_fail(__FILE__, __LINE__, format, NULL, NULL);
}

/* The recorder would need its files. */
int hooks_select(const struct exchange *x,
		 const struct exchange_hook *out[static EXCHANGE_HOOKS_MAX])
{
	return 0;
}

static void ignore(void *arg)
{
}

static int connect_pair(struct connection *conn)
{
	int pair[2];

	require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair) == 0);
	connection_open(conn, pair[0], ignore, NULL);
	return pair[1];
}

static void add_field(void *out, const char *name, const char *value)
{
	http1_write_field(out, name, value);
}

/* In HTTP/1 it would be one request, for the one host, with no framing of the agent's. */
static void require_unambiguous(struct exchange *x)
{
	AUTO_BUF struct buf head = { 0 };
	struct sniff s = { 0 };

	buf_printf(&head, "%s ", x->request.method);
	upstream_add_target(x, &head);
	buf_add_str(&head, " HTTP/1.1\r\nHost: a.test\r\n");
	upstream_each_field(x, add_field, &head);
	buf_add_str(&head, "\r\n");
	if (head.len > SNIFF_MAX)
		return;
	require(sniff_feed(&s, head.data, head.len) == SNIFF_NAME);
	require(s.unread == 0 && s.body.state == BODY_OVER);
}

static struct link *connect_link(void)
{
	struct link *link = xmalloc(sizeof(*link));

	*link = (struct link){ .site = &site };
	site.links++;
	close_fd(&ends[1]);
	ends[1] = connect_pair(&link->conn);
	return link;
}

static bool connect_upstream(struct exchange *x)
{
	require(text_after(buf_str(&x->request.path.sent), "/ok"));
	require(!fields_get(&x->request.fields, "Authorization") && x->request.trailers.n == 0);
	require_unambiguous(x);
	if (!http2_pool_take(&site, x))
		http2_pool_adopt(connect_link(), x);
	return true;
}

static void free_client(struct client *client, const char *why)
{
	connection_close(&agent, record_mode.mode ?
					 tap_free((struct tap *)client, why) :
					 http2_client_free((struct http2_client *)client, why));
	flow = NULL;
}

static void set_up(void)
{
	static const struct exchange_origin origin = { connect_upstream, NULL, .remote = true };
	static const struct gateway gateway = { .free = free_client };
	static struct router_page page;

	router = (struct router){
		.gateway = &gateway,
		.base = event_base_new(),
		.policy = fuzz_policy("[network]\nallow = b.test\n"
				      "[service a]\nhost = a.test\nallow = /ok*\nallow = /ok/**\n"),
		.page = &page,
	};
	upstream_origin = &origin;
}

static void run_loop(void)
{
	char piece[65536];
	ssize_t n;

	for (int i = 0; i < TURNS; i++) {
		event_base_loop(router.base, EVLOOP_ONCE | EVLOOP_NONBLOCK);
		audit_flush();
		require(audit_acknowledge(batches));
	}
	for (size_t i = 0; i < ARRAY_LEN(ends); i++)
		while ((n = read(ends[i], piece, sizeof(piece))) > 0)
			buf_add(&heard[i], piece, (size_t)n);
}

static bool is_start_of(const struct buf *whole, const struct buf *part)
{
	return part->len <= whole->len && memcmp(buf_str(whole), buf_str(part), part->len) == 0;
}

static void require_unchanged(void)
{
	require(is_start_of(&said[0], &heard[1]));
	require(is_start_of(&said[1], &heard[0]) ||
		memmem(heard[0].data, heard[0].len, "nosniff", 7)); /* in the gateway's answer */
}

void fuzz(const char *data, size_t len)
{
	bool taps = len > 0 && *data == 'T';

	if (!router.base)
		set_up();
	record_mode.mode = taps ? RECORDING_RECORD : RECORDING_OFF;
	flow = xmalloc(sizeof(*flow));
	*flow = (struct flow){
		.state = FLOW_RELAYING,
		.target = { .proto = PROTO_TCP, .name = taps ? "b.test" : "a.test", .port = 80 },
		.check_name = taps,
		.accepted_fd = -1,
		.upstream_fd = -1
	};
	LIST_INSERT_HEAD(&flows, flow, link);
	ends[0] = connect_pair(&agent);
	ends[1] = -1;
	if (taps) {
		flow->client = (struct client *)tap_start(&agent, flow, connect_link(), NULL, NULL);
	} else {
		flow->client = (struct client *)http2_client_start(&agent, flow);
		(void)!write(ends[0], PREFACE, sizeof(PREFACE) - 1);
	}
	for (size_t at = taps, part = 0, n; at < len; at += n + 2, part++) {
		const char *end = memmem(data + at, len - at, "||", 2);
		ssize_t sent;

		n = end ? (size_t)(end - data) - at : len - at;
		sent = send(ends[part % 2], data + at, n, MSG_NOSIGNAL);
		buf_add(&said[part % 2], data + at, (size_t)MAX(sent, 0));
		run_loop();
	}
	if (flow)
		flow_cut(flow, FLOW_RUN_ENDED);
	run_loop();
	http2_pool_close_idle();
	if (taps)
		require_unchanged();
	for (size_t i = 0; i < ARRAY_LEN(ends); i++) {
		close_fd(&ends[i]);
		buf_free(&said[i]);
		buf_free(&heard[i]);
	}
}
