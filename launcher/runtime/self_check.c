#include "launcher/runtime/self_check.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <net/if.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/procfs.h"
#include "base/text.h"
#include "launcher/runtime/builder.h"
#include "netns/netns.h"
#include "overlay/mount/inspect.h"
#include "policy/decide/decide.h"
#include "protocol/capabilities.h"

#define FAILED "the sandbox failed its check: "
#define LINK_NAME "eth0"

static char *read_about_init(pid_t init, const char *file)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/%s", init, file);

	return procfs_read(AT_FDCWD, path);
}

/* A tunnel module puts one of these into every new namespace, down and with no route. */
static bool is_fallback_tunnel(const char *name)
{
	static const char *const names[] = { "tunl0",	"sit0",	   "gre0",     "gretap0", "erspan0",
					     "ip_vti0", "ip6tnl0", "ip6_vti0", "ip6gre0" };

	for (size_t i = 0; i < ARRAY_LEN(names); i++)
		if (strcmp(name, names[i]) == 0)
			return true;
	return false;
}

static int check_interfaces(pid_t init, json_t *names, struct error *err)
{
	AUTO_FREE char *text = read_about_init(init, "net/dev");

	for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
		const char *name = strsep(&line, ":");

		name += strspn(name, " ");
		if (!line || is_fallback_tunnel(name))
			continue;
		if (strcmp(name, "lo") != 0 && strcmp(name, LINK_NAME) != 0)
			return fail(err, EPERM, FAILED "it has the interface %s", name);
		json_array_append_new(names, json_string(name));
	}
	return json_array_size(names) == 2 ? 0 : fail(err, EPERM, FAILED "it lacks an interface");
}

/* One route, by way of the router. */
static int check_routes(pid_t init, json_t *routes, struct error *err)
{
	AUTO_FREE char *text = read_about_init(init, "net/route");
	AUTO_FREE char *wanted =
		xasprintf(LINK_NAME "\t00000000\t%08X\t", htonl(NETNS_ROUTER_ADDR));
	const char *first = text ? strchr(text, '\n') : NULL;

	if (!first || strncmp(first + 1, wanted, strlen(wanted)) != 0 ||
	    strchr(first + 1, '\n') != strrchr(text, '\n'))
		return fail(err, EPERM, FAILED "its routes are not just the one to the router");
	return json_array_append_new(routes, json_string("default via " NETNS_RESOLVER));
}

/* The same, besides the kernel's own for our address and multicast. It may lack IPv6 altogether. */
static int check_routes6(pid_t init, json_t *routes, struct error *err)
{
	static const uint8_t router[16] = { NETNS_ROUTER_ADDR6 },
			     self[16] = { NETNS_SANDBOX_ADDR6 };
	AUTO_FREE char *text = read_about_init(init, "net/ipv6_route");
	char wanted[2 * sizeof(router) + 1], own[sizeof(wanted)], shown[INET6_ADDRSTRLEN];

	if (!text && errno != ENOENT)
		return fail_errno(err, FAILED "its IPv6 routes cannot be read");
	sodium_bin2hex(wanted, sizeof(wanted), router, sizeof(router));
	sodium_bin2hex(own, sizeof(own), self, sizeof(self));
	for (char *rest = text, *line; (line = strsep(&rest, "\n")) && *line;) {
		char to[33], bits[3], via[33], device[IF_NAMESIZE];
		bool read = sscanf(line, "%32s %2s %*s %*s %32s %*s %*s %*s %*s %15s", to, bits,
				   via, device) == 4;

		if (read && (strcmp(device, "lo") == 0 || text_after(to, "ff") ||
			     (strcmp(to, own) == 0 && strcmp(bits, "80") == 0)))
			continue;
		if (!read || strcmp(bits, "00") != 0 || strcmp(via, wanted) != 0)
			return fail(err, EPERM,
				    FAILED "its IPv6 routes are not just the one to the router");
		json_array_append_new(
			routes, json_sprintf("default via %s",
					     inet_ntop(AF_INET6, router, shown, sizeof(shown))));
	}
	return 0;
}

static struct error early_fault = { FAILED "init was ready before its mounts were checked" };

void check_namespaces(const struct launch_plan *plan, struct sandbox *sandbox)
{
	struct error *err = &early_fault;
	AUTO_JSON json_t *interfaces = json_array(), *routes = json_array();
	int mounts = root_inspect(plan->root, sandbox->pid, err);
	int r = mounts < 0 ? mounts : check_interfaces(sandbox->pid, interfaces, err);

	r = r ?: check_routes(sandbox->pid, routes, err);
	r = r ?: check_routes6(sandbox->pid, routes, err);
	if (r == 0)
		sandbox->check = json_pack("{sO sO si}", "interfaces", interfaces, "routes", routes,
					   "mounts", mounts);
}

static unsigned long long capabilities_in(const char *status, const char *set)
{
	return strtoull(procfs_find(status, set) ?: "-1", NULL, 16);
}

int check_init(const struct launch_plan *plan, struct sandbox *sandbox, struct error *err)
{
	const bool many = plan->account.ids.many;
	const uint64_t for_init = builder_capabilities(&plan->account);
	const uint64_t for_jobs = many ? CAPS_USERS : for_init;
	AUTO_FREE char *status = read_about_init(sandbox->pid, "status");
	/* No program can get more than these by being executed. */
	unsigned long long passed = capabilities_in(status, "CapBnd:") |
				    capabilities_in(status, "CapInh:") |
				    capabilities_in(status, "CapAmb:");
	unsigned long long excess =
		(passed & ~for_jobs) | (capabilities_in(status, "CapPrm:") & ~for_init);

	if (!sandbox->check)
		return fail(err, EPERM, "%s", early_fault.text);
	if (excess)
		return fail(err, EPERM, FAILED "it holds the capabilities %llx", excess);
	if (!many && procfs_number(status, "NoNewPrivs:") != 1)
		return fail(err, EPERM, FAILED "it could gain privileges");
	return json_object_update_new(sandbox->check,
				      json_pack("{so sb si ss}", "capabilities",
						json_sprintf("%llx", passed), "no_new_privs", !many,
						"stray_descriptors", 0, "seccomp", "at exec"));
}
