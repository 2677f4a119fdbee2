#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/json.h"
#include "base/msg.h"
#include "launcher/links/router_link.h"
#include "policy/policy.h"
#include "protocol/router.h"
#include "protocol/schema.h"

#define DNS(decision, more)                                                                        \
	"{\"event\":\"dns\",\"decision\":\"" decision "\",\"target\":\"a.test\","                  \
	"\"rule\":\"default\",\"reason\":\"not-allowed\"" more "}"

/* The test plays the router, on `peer`. */
static struct fixture {
	struct event_base *base;
	struct router_link *link;
	int peer, events, commits, commit_result;
	bool closed;
	char error[256];
} t;
static struct msg msg;

static void on_ready(void *arg)
{
}

static void on_event(json_t *event, void *arg)
{
	t.events++;
}

static int on_commit(void *arg)
{
	assert_int_equal(msg_recv(t.peer, &msg), -EAGAIN); /* not acknowledged yet */
	t.commits++;
	return t.commit_result;
}

static void on_closed(const char *error, void *arg)
{
	t.closed = true;
	snprintf(t.error, sizeof(t.error), "%s", error ? error : "");
}

static void tell(enum router_message type, const char *text)
{
	assert_int_equal(msg_send(t.peer, type, text, strlen(text), NULL, 0), 0);
}

static void turn(void)
{
	event_base_loop(t.base, EVLOOP_NONBLOCK);
}

static int set_up(void **state)
{
	static const struct router_callbacks callbacks = {
		.ready = on_ready, .event = on_event, .commit = on_commit, .closed = on_closed
	};
	AUTO_POLICY struct policy *policy = policy_new(&(struct policy_places){ .cwd = "/work" });
	struct error err = { 0 };
	int pair[2];

	assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, pair), 0);
	t = (struct fixture){ .base = event_base_new(), .peer = pair[1] };
	assert_int_equal(policy_finish(policy, &err), 0);
	assert_int_equal(
		router_link_new(t.base, pair[0], policy, "id", &callbacks, NULL, &t.link, &err), 0);
	assert_int_equal(msg_recv(t.peer, &msg), 0);
	assert_int_equal(ftruncate(msg.fds[0], 0), -1); /* the activity page */
	msg_close_fds(&msg);
	tell(ROUTER_READY, "");
	return 0;
}

static int tear_down(void **state)
{
	router_link_free(t.link);
	event_base_free(t.base);
	close(t.peer);
	return 0;
}

static int parse(const char *text, size_t len)
{
	AUTO_JSON json_t *event = NULL;
	struct error err = { 0 };

	return router_event_parse(text, len, &event, &err);
}

static void test_event_cut_at_every_length(void **state)
{
	static const char event[] = DNS("deny", ",\"count\":3");

	for (size_t len = 0; len < sizeof(event); len++)
		assert_int_equal(parse(event, len), len == strlen(event) ? 0 : -EBADMSG);
}

static void test_forged_events(void **state)
{
	static const char *const forged[] = {
		"{\"event\":\"start\"}",
		"{\"event\":\"exit\"}",
		"{\"event\":\"dns\"}",
		"{\"event\":\"lost\",\"count\":1,\"decision\":\"allow\"}",
		"[]",
		DNS("maybe", ""),
		DNS("deny", ",\"seq\":1"),
		DNS("deny", ",\"prev\":\"00\""),
		DNS("deny", ",\"event\":\"dns\""),
		DNS("deny", ",\"count\":-1"),
		DNS("deny", ",\"count\":\"1\""),
		DNS("deny", ",\"count\":9223372036854775807"),
		DNS("deny", ",\"type\":{}"),
		DNS("deny", ",\"type\":\"\\u0000\""),
	};

	for (size_t i = 0; i < ARRAY_LEN(forged); i++)
		assert_int_equal(parse(forged[i], strlen(forged[i])), -EBADMSG);
}

#define RESPONSE(more) "{\"event\":\"response\",\"target\":\"a.test:443\",\"flow\":1" more "}"
#define HTTP(decision, more)                                                                       \
	"{\"event\":\"http\",\"decision\":\"" decision                                             \
	"\",\"target\":\"a.test:443\",\"rule\":\"r\","                                             \
	"\"reason\":\"\"" more "}"

