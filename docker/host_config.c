/* HostConfig: what is refused, what is dropped with a warning, and what narrows the policy. */
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "docker/container.h"
#include "docker/fields.h"
#include "docker/resource.h"

#define MEMORY_MIN (6 << 20)

/* The limits of Docker's that a policy has too. */
static const struct {
	const char *name, *key;
	size_t offset;
} limits[] = {
	{ "Memory", "memory", offsetof(struct policy_limits, memory) },
	{ "PidsLimit", "processes", offsetof(struct policy_limits, processes) },
};

static const struct {
	const char *names, *why;
} dropped[] = {
	{ "CapAdd", "a container gets no more capabilities than any sandbox's root" },
	{ "CapDrop", "root keeps the few capabilities of a sandbox; run as another user instead" },
	{ "SecurityOpt", "the policy chooses the seccomp profile" },
	{ "NanoCpus CpuQuota CpuShares CpusetCpus CpusetMems BlkioWeight",
	  "a sandbox shares the machine's processors and disks" },
	{ "Dns DnsOptions DnsSearch", "the policy chooses the resolver" },
	{ "Ulimits Sysctls GroupAdd StorageOpt CgroupParent DeviceCgroupRules OomKillDisable "
	  "MaskedPaths ReadonlyPaths MacAddress Domainname",
	  "a sandbox has no such setting" },
};

static int refuse_namespaces(const json_t *host, struct error *err)
{
	static const char *const modes[] = { "NetworkMode", "PidMode",	  "IpcMode",
					     "UTSMode",	    "UsernsMode", "CgroupnsMode" };

	if (field_is_set(host, "Privileged"))
		return fail(err, EPERM,
			    "agentrun refuses a privileged container: it would not be a sandbox");
	for (size_t i = 0; i < ARRAY_LEN(modes); i++) {
		const char *mode = field_text(host, modes[i]);

		if (strcmp(mode, "host") == 0 || text_after(mode, "container:"))
			return fail(
				err, EPERM,
				"agentrun refuses %s \"%s\": a sandbox shares no namespace with "
				"the host or with another container",
				modes[i], mode);
	}
	return 0;
}

/* Every container has the policy's devices, so a request for one of them changes nothing. */
static int check_device(const char *name, struct error *err)
{
	const struct policy_mounts *written = &engine.policy->files.write;

	for (size_t i = 0; i < written->n; i++)
		if (strcmp(written->v[i].source, name) == 0)
			return 0;
	if (strv_contains(&engine.policy->sandbox.devices, name))
		return 0;
	return fail(err, EPERM, "agentrun refuses the device %s: the policy does not name it in %s",
		    name, *name == '/' ? "files.write" : "sandbox.devices");
}

static int refuse_devices(const json_t *host, struct error *err)
{
	const json_t *device, *id;
	size_t i, k;
	int r = 0;

	json_array_foreach(field(host, "Devices"), i, device)
		r = r ?: check_device(field_text(device, "PathOnHost"), err);
	json_array_foreach(field(host, "DeviceRequests"), i, device) {
		if (strcmp(field_text(device, "Driver"), "cdi") == 0)
			json_array_foreach(field(device, "DeviceIDs"), k, id)
				r = r ?: check_device(json_string_value(id) ?: "", err);
		else if (engine.policy->sandbox.devices.n == 0)
			r = r ?: check_device("\"gpu\"", err);
	}
	return r;
}

static int check_runtime(const char *name, struct error *err)
{
	if (strcmp(name, "nvidia") == 0 && engine.policy->sandbox.devices.n == 0)
		return check_device("\"gpu\"", err);
	if (strcmp(name, "runsc") == 0 && engine.policy->sandbox.users == SANDBOX_USERS_MANY)
		return fail(
			err, EINVAL,
			"gVisor has one user: for the runtime runsc, give agentrun docker --set sandbox.users=one");
	if (*name && strcmp(name, "runc") != 0 && strcmp(name, "runsc") != 0 &&
	    strcmp(name, "nvidia") != 0)
		return fail(err, EINVAL, "unknown or invalid runtime name: %s", name);
	return 0;
}

static int check_restart(const json_t *host, struct error *err)
{
	const char *name = field_text(field(host, "RestartPolicy"), "Name");

	if (!*name || strcmp(name, "no") == 0)
		return 0;
	if (strcmp(name, "always") != 0 && strcmp(name, "unless-stopped") != 0 &&
	    strcmp(name, "on-failure") != 0)
		return fail(err, EINVAL, "invalid restart policy: unknown policy '%s'", name);
	if (field_flag(host, "AutoRemove"))
		return fail(err, EINVAL, "can't create 'AutoRemove' container with restart policy");
	return 0;
}

