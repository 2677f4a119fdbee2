/*
 * A hook would run on the host with an image's hostile files as its input, so none is run. Two of
 * NVIDIA's are needed to find its libraries, and their effect is had by mounting a file twice.
 */
#include <dirent.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/path.h"
#include "base/text.h"
#include "launcher/devices/cdi.h"

struct wishes {
	struct strv links;   /* "TARGET::LINK" */
	struct strv folders; /* whose libraries the dynamic linker is to find */
};

static void add_values(const struct strv *args, const char *flag, struct strv *out)
{
	for (size_t i = 0; i < args->n; i++) {
		const char *rest = text_after(args->v[i], flag);
		const char *value = !rest	 ? NULL :
				    *rest == '=' ? rest + 1 :
				    !*rest	 ? args->v[i + 1] :
						   NULL;

		if (value && !strv_contains(out, value))
			strv_push(out, value);
	}
}

static void read_hook(json_t *hook, struct wishes *wishes, json_t *warnings)
{
	/* These set modes or drop rights in a container, and a sandbox has no use for them. */
	static const char *const needless[] = { "chmod", "disable-device-node-modification" };
	const char *path = json_get_text(hook, "path", ""), *verb = "";
	AUTO_STRV struct strv args = { 0 };
	json_t *arg;
	size_t i;

	json_array_foreach(json_object_get(hook, "args"), i, arg)
		strv_push(&args, json_string_value(arg) ?: "");
	if (text_ends_with(path, "/nvidia-cdi-hook") && args.n > 1)
		verb = args.v[1];
	else if (text_ends_with(path, "/nvidia-ctk") && args.n > 2)
		verb = args.v[2];
	for (i = 0; i < ARRAY_LEN(needless); i++)
		if (strcmp(verb, needless[i]) == 0)
			return;
	if (strcmp(verb, "create-symlinks") == 0)
		add_values(&args, "--link", &wishes->links);
	else if (strcmp(verb, "update-ldcache") == 0)
		add_values(&args, "--folder", &wishes->folders);
	else
		cdi_warn(warnings, "the hook %s%s%s is not run", path, *verb ? " " : "", verb);
}

static json_t *mount_at(json_t *answer, const char *inside)
{
	json_t *mount;
	size_t i;

	json_array_foreach(json_object_get(answer, "mounts"), i, mount)
		if (strcmp(json_get_text(mount, "inside", ""), inside) == 0)
			return mount;
	return NULL;
}

static void mount_again(json_t *answer, json_t *mount, const char *inside, bool link)
{
	if (!mount_at(answer, inside))
		cdi_add_mount(answer, json_get_text(mount, "source", ""), inside,
			      json_is_true(json_object_get(mount, "writable")), link);
}

/* The mount's name, if it is directly in one of the folders. */
static const char *name_in(const struct strv *folders, json_t *mount)
{
	for (size_t i = 0; i < folders->n; i++) {
		const char *name = path_below(json_get_text(mount, "inside", ""), folders->v[i]);

		if (name && *name && !strchr(name, '/'))
			return name;
	}
	return NULL;
}

/* ldconfig would link libcuda.so.1 to libcuda.so.570.1, and on the host it has done so. */
static void add_host_links(json_t *answer, json_t *mount)
{
	AUTO_FREE char *source = xstrdup(json_get_text(mount, "source", ""));
	AUTO_FREE char *inside = xstrdup(json_get_text(mount, "inside", ""));
	const char *folder = dirname(inside);
	struct stat library, st;
	DIR *dir;

	if (stat(source, &library) < 0 || !(dir = opendir(dirname(source))))
		return;
	for (const struct dirent *entry; (entry = readdir(dir));) {
		if ((entry->d_type != DT_LNK && entry->d_type != DT_UNKNOWN) ||
		    fstatat(dirfd(dir), entry->d_name, &st, 0) < 0 || st.st_dev != library.st_dev ||
		    st.st_ino != library.st_ino)
			continue;

		AUTO_FREE char *link = path_join(folder, entry->d_name);
		mount_again(answer, mount, link, true);
	}
	closedir(dir);
}

/* False if the target is none of the mounts, as yet. */
static bool add_link(json_t *answer, const char *wish)
{
	AUTO_FREE char *copy = xstrdup(wish), *folder = NULL, *path = NULL;
	char *link = strstr(copy, "::"), *up;
	const char *target = copy;
	json_t *mount;

	if (!link || !cdi_is_plain_path(link + 2))
		return false;
	*link = '\0';
	link += 2;
	up = dirname(folder = xstrdup(link));
	for (; text_after(target, "../"); target += strlen("../"))
		up = dirname(up);
	path = *target == '/' ? xstrdup(target) : path_join(up, target);
	mount = mount_at(answer, path);
	if (mount)
		mount_again(answer, mount, link, true);
	return mount;
}

void cdi_imitate_hooks(json_t *hooks, json_t *answer)
{
	json_t *mounts = json_object_get(answer, "mounts"), *item;
	json_t *warnings = json_object_get(answer, "warnings");
	struct wishes wishes = { 0 };
	size_t i, n = json_array_size(mounts);

	json_array_foreach(hooks, i, item)
		read_hook(item, &wishes, warnings);
	for (i = 0; i < n; i++)
		if (name_in(&wishes.folders, json_array_get(mounts, i)))
			add_host_links(answer, json_array_get(mounts, i));
	/* A link may lead to one that is listed after it. */
	do {
		n = json_array_size(mounts);
		for (i = 0; i < wishes.links.n; i++)
			add_link(answer, wishes.links.v[i]);
	} while (json_array_size(mounts) > n);
	for (i = 0; i < wishes.links.n; i++)
		if (!add_link(answer, wishes.links.v[i]))
			cdi_warn(warnings, "the link %s is not made", wishes.links.v[i]);
	for (i = 0; i < n; i++) {
		const char *name = name_in(&wishes.folders, json_array_get(mounts, i));
		AUTO_FREE char *inside = name ? path_join(CDI_LIBRARIES, name) : NULL;

		if (inside)
			mount_again(answer, json_array_get(mounts, i), inside, false);
	}
	json_object_set_new(answer, "libraries", json_boolean(json_array_size(mounts) > n));
	strv_free(&wishes.links);
	strv_free(&wishes.folders);
}