static void test_routine_events(void **state)
{
	static const char *const routine[] = {
		RESPONSE(",\"request\":0"),
		RESPONSE(",\"request\":999999999999999999,\"status\":200"),
		HTTP("allow", ",\"method\":\"GET\",\"path\":\"/a b}\",\"flow\":1,\"request\":2"),
	};
	static const char *const others[] = {
		RESPONSE(""),
		RESPONSE(",\"request\":01"),
		RESPONSE(",\"request\":-1"),
		RESPONSE(",\"request\":1.0"),
		RESPONSE(",\"request\":\"1\""),
		RESPONSE(",\"request\":9999999999999999999"),
		RESPONSE(",\"request\":1,\"request\":1"),
		RESPONSE(",\"request\":1,\"seq\":1"),
		RESPONSE(",\"request\":1") "}",
		HTTP("deny", ""),
		HTTP("allow", ",\"decision\":\"deny\""),
		HTTP("allow", ",\"count\":0"),
		HTTP("allow", ",\"path\":\"\\\""),
		HTTP("allow", ",\"path\":\"\x1b\""),
		HTTP("allow", ",\"path\":\"\xc3\xa9\""),
	};

	for (size_t i = 0; i < ARRAY_LEN(routine); i++) {
		const size_t whole = strlen(routine[i]);

		for (size_t len = 0; len <= whole; len++)
			assert_int_equal(router_event_is_routine(routine[i], len), len == whole);
		assert_int_equal(parse(routine[i], whole), 0);
	}
	for (size_t i = 0; i < ARRAY_LEN(others); i++)
		assert_false(router_event_is_routine(others[i], strlen(others[i])));
}

static void test_batches_share_a_commit_and_an_acknowledgement(void **state)
{
	tell(ROUTER_EVENTS, DNS("allow", "") "\n" DNS("deny", "") "\n");
	tell(ROUTER_EVENTS, DNS("deny", "") "\n");
	turn();
	assert_int_equal(t.events, 3);
	assert_int_equal(t.commits, 1);
	assert_int_equal(msg_recv(t.peer, &msg), 0);
	assert_int_equal(msg.type, ROUTER_ACK);
	assert_memory_equal(msg.data, "\0\0\0\0\0\0\0\2", 8);
}

static void test_nothing_is_acknowledged_after_a_failed_commit(void **state)
{
	t.commit_result = -ENOSPC;
	tell(ROUTER_EVENTS, DNS("allow", "") "\n");
	turn();
	t.commit_result = 0;
	tell(ROUTER_EVENTS, DNS("allow", "") "\n");
	turn();
	assert_int_equal(t.events, 2);
	assert_int_equal(msg_recv(t.peer, &msg), -EAGAIN);
}

static void test_last_events_survive_the_routers_exit(void **state)
{
	router_link_finish(t.link); /* left unread, which makes the close below a reset */
	tell(ROUTER_EVENTS, DNS("deny", "") "\n");
	tell(ROUTER_FINISHED, "");
	close(t.peer);
	t.peer = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK, 0); /* for on_commit() */
	turn();
	assert_true(t.closed);
	assert_string_equal(t.error, "");
	assert_int_equal(t.events, 1);
}

static void test_death_is_an_error_even_while_finishing(void **state)
{
	router_link_finish(t.link);
	close(take_fd(&t.peer));
	turn();
	assert_string_equal(t.error, "the router died");
}

static void test_finishing_unasked_is_an_error(void **state)
{
	tell(ROUTER_FINISHED, "");
	turn();
	assert_non_null(strstr(t.error, "before it was asked"));
}

static void test_message_out_of_phase_is_an_error(void **state)
{
	tell(ROUTER_READY, "");
	turn();
	assert_non_null(strstr(t.error, "unexpected message"));
}

static void test_failure_text_cannot_drive_a_terminal(void **state)
{
	tell(ROUTER_FAILED, "oh\x1b[2Jno");
	turn();
	assert_non_null(strstr(t.error, "[2Jno"));
	assert_null(strchr(t.error, 0x1b));
}

#define LINK_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_event_cut_at_every_length),
		cmocka_unit_test(test_forged_events),
		cmocka_unit_test(test_routine_events),
		LINK_TEST(test_batches_share_a_commit_and_an_acknowledgement),
		LINK_TEST(test_nothing_is_acknowledged_after_a_failed_commit),
		LINK_TEST(test_last_events_survive_the_routers_exit),
		LINK_TEST(test_death_is_an_error_even_while_finishing),
		LINK_TEST(test_finishing_unasked_is_an_error),
		LINK_TEST(test_message_out_of_phase_is_an_error),
		LINK_TEST(test_failure_text_cannot_drive_a_terminal),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
