/* GET /info and /system/df. */
#include <sched.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>

#include "docker/fields.h"
#include "docker/images.h"
#include "docker/resource.h"
#include "docker/volumes.h"

static json_t *count_containers(void)
{
	const struct container *c;
	int n = 0, running = 0, paused = 0;

	TAILQ_FOREACH(c, &containers, link) {
		n++;
		running += c->state == CONTAINER_RUNNING;
		paused += c->hold >= 0;
	}
	return json_pack("{si si si si}", "Containers", n, "ContainersRunning", running - paused,
			 "ContainersPaused", paused, "ContainersStopped", n - running);
}

static json_t *describe_machine(void)
{
	struct sysinfo memory = { 0 };
	struct utsname names;
	cpu_set_t cpus;

	uname(&names);
	sysinfo(&memory);
	return json_pack(
		"{so ss ss ss si sI}", "Name", json_from_text(names.nodename), "OSType", "linux",
		"KernelVersion", names.release, "Architecture", names.machine, "NCPU",
		sched_getaffinity(0, sizeof(cpus), &cpus) == 0 ? CPU_COUNT(&cpus) : get_nprocs(),
		"MemTotal", (json_int_t)memory.totalram * memory.mem_unit);
}

static int info(struct request *request, struct error *err)
{
	AUTO_JSON json_t *images = NULL;
	int r = images_summarise(&images, err);
	json_t *facts;

	if (r < 0)
		return r;
	facts = json_pack(
		"{ss sI ss so ss ss ss ss ss s{s{}} s{s[s] s[ss] s[s]} s{ss} s[ss] s[] sb sb sb ss ss}",
		"ID", engine.group, "Images", (json_int_t)json_array_size(images), "Driver",
		"overlay", "DockerRootDir", json_from_text(engine.state.path), "ServerVersion",
		ENGINE_VERSION, "OperatingSystem", "agentrun " AGENTRUN_VERSION, "LoggingDriver",
		"json-file", "CgroupDriver", "none", "DefaultRuntime", "agentrun", "Runtimes",
		"agentrun", "Plugins", "Volume", "local", "Network", "bridge", "null", "Log",
		"json-file", "Swarm", "LocalNodeState", "inactive", "SecurityOptions",
		"name=seccomp,profile=builtin", "name=rootless", "Labels", "ExperimentalBuild",
		false, "MemoryLimit", true, "PidsLimit", true, "IndexServerAddress",
		"https://index.docker.io/v1/", "SystemTime", TIME_TEXT(engine_now()));
	json_object_update_new(facts, count_containers());
	json_object_update_new(facts, describe_machine());
	return reply_json(request, 200, facts);
}

static int disk_usage(struct request *request, struct error *err)
{
	AUTO_JSON json_t *images = NULL, *rows = json_array(), *volumes = volumes_usage();
	int r = images_summarise(&images, err);
	const struct container *c;
	const json_t *image;
	json_int_t size = 0;
	size_t i;

	if (r < 0)
		return r;
	json_array_foreach(images, i, image)
		size += field_number(image, "Size");
	TAILQ_FOREACH(c, &containers, link)
		json_array_append_new(
			rows,
			json_pack("{ss s[o] ss ss ss}", "Id", c->id, "Names",
				  json_sprintf("/%s", c->name), "Image",
				  field_text(c->config, "Image"), "ImageID", c->image_id, "State",
				  c->state == CONTAINER_RUNNING ? "running" : "exited"));
	return reply_json(request, 200,
			  json_pack("{sI sO sO sO s[]}", "LayersSize", size, "Images", images,
				    "Containers", rows, "Volumes", volumes, "BuildCache"));
}

/* Clients call this to tidy up, and know only these statuses for "there was nothing to leave". */
static int leave_swarm(struct request *request, struct error *err)
{
	return reply_json(request, 503,
			  json_pack("{ss}", "message", "This node is not part of a swarm"));
}

static const struct api_route routes[] = {
	{ "GET", "/info", .handle = info },
	{ "GET", "/system/df", .handle = disk_usage },
	{ "POST", "/swarm/leave", .handle = leave_swarm },
	{ 0 },
};

const struct resource system_resource = { .routes = routes };
