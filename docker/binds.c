/* A client chooses its binds, but none may lead around the policy. */
#include "docker/binds.h"

#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/path.h"
#include "docker/volume_files.h"

/* The real path of what exists of it, followed by the rest; to be freed. */
static char *resolve(const char *path)
{
	AUTO_FREE char *head = xstrdup(path), *real = NULL;
	char *slash;

	while (!(real = realpath(*head ? head : "/", NULL)) && (slash = strrchr(head, '/')))
		*slash = '\0';
	return path_join(real ?: "/", path + strlen(head) + strspn(path + strlen(head), "/"));
}

static bool overlaps(const char *real, const char *other)
{
	AUTO_FREE char *theirs = other && *other == '/' ? resolve(other) : NULL;

	return theirs && (path_below(real, theirs) || path_below(theirs, real));
}

static bool policy_lets_write(const char *real)
{
	const struct policy_mounts *mounts = &engine.policy->files.write;

	for (size_t i = 0; i < mounts->n; i++) {
		AUTO_FREE char *theirs = resolve(mounts->v[i].source);

		if (path_below(real, theirs))
			return true;
	}
	return false;
}

static bool policy_keeps_unchanged(const char *real)
{
	const struct policy_files *files = &engine.policy->files;
	const struct policy_mounts *const lists[] = { &files->read, &files->cache };

	for (size_t i = 0; i < ARRAY_LEN(lists); i++)
		for (size_t k = 0; k < lists[i]->n; k++)
			if (overlaps(real, lists[i]->v[k].source))
				return true;
	return overlaps(real, files->workspace.source);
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
	if (policy_lets_write(real) || is_harmless_device(real))
		return NULL;
	if (stat(real, &st) == 0 && !S_ISDIR(st.st_mode) && !S_ISREG(st.st_mode))
		return "a socket or a device needs `write` in the policy";
	if (writable && policy_keeps_unchanged(real))
		return "the policy keeps those files unchanged; make the bind read-only";
	return NULL;
}

static int make_source(char *path)
{
	for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
		*slash = '\0';
		(void)mkdir(path, 0755);
	}
	return mkdir(path, 0755);
}

void bind_warn_of_policy(const char *real)
{
	const struct strv *files = &engine.policy->sources;

	for (size_t i = 0; i < files->n; i++)
		if (path_below(files->v[i], real))
			engine_warn(
				"a container can write to %s, and so change the policy %s for later runs; "
				"move that file",
				real, files->v[i]);
}

int bind_admit(const char *source, bool writable, bool create, char **real, struct error *err)
{
	AUTO_FREE char *path = *source == '/' ? resolve(source) : NULL;
	const char *why = path ? objection(path, writable) : NULL;

	if (!path)
		return fail(err, EINVAL, "invalid mount path: '%s' mount path must be absolute",
			    source);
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
	if (writable)
		bind_warn_of_policy(path);
	*real = take_ptr(path);
	return 0;
}
