#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "router/relay/relay.h"
#include "router/router.h"

#define PATIENCE_MS 30000
#define RUN_UNTIL(condition)                                                                       \
	for (uint64_t until = clock_now_ms() + PATIENCE_MS; !(condition); turn())                  \
	assert_true(clock_now_ms() < until)

/* The relay stands between these two, on loopback. */
static int agent, server;
static struct relay *relay;
static const char *relay_error;
static struct router_page page;

static void turn(void)
{
	event_base_loop(router.base, EVLOOP_ONCE | EVLOOP_NONBLOCK);
}

static void on_done(const char *error, const struct name_check *refusal, void *arg)
{
	relay_error = error;
	relay_free(relay);
	relay = NULL;
}

/* Returns one end of a new connection, and stores the other. */
static int connection(int *other)
{
	struct sockaddr_in address = { AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	socklen_t len = sizeof(address);
	int listener = socket(AF_INET, SOCK_STREAM, 0), fd = socket(AF_INET, SOCK_STREAM, 0);

	assert_int_equal(bind(listener, (struct sockaddr *)&address, len), 0);
	assert_int_equal(listen(listener, 1), 0);
	assert_int_equal(getsockname(listener, (struct sockaddr *)&address, &len), 0);
	assert_int_equal(connect(fd, (struct sockaddr *)&address, len), 0);
	assert_int_equal(fcntl(fd, F_SETFL, O_NONBLOCK), 0);
	*other = accept4(listener, NULL, NULL, SOCK_NONBLOCK);
	close(listener);
	return fd;
}

static int set_up(void **state)
{
	page = (struct router_page){ 0 };
	relay = relay_start(connection(&agent), connection(&server), name_check_new("good.test"),
			    on_done, NULL);
	return 0;
}

static int tear_down(void **state)
{
	relay_free(relay);
	close(agent);
	close(server);
	return page.waiting != 0;
}

static void say_text(int fd, const char *text)
{
	assert_int_equal(write(fd, text, strlen(text)), strlen(text));
}

static void hear_text(int fd, const char *text)
{
	char got[64];

	RUN_UNTIL(recv(fd, got, strlen(text), MSG_PEEK) == (ssize_t)strlen(text));
	assert_int_equal(read(fd, got, strlen(text)), strlen(text));
	assert_memory_equal(got, text, strlen(text));
}

/* Byte n of a bulk stream is n % 251. Writes until the relay takes no more; returns how much. */
static size_t flood(int fd)
{
	static uint8_t pattern[251 * 256];
	size_t sent = 0;

	for (size_t i = 0; i < sizeof(pattern); i++)
		pattern[i] = (uint8_t)(i % 251);
	for (int refusals = 0; refusals < 100; turn()) {
		ssize_t n = write(fd, pattern + sent % 251, sizeof(pattern) - 251);

		refusals = n > 0 ? 0 : refusals + 1;
		sent += n > 0 ? (size_t)n : 0;
		assert_true(sent < 256u << 20);
	}
	return sent;
}

/* Reads a bulk stream to its end. Returns 0 for a FIN, else the errno. */
static int read_to_end(int fd, size_t *total)
{
	static uint8_t got[65536];
	size_t wrong = 0;
	ssize_t n;

	for (*total = 0;; *total += (size_t)n) {
		RUN_UNTIL((n = read(fd, got, sizeof(got))) >= 0 || errno != EAGAIN);
		if (n <= 0)
			return n < 0 ? errno : 0;
		for (size_t i = 0; i < (size_t)n; i++)
			wrong += got[i] != (*total + i) % 251;
		assert_int_equal(wrong, 0);
	}
}

static void hear_end(int fd, size_t bytes, int error)
{
	size_t total;

	assert_int_equal(read_to_end(fd, &total), error);
	assert_int_equal(total, bytes);
}

static void reset(int *fd)
{
	relay_reset_socket(*fd);
	*fd = -1;
}

static void test_back_pressure_and_half_close(void **state)
{
	size_t up = flood(agent), down;

	shutdown(agent, SHUT_WR);
	hear_end(server, up, 0);
	down = flood(server);
	shutdown(server, SHUT_WR);
	hear_end(agent, down, 0);
	RUN_UNTIL(!relay);
	assert_null(relay_error);
	assert_int_equal(page.bytes_up, up);
	assert_int_equal(page.bytes_down, down);
}

static void test_reset_follows_the_last_bytes(void **state)
{
	say_text(server, "goodbye");
	reset(&server);
	hear_text(agent, "goodbye");
	hear_end(agent, 0, ECONNRESET);
	assert_string_equal(relay_error, "reset by the server");
}

static void test_reset_in_bulk_is_never_a_fin(void **state)
{
	size_t total;

	flood(agent);
	reset(&agent);
	assert_int_equal(read_to_end(server, &total), ECONNRESET);
}

static void test_reset_after_half_close_is_noticed(void **state)
{
	shutdown(agent, SHUT_WR);
	hear_end(server, 0, 0);
	reset(&agent);
	RUN_UNTIL(!relay);
	assert_string_equal(relay_error, "reset by the agent");
}

static void test_wrong_host_after_the_server_spoke(void **state)
{
	say_text(server, "220 ready\r\n");
	hear_text(agent, "220 ready\r\n");
	say_text(agent, "GET / HTTP/1.1\r\nHost: evil.test\r\n\r\n");
	hear_end(server, 0, ECONNRESET);
	hear_end(agent, 0, ECONNRESET);
	assert_string_equal(relay_error, REASON_HOST);
}

static void test_urgent_byte_does_not_stall_a_splice(void **state)
{
	static uint8_t bytes[40000];

	for (size_t i = 0; i < sizeof(bytes); i++)
		bytes[i] = (uint8_t)(i % 251);
	assert_int_equal(write(server, bytes, 20000), 20000);
	assert_int_equal(send(server, bytes + 20000, 1, MSG_OOB), 1);
	assert_int_equal(write(server, bytes + 20001, 19999), 19999);
	shutdown(server, SHUT_WR);
	hear_end(agent, sizeof(bytes), 0);
}

static void test_waiting_for_an_answer(void **state)
{
	say_text(agent, "ping\n");
	hear_text(server, "ping\n");
	assert_int_equal(page.waiting, 1);
	say_text(server, "pong\n");
	hear_text(agent, "pong\n");
	assert_int_equal(page.waiting, 0);
}

static void test_winding_down_delivers_the_last_bytes(void **state)
{
	size_t up = flood(agent);

	shutdown(agent, SHUT_WR);
	relay_wind_down(relay);
	hear_end(server, up, 0);
	RUN_UNTIL(!relay);
	assert_null(relay_error);
}

static int open_descriptors(void)
{
	DIR *dir = opendir("/proc/self/fd");
	int count = 0;

	while (dir && readdir(dir))
		count++;
	if (dir)
		closedir(dir);
	return count;
}

/* Comes first, before another test has left a pipe in the pool. */
static void test_idle_relay_holds_no_pipe_or_timer(void **state)
{
	int before = open_descriptors();
	size_t down = flood(server);

	assert_int_equal(open_descriptors(), before + 2);
	shutdown(server, SHUT_WR);
	hear_end(agent, down, 0);
	RUN_UNTIL(open_descriptors() == before);
	assert_int_equal(event_base_get_num_events(router.base, EVENT_BASE_COUNT_ADDED), 2);
}

#define RELAY_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		RELAY_TEST(test_idle_relay_holds_no_pipe_or_timer),
		RELAY_TEST(test_back_pressure_and_half_close),
		RELAY_TEST(test_reset_follows_the_last_bytes),
		RELAY_TEST(test_reset_in_bulk_is_never_a_fin),
		RELAY_TEST(test_reset_after_half_close_is_noticed),
		RELAY_TEST(test_wrong_host_after_the_server_spoke),
		RELAY_TEST(test_urgent_byte_does_not_stall_a_splice),
		RELAY_TEST(test_waiting_for_an_answer),
		RELAY_TEST(test_winding_down_delivers_the_last_bytes),
	};

	signal(SIGPIPE, SIG_IGN);
	router.base = event_base_new();
	router.page = &page;
	return cmocka_run_group_tests(tests, NULL, NULL);
}
