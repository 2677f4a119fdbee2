/* What a client asks first. */
#include <string.h>
#include <sys/utsname.h>

#include "docker/resource.h"

static int ping(struct request *request, struct error *err)
{
	reply_header(request, "Builder-Version", "1");
	reply_header(request, "Swarm", "inactive");
	reply_header(request, "Cache-Control", "no-cache, no-store, must-revalidate");
	return reply_text(request, 200, "text/plain; charset=utf-8", "OK");
}

static int version(struct request *request, struct error *err)
{
	struct utsname machine;
	json_t *details, *all;

	uname(&machine);
	details = json_pack("{so so ss ss ss ss ss}", "ApiVersion",
			    json_sprintf("1.%d", API_VERSION), "MinAPIVersion",
			    json_sprintf("1.%d", API_VERSION_MIN), "Os", "linux", "Arch",
			    strcmp(machine.machine, "x86_64") == 0  ? "amd64" :
			    strcmp(machine.machine, "aarch64") == 0 ? "arm64" :
								      machine.machine,
			    "KernelVersion", machine.release, "GitCommit", "", "GoVersion", "");
	all = json_pack("{s{ss} ss s[{ss ss sO}]}", "Platform", "Name",
			"agentrun " AGENTRUN_VERSION, "Version", ENGINE_VERSION, "Components",
			"Name", "Engine", "Version", ENGINE_VERSION, "Details", details);
	json_object_update_new(all, details);
	return reply_json(request, 200, all);
}

static const struct api_route routes[] = {
	{ "GET", "/_ping", .handle = ping },
	{ "HEAD", "/_ping", .handle = ping },
	{ "GET", "/version", .handle = version },
	{ 0 },
};

const struct resource version_resource = { .routes = routes };