static int check_numbers(const json_t *host, struct error *err)
{
	const int64_t memory = field_number(host, "Memory");

	for (size_t i = 0; i < ARRAY_LEN(limits); i++)
		if (field(host, limits[i].name) && !json_is_integer(field(host, limits[i].name)))
			return fail(err, EINVAL, "invalid JSON: %s must be a whole number",
				    limits[i].name);
	if (memory != 0 && memory < MEMORY_MIN)
		return fail(err, EINVAL, "Minimum memory limit allowed is 6MB");
	return 0;
}

/* Every container's output is kept in the same way, whichever of these it names. */
static int check_logging(const json_t *host, struct error *err)
{
	const char *type = field_text(field(host, "LogConfig"), "Type");

	if (*type && strcmp(type, "json-file") != 0 && strcmp(type, "local") != 0 &&
	    strcmp(type, "none") != 0)
		return fail(err, EINVAL,
			    "error looking up logging plugin %s: plugin \"%s\" not found", type,
			    type);
	return 0;
}

static void warn_of_dropped(const struct container *c, json_t *warnings)
{
	for (size_t i = 0; i < ARRAY_LEN(dropped); i++) {
		AUTO_FREE char *names = xstrdup(dropped[i].names);

		for (char *rest = names, *name; (name = strsep(&rest, " "));)
			if (field_is_set(c->host_config, name) || field_is_set(c->config, name))
				json_array_append_new(warnings,
						      json_sprintf("agentrun drops %s: %s", name,
								   dropped[i].why));
	}
}

static int create(struct container *c, const json_t *body, json_t *warnings, struct error *err)
{
	const json_t *host = c->host_config;
	int r = refuse_namespaces(host, err) ?: refuse_devices(host, err);

	r = r ?: check_runtime(field_text(host, "Runtime"), err);
	r = r ?: check_restart(host, err) ?: check_numbers(host, err) ?: check_logging(host, err);
	warn_of_dropped(c, warnings);
	return r;
}

static int launch(struct container *c, struct strv *flags, struct error *err)
{
	for (size_t i = 0; i < ARRAY_LEN(limits); i++) {
		const int64_t wanted = field_number(c->host_config, limits[i].name);
		const uint64_t *most = (void *)((char *)&engine.policy->limits + limits[i].offset);

		if (wanted > 0 && (uint64_t)wanted < *most)
			strv_take(flags, xasprintf("--set=limits.%s=%lld", limits[i].key,
						   (long long)wanted));
	}
	if (field_flag(c->host_config, "ReadonlyRootfs"))
		strv_push(flags, "--set=sandbox.read_only=yes");
	if (strcmp(field_text(c->host_config, "Runtime"), "runsc") == 0) {
		strv_push(flags, "--set=sandbox.kernel=gvisor");
		strv_push(flags, "--set=limits.on_memory=abort"); /* it is all one process to us */
	}
	return 0;
}

/* Clients read these without asking whether they are there. */
static void describe(const struct container *c, json_t *out, bool brief)
{
	static const char defaults[] =
		"{\"Binds\":null, \"NetworkMode\":\"bridge\", \"PortBindings\":{}, \"Links\":null,"
		"\"LogConfig\":{\"Type\":\"json-file\",\"Config\":{}}, \"AutoRemove\":false,"
		"\"RestartPolicy\":{\"Name\":\"no\",\"MaximumRetryCount\":0}, \"VolumesFrom\":null,"
		"\"CapAdd\":null, \"CapDrop\":null, \"ExtraHosts\":null, \"Privileged\":false,"
		"\"PublishAllPorts\":false, \"ReadonlyRootfs\":false, \"Runtime\":\"runc\","
		"\"Memory\":0, \"NanoCpus\":0, \"CpuShares\":0, \"PidsLimit\":null, \"Devices\":[],"
		"\"IpcMode\":\"private\", \"PidMode\":\"\", \"UTSMode\":\"\", \"Isolation\":\"\"}";
	const char *mode = field_text(c->host_config, "NetworkMode");
	json_t *host = brief ? json_object() : json_loads(defaults, 0, NULL), *value;
	const char *name;

	json_object_foreach(c->host_config, name, value)
		if (!brief && (field_is_set(c->host_config, name) || !json_object_get(host, name)))
			json_object_set_new(host, name, json_deep_copy(value));
	if (!field_is_set(field(host, "LogConfig"), "Type"))
		json_object_set_new(field(host, "LogConfig"), "Type", json_string("json-file"));
	if (!field(field(host, "LogConfig"), "Config"))
		json_object_set_new(field(host, "LogConfig"), "Config", json_object());
	json_object_set_new(host, "NetworkMode",
			    json_string(*mode && strcmp(mode, "default") != 0 ? mode : "bridge"));
	json_object_set_new(out, "HostConfig", host);
}

const struct resource host_config_resource = { .create = create,
					       .launch = launch,
					       .describe = describe };
