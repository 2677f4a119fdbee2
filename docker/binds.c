/* A client chooses its binds, but none may lead around the policy. */
#include "docker/binds.h"

#include <string.h>
#include <sys/stat.h>
#include <time.h>

#include "base/alloc.h"
#include "base/host_paths.h"
#include "base/path.h"
#include "base/tree_entry.h"
#include "docker/volume_files.h"

/* The real path of each folder that a container could write to, and since when, in nanoseconds. */
static json_t *opened;

/* The real path of what exists of it, followed by the rest; to be freed. */
static char *resolve(const char *path)
{
	AUTO_STRV struct strv links = { 0 };
	char *real = NULL;

	return host_resolve(path, HOST_MAY_BE_MISSING, &real, &links) < 0 ? xstrdup(path) : real;
}

static bool overlaps(const char *real, const char *other)
{
	AUTO_FREE char *theirs = other && *other == '/' ? resolve(other) : NULL;

	return theirs && (path_below(real, theirs) || path_below(theirs, real));
}

/* Whether a `write` of the policy's shows `real`, and lies in `within`. */
static bool policy_lets_write(const char *real, const char *within)
{
	const struct policy_mounts *mounts = &engine.policy->files.write;

	for (size_t i = 0; i < mounts->n; i++) {
		AUTO_FREE char *theirs = resolve(mounts->v[i].source);

		if (path_below(real, theirs) && path_below(theirs, within))
			return true;
	}
	return false;
}

static bool is_kept_by(const struct policy_mount *mount, const char *real)
{
	AUTO_FREE char *theirs = overlaps(real, mount->source) ? resolve(mount->source) : NULL;

	return theirs && !policy_lets_write(real, theirs);
}

static bool policy_keeps_unchanged(const char *real)
{
	const struct policy_files *files = &engine.policy->files;
	const struct policy_mounts *const lists[] = { &files->read, &files->cache };

	for (size_t i = 0; i < ARRAY_LEN(lists); i++)
		for (size_t k = 0; k < lists[i]->n; k++)
			if (is_kept_by(&lists[i]->v[k], real))
				return true;
	return is_kept_by(&files->workspace, real);
}

static bool is_harmless_device(const char *real)
{
	return strcmp(real, "/dev/null") == 0 || strcmp(real, "/dev/zero") == 0 ||
	       strcmp(real, "/dev/random") == 0 || strcmp(real, "/dev/urandom") == 0;
}

/* A mount on the file itself cannot guard it if a folder on the way can be swapped. */
static bool exposes_policy(const char *real)
{
	for (size_t i = 0; i < engine.policy_sources.n; i++) {
		const char *rest = path_below(engine.policy_sources.v[i], real);

		if (rest && (!*rest || strchr(rest, '/')))
			return true;
	}
	return false;
}

void bind_list_policies(const char *real, struct strv *names)
{
	for (size_t i = 0; i < engine.policy_sources.n; i++)
		if (path_below(engine.policy_sources.v[i], real))
			strv_push(names, basename(engine.policy_sources.v[i]));
}

/* Returns what is wrong with it, or NULL. */
static const char *objection(const char *real, bool writable)
{
	const char *top = volume_files_top();
	struct stat st;

	if (overlaps(real, engine.socket) || overlaps(real, engine.folder))
		return "it would show this server's socket";
	if (overlaps(real, engine.state.path))
		return "it would show agentrun's state directory";
	if (top && path_below(top, real))
		return "it would show every volume";
	if (overlaps(real, "/var/run/docker.sock") || strcmp(basename(real), "docker.sock") == 0)
		return "an engine's socket is a way around the policy";
	if (writable && exposes_policy(real))
		return "the container could change the policy there; move that, or make the bind read-only";
	if (is_harmless_device(real))
		return NULL;
	if (stat(real, &st) == 0 && !S_ISDIR(st.st_mode) && !S_ISREG(st.st_mode))
		return policy_lets_write(real, "/") ?
			       NULL :
			       "a socket or a device needs `write` in the policy";
	if (writable && policy_keeps_unchanged(real))
		return "the policy keeps those files unchanged; make the bind read-only";
	return NULL;
}

/* Files get their times from this clock. */
void bind_note_writable(const char *real)
{
	struct timespec now;

	opened = opened ?: json_object();
	if (!json_object_get(opened, real) && clock_gettime(CLOCK_REALTIME_COARSE, &now) == 0)
		json_object_set_new_nocheck(opened, real,
					    json_integer((json_int_t)timespec_ns(&now)));
}

/* Whether a container may have made the link, to lead to `real` outside the folder that it had. */
static bool is_planted(const char *link, const char *real)
{
	AUTO_FREE char *folder = xstrdup(link);
	struct stat st;

	if (lstat(link, &st) < 0)
		return true;
	for (char *slash; (slash = strrchr(folder, '/'));) {
		const json_t *since;

		*slash = '\0';
		since = json_object_get(opened, folder);
		if (since && (json_int_t)timespec_ns(&st.st_ctim) >= json_integer_value(since) &&
		    !path_below(real, folder))
			return true;
	}
	return false;
}

static int locate(const char *source, char **real, struct error *err)
{
	AUTO_STRV struct strv links = { 0 };
	int r;

	if (*source != '/')
		return fail(err, EINVAL, "invalid mount path: '%s' mount path must be absolute",
			    source);
	if ((r = host_resolve(source, HOST_MAY_BE_MISSING, real, &links)) < 0)
		return fail(err, EINVAL, "invalid mount path: '%s': %s", source, strerror(-r));
	for (size_t i = 0; i < links.n; i++)
		if (is_planted(links.v[i], *real))
			return fail(
				err, EPERM,
				"agentrun refuses to mount %s: %s is a symlink that a container "
				"could have made; if you mean %s, name that",
				source, links.v[i], *real);
	return 0;
}

static int make_source(char *path)
{
	for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
		*slash = '\0';
		(void)mkdir(path, 0755);
	}
	return mkdir(path, 0755);
}

int bind_check_policy(const struct policy *policy, struct error *err)
{
	for (size_t i = 0; i < policy->files.write.n; i++) {
		AUTO_FREE char *real = resolve(policy->files.write.v[i].source);

		for (size_t k = 0; k < engine.policy_sources.n; k++)
			if (path_below(engine.policy_sources.v[k], real))
				return fail(err, EPERM,
					    "write %s: a container could replace the policy %s; "
					    "move that elsewhere, or give write access to less",
					    real, engine.policy_sources.v[k]);
		bind_note_writable(real);
	}
	return 0;
}

int bind_admit(const char *source, bool writable, bool create, char **real, struct error *err)
{
	AUTO_FREE char *path = NULL;
	const int r = locate(source, &path, err);
	const char *why = r == 0 ? objection(path, writable) : NULL;

	if (r != 0)
		return r;
	if (why)
		return fail(err, EPERM, "agentrun refuses to mount %s: %s", source, why);
	if (access(path, F_OK) < 0 && (!create || strstr(path, "/..")))
		return fail(
			err, EINVAL,
			"invalid mount config for type \"bind\": bind source path does not exist: %s",
			source);
	if (access(path, F_OK) < 0 && make_source(path) < 0 && errno != EEXIST)
		return fail(err, EINVAL, "error while creating mount source path '%s': %s", source,
			    strerror(errno));
	*real = take_ptr(path);
	return 0;
}
