#include "launcher/runtime/gvisor.h"

#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/path.h"

#define KEY "sandbox.kernel = gvisor"
#define RUNSC_VARIABLE "AGENTRUN_RUNSC"

static const char *find_conflict(const struct policy *p)
{
	if (p->sandbox.users == SANDBOX_USERS_MANY)
		return "sandbox.users = many: runsc is given one uid";
	if (p->sandbox.devices.n)
		return "sandbox.devices: gVisor has a /dev of its own";
	if (p->limits.processes != LIMIT_NONE)
		return "limits.processes: the host sees gVisor's threads, not the agent's; "
		       "limits.memory bounds them";
	if (p->limits.on_memory == ON_MEMORY_KILL)
		return "limits.on_memory = kill: the host cannot tell the agent's processes apart";
	return NULL;
}

static bool is_program(const char *path)
{
	struct stat st;

	return stat(path, &st) == 0 && S_ISREG(st.st_mode) && access(path, X_OK) == 0;
}

/* A relative entry of PATH could lead into the workspace, where an agent has written. */
int gvisor_find_runsc(char **out, struct error *err)
{
	const char *given = getenv(RUNSC_VARIABLE);
	AUTO_FREE char *folders = xstrdup(getenv("PATH") ?: "");

	if (given && *given) {
		if (!is_program(given) || !(*out = realpath(given, NULL)))
			return fail(err, ENOENT,
				    KEY ": " RUNSC_VARIABLE " is %s, which is no program", given);
		return 0;
	}
	for (char *rest = folders, *folder; (folder = strsep(&rest, ":"));) {
		AUTO_FREE char *path = path_join(folder, "runsc");

		if (*folder == '/' && is_program(path)) {
			*out = take_ptr(path);
			return 0;
		}
	}
	return fail(err, ENOENT,
		    KEY ": runsc is not on PATH; install gVisor (release 20240729 or later), "
			"or name the program in " RUNSC_VARIABLE);
}

int gvisor_prepare(struct launch_plan *plan, struct error *err)
{
	const char *conflict = find_conflict(plan->policy);

	if (conflict)
		return fail(err, ENOTSUP, KEY " cannot be had with %s", conflict);
	return gvisor_find_runsc(&plan->runsc, err) ?:
		       profile_load("nested", &plan->runsc_profile, err);
}

int gvisor_check_mounts(const struct launch_plan *plan, struct error *err)
{
	AUTO_JSON json_t *mounts = root_describe(plan->root);
	json_t *mount;
	size_t i;

	json_array_foreach(mounts, i, mount) {
		const char *path = json_get_text(mount, "path", "");
		const char *access = json_get_text(mount, "access", "");

		if (strcmp(access, "system") != 0 && strcmp(access, "scratch") != 0 &&
		    (path_below(path, "/dev") || path_below(path, "/proc") ||
		     path_below(path, "/sys")))
			return fail(err, ENOTSUP,
				    KEY " cannot be had with a mount at %s: gVisor has a /dev, "
					"/proc and /sys of its own",
				    path);
	}
	return 0;
}

/* The host init speaks for the guest, and gVisor is measured as a whole, from outside. */
const struct runtime *gvisor_runtime(void)
{
	static struct runtime runtime;

	runtime = runtime_namespaces;
	runtime.kill_largest = NULL;
	return &runtime;
}
