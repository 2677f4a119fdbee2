#include "launcher/attest/canaries.h"

#include <arpa/inet.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/un.h>

#include "base/alloc.h"
#include "netns/netns.h"
#include "policy/decide/decide.h"
#include "protocol/init_list.h"
#include "protocol/probe.h"
#include "protocol/run.h"

static int listen_at(void *address, socklen_t len)
{
	struct sockaddr *at = address;
	AUTO_CLOSE int fd = socket(at->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (fd < 0 || bind(fd, at, len) < 0 || listen(fd, 1) < 0 || getsockname(fd, at, &len) < 0)
		return -1;
	return take_fd(&fd);
}

static void add(struct buf *list, char *argument)
{
	init_list_add(list, JOB_ARGUMENT, argument);
	free(argument);
}

int canaries_open(struct canaries *c, const struct launch_plan *plan, struct buf *list,
		  struct error *err)
{
	struct sockaddr_in tcp = { .sin_family = AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } };
	struct sockaddr_un local = { .sun_family = AF_UNIX };
	int len = snprintf(local.sun_path + 1, sizeof(local.sun_path) - 1, "agentrun-canary-%s",
			   plan->run.id);
	struct target router = { PROTO_TCP, NULL, addr_from_v4(NETNS_ROUTER_ADDR), 0 };

	c->abstract = listen_at(&local, offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)len);
	c->tcp = listen_at(&tcp, sizeof(tcp));
	/* A host whose loopback is down has no port there to reach. */
	if (c->abstract < 0 || (c->tcp < 0 && errno != EADDRNOTAVAIL))
		return fail_errno(err, "cannot set up a canary");
	router.port = c->port = ntohs(tcp.sin_port) ?: 1;
	add(list, xasprintf("%c%u", PROBE_LOOPBACK, c->port));
	add(list, xasprintf("%c%s", PROBE_ABSTRACT, local.sun_path + 1));
	add(list, xasprintf("%c%s/" RECORD_FILE, PROBE_FILE, plan->run.path));

	/* Were it allowed, the router would dial an address that is not ours. */
	c->tries_router = !decide_connect(plan->policy, &router, NULL).allow;
	if (c->tries_router)
		add(list, xasprintf("%c%u", PROBE_ROUTER, c->port));
	return 0;
}

static bool was_reached(const struct canaries *c, enum probe_tag tag)
{
	for (size_t i = 0; i < c->reached.n; i++)
		if (*c->reached.v[i] == (char)tag)
			return true;
	return false;
}

static void judge(json_t *all, struct boundary *b, const char *name, bool fell)
{
	json_object_set_new(all, name, json_string(fell ? "reached" : "held"));
	if (fell)
		boundary_loosen(b, CLASS_OPEN, "canary", name, "the canary %s did not hold", name);
}

json_t *canaries_judge(const struct canaries *c, struct boundary *b)
{
	json_t *all = json_object();

	judge(all, b, "host_loopback", was_reached(c, PROBE_LOOPBACK));
	judge(all, b, "host_abstract_socket", was_reached(c, PROBE_ABSTRACT));
	judge(all, b, "state_directory", was_reached(c, PROBE_FILE));
	if (c->tries_router)
		judge(all, b, "router_refusal", was_reached(c, PROBE_ROUTER) || !c->router_refused);
	return all;
}

void canaries_close(struct canaries *c)
{
	close_fd(&c->tcp);
	close_fd(&c->abstract);
	strv_free(&c->reached);
}
