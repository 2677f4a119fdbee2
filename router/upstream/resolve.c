#include "router/upstream/resolve.h"

#include <fcntl.h>
#include <search.h>
#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/io.h"
#include "router/router.h"
#include "router/upstream/private.h"

#define FILE_SIZE_MAX (16u << 20)

/* A look-up: shared by all who ask while it is pending, and then kept until it expires. */
struct lookup {
	char *name;
	size_t step; /* of search_next() */
	bool pending;
	uint64_t expires_ms;
	struct resolved answer;
	LIST_HEAD(, resolve_wait) waits;
	TAILQ_ENTRY(lookup) link; /* in `cache`, unless pending */
};

static void *by_name;
static TAILQ_HEAD(, lookup) cache = TAILQ_HEAD_INITIALIZER(cache);
static size_t cached_count, pending_count;

/* Each is read when it is first needed. */
static int hosts_fd = -1, conf_fd = -1;
static struct buf hosts;
static struct resolv_conf conf;

int resolve_open(struct error *err)
{
	const struct policy_network *network = &router.policy->network;

	hosts_fd = open(ROUTER_HOSTS, O_RDONLY | O_CLOEXEC);
	conf_fd = open(ROUTER_RESOLV_CONF, O_RDONLY | O_CLOEXEC);
	return resolve_ares_open(network->resolvers, network->n_resolvers, err);
}

/* As in the C library, a file that cannot be read says nothing. */
static void read_once(int *fd, struct buf *text)
{
	buf_free(text);
	if (read_all(*fd, FILE_SIZE_MAX, text) < 0)
		buf_free(text);
	close_fd(fd);
}

const struct resolv_conf *resolve_conf(void)
{
	AUTO_BUF struct buf text = { 0 };

	if (conf_fd >= 0) {
		read_once(&conf_fd, &text);
		resolv_conf_parse(buf_str(&text), text.len, &conf);
	}
	return &conf;
}

static int compare(const void *a, const void *b)
{
	return strcmp(((const struct lookup *)a)->name, ((const struct lookup *)b)->name);
}

static void forget(struct lookup *lookup)
{
	TAILQ_REMOVE(&cache, lookup, link);
	cached_count--;
	tdelete(lookup, &by_name, compare);
	free(lookup->name);
	free(lookup);
}

void resolve_forget_all(void)
{
	for (struct lookup *lookup = TAILQ_FIRST(&cache), *next; lookup; lookup = next) {
		next = TAILQ_NEXT(lookup, link);
		forget(lookup);
	}
}

int resolve_take_file(struct msg *msg, struct error *err)
{
	int *fd = msg->type == ROUTER_NEW_HOSTS ? &hosts_fd : &conf_fd;

	close_fd(fd);
	*fd = take_fd(&msg->fds[0]);
	resolve_forget_all();
	/* A file that names no server is taken to be half written. */
	if (fd == &conf_fd && router.policy->network.n_resolvers == 0 && resolve_conf()->n_servers)
		resolve_ares_set_servers(conf.servers, conf.n_servers);
	return 0;
}

static void on_answer(const struct resolved *answer, uint64_t ttl_ms, void *arg)
{
	struct lookup *lookup = arg;
	struct resolve_wait *wait;
	char next[NAME_TEXT_MAX];

	if (answer->absent && search_next(lookup->name, &lookup->step, next)) {
		resolve_ares_ask(next, on_answer, lookup);
		return;
	}
	/* Still pending, so that a function which asks again joins this list. */
	while ((wait = LIST_FIRST(&lookup->waits))) {
		resolve_cancel(wait);
		wait->answered(answer, wait->arg);
	}
	lookup->pending = false;
	pending_count--;
	lookup->answer = *answer;
	lookup->expires_ms = clock_now_ms() + ttl_ms;
	if (cached_count == RESOLVE_CACHE_MAX)
		forget(TAILQ_FIRST(&cache));
	TAILQ_INSERT_TAIL(&cache, lookup, link);
	cached_count++;
}

static bool find_locally(const char *name, struct resolved *out)
{
	if (hosts_fd >= 0)
		read_once(&hosts_fd, &hosts);
	out->count = hosts_find(buf_str(&hosts), hosts.len, name, out->addrs, RESOLVE_ADDRS_MAX);
	if (out->count == 0 && name_is_localhost(name)) {
		out->addrs[out->count++] = addr_from_v4(INADDR_LOOPBACK);
		out->addrs[out->count++] = (struct addr){ .bytes[15] = 1 };
	}
	return out->count > 0;
}

static void join(struct lookup *lookup, struct resolve_wait *wait)
{
	wait->waiting = true;
	LIST_INSERT_HEAD(&lookup->waits, wait, link);
}

static void ask(const char *name, struct resolve_wait *wait)
{
	struct lookup *lookup = xmalloc(sizeof(*lookup));
	struct resolved local = { 0 };

	*lookup = (struct lookup){ .name = xstrdup(name), .pending = true };
	if (!tsearch(lookup, &by_name, compare))
		abort();
	pending_count++;
	join(lookup, wait);
	local.absent = !find_locally(name, &local);
	on_answer(&local, RESOLVE_TTL_MAX_MS, lookup);
}

void resolve_start(const char *name, struct resolve_wait *wait)
{
	static const struct resolved busy = { .error = "too many look-ups at once" };
	struct lookup **found = tfind(&(struct lookup){ .name = (char *)name }, &by_name, compare);
	struct lookup *lookup = found ? *found : NULL;

	if (lookup && lookup->pending) {
		join(lookup, wait);
	} else if (lookup && clock_now_ms() < lookup->expires_ms) {
		struct resolved answer = lookup->answer;

		wait->answered(&answer, wait->arg);
	} else if (pending_count == RESOLVE_PENDING_MAX) {
		wait->answered(&busy, wait->arg);
	} else {
		if (lookup)
			forget(lookup);
		ask(name, wait);
	}
}

void resolve_cancel(struct resolve_wait *wait)
{
	if (wait->waiting)
		LIST_REMOVE(wait, link);
	wait->waiting = false;
}
