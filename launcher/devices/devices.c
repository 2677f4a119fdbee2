#include "launcher/devices/devices.h"

#include <string.h>

#include "base/alloc.h"
#include "base/install.h"
#include "base/io.h"
#include "base/json.h"
#include "base/path.h"
#include "base/subprocess.h"
#include "base/text.h"
#include "launcher/devices/cdi.h"

static int ask(const struct strv *names, json_t **answer, struct error *err)
{
	AUTO_CLOSE int output = memory_file("devices", "", 0);
	AUTO_STRV struct strv argv = { 0 };
	AUTO_FREE char *program = NULL;
	int r = install_path(INSTALL_LIBEXEC "agentrun-cdi", &program, err);
	pid_t pid;

	if (r < 0)
		return r;
	strv_push(&argv, program);
	for (size_t i = 0; i < names->n; i++)
		strv_push(&argv, names->v[i]);
	pid = subprocess_start(
		&(struct subprocess){ .argv = argv.v,
				      SUBPROCESS_FDS(DEV_NULL, output, STDERR_FILENO) },
		err);
	if (pid < 0)
		return pid;
	if (subprocess_wait(pid) != 0 || lseek(output, 0, SEEK_SET) < 0 ||
	    !(*answer = json_loadfd(output, 0, NULL)))
		return fail(err, EIO, "%s failed", program);
	if (json_object_get(*answer, "error"))
		return fail(err, EINVAL, "%s", json_get_text(*answer, "error", ""));
	return 0;
}

static void add_mount(struct devices *devices, const struct policy *policy, const json_t *mount)
{
	struct policy_mounts *list =
		json_is_true(json_object_get(mount, "writable")) ? &devices->write : &devices->read;
	const struct policy_mount m = { .source = (char *)json_get_text(mount, "source", ""),
					.inside = (char *)json_get_text(mount, "inside", "") };

	/* The host's system folders are read-only, and have the driver's links already. */
	if (json_is_true(json_object_get(mount, "link")) && !policy->sandbox.root &&
	    !path_below(m.inside, "/dev"))
		return;
	ARRAY_PUSH(list->v, list->n, m);
}

int devices_resolve(struct devices *devices, const struct launch_plan *plan, struct error *err)
{
	const struct strv *names = &plan->policy->sandbox.devices;
	int r = names->n ? ask(names, &devices->answer, err) : 0;
	json_t *item;
	size_t i;

	if (r < 0) {
		error_prefix(err, "sandbox.devices");
		return r;
	}
	json_array_foreach(json_object_get(devices->answer, "mounts"), i, item)
		add_mount(devices, plan->policy, item);
	json_array_foreach(json_object_get(devices->answer, "warnings"), i, item)
		if (!plan->options->quiet || plan->options->detached)
			say("warning: sandbox.devices: %s", json_string_value(item));
	return 0;
}

void devices_set_variables(const struct devices *devices, const struct policy *policy,
			   struct strv *env)
{
	json_t *item;
	size_t i;

	json_array_foreach(json_object_get(devices->answer, "env"), i, item) {
		const char *entry = json_string_value(item);
		AUTO_FREE char *name = xstrndup(entry, strcspn(entry, "="));

		if (!strv_getenv(&policy->env.set, name))
			strv_setenv(env, name, entry + strlen(name) + 1);
	}
	if (json_is_true(json_object_get(devices->answer, "libraries"))) {
		const char *before = strv_getenv(env, "LD_LIBRARY_PATH") ?: "";
		AUTO_FREE char *path = xasprintf("%s%s" CDI_LIBRARIES, before, *before ? ":" : "");

		strv_setenv(env, "LD_LIBRARY_PATH", path);
	}
}

void devices_free(struct devices *devices)
{
	json_decref(devices->answer);
	free(devices->read.v);
	free(devices->write.v);
}
