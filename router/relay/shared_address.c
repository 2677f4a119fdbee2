#include "router/relay/flow.h"

#include <string.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "router/dns/dns.h"
#include "router/router.h"
#include "router/sniff/sniff.h"

#define WAITING_MAX 1024
#define PEEKS_MAX 64
/* On any other port, the server may be the one to speak first. */
#define WEB_WAIT_MS 10000
#define OTHER_WAIT_MS 250

struct unnamed {
	struct target target;
	struct sniff sniff;
	size_t seen, peeks;
	struct event *readable, *timer;
};

static size_t waiting;

const char *shared_address_next(const struct target *target, size_t *n)
{
	struct target named = *target;

	while ((named.name = real_address_name(&target->addr, (*n)++)))
		if (decide_connect(router.policy, &named, NULL).allow)
			break;
	return named.name;
}

/* Any name but one that was given this address is left for the name check to refuse. */
static void settle(struct unnamed *u)
{
	char asked[NAME_TEXT_MAX];
	int fd = event_get_fd(u->readable);
	const char *name;

	if (u->sniff.status == SNIFF_NAME &&
	    name_normalise(u->sniff.name, strlen(u->sniff.name), asked))
		for (size_t n = 0; (name = real_address_name(&u->target.addr, n)); n++)
			if (strcmp(name, asked) == 0)
				u->target.name = name;
	sniff_release(&u->sniff);
	router_unwatch(&u->readable);
	router_unwatch(&u->timer);
	waiting--;
	flow_start_accepted(fd, &u->target);
	free(u);
}

static void on_timeout(int fd, short what, void *arg)
{
	settle(arg);
}

static void on_bytes(int fd, short what, void *arg)
{
	static char first[SNIFF_MAX];
	struct unnamed *u = arg;
	ssize_t n = recv(fd, first, sizeof(first), MSG_PEEK);

	if (n < 0 && errno == EAGAIN)
		return;
	if (n > (ssize_t)u->seen) {
		sniff_feed(&u->sniff, first + u->seen, (size_t)n - u->seen);
		u->seen = (size_t)n;
	}
	if (n <= 0 || u->sniff.status != SNIFF_MORE || ++u->peeks == PEEKS_MAX)
		settle(u);
}

void shared_address_accept(int fd, const struct target *likeliest)
{
	const bool web = likeliest->port == 80 || likeliest->port == 443;
	struct unnamed *u = xcalloc(1, sizeof(*u));

	u->target = *likeliest;
	u->readable = router_watch(fd, EV_READ | EV_PERSIST | EV_ET, on_bytes, u);
	u->timer = router_timer(on_timeout, u);
	router_timer_set(u->timer, web ? WEB_WAIT_MS : OTHER_WAIT_MS);
	if (++waiting > WAITING_MAX)
		settle(u);
}
