/* Where to ask for an image: $AGENTRUN_MIRRORS, Podman's registries.conf, Docker's daemon.json. */
#include <string.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "store/image/pull/settings.h"

#define HUB_HOST "registry-1.docker.io"
#define SYSTEM_CONF "/etc/containers/registries.conf"

/* `location` is [http://]HOST[/PATH], and `rest` follows it to make a repository's full name. */
static int add(struct sources *sources, const char *location, const char *rest, bool insecure,
	       struct error *err)
{
	const char *plain = text_after(location, "http://");
	AUTO_FREE char *place = xstrdup(plain ?: text_after(location, "https://") ?: location);
	AUTO_FREE char *host = NULL;
	char *repository;

	while (text_ends_with(place, "/"))
		*strrchr(place, '/') = '\0';
	repository = host = xasprintf("%s%s", place, rest);
	strsep(&repository, "/");
	if (!repository || !reference_is_registry(host) || !reference_is_repository(repository))
		return fail(err, EINVAL, "'%.200s' is not [http://]HOST[:PORT][/PATH]",
			    strchr(location, '@') ?: location);
	ARRAY_PUSH(sources->v, sources->n,
		   (struct source){ xstrdup(strcmp(host, DOCKER_HUB) == 0 ? HUB_HOST : host),
				    xstrdup(repository), plain, insecure });
	return 0;
}

static int add_from_variable(struct sources *sources, const char *registry, const char *rest,
			     struct error *err)
{
	AUTO_FREE char *list = xstrdup(getenv("AGENTRUN_MIRRORS") ?: "");
	int r = 0;

	for (char *left = list, *mirror; r == 0 && (mirror = strsep(&left, ", \t\n"));) {
		const char *name = strsep(&mirror, "=");

		if (*name && !mirror)
			r = fail(err, EINVAL, "write each as REGISTRY=MIRROR, such as docker.io=%s",
				 name);
		else if (strcmp(reference_usual_registry(name), registry) == 0)
			r = add(sources, mirror, rest, false, err);
	}
	if (r < 0)
		error_prefix(err, "AGENTRUN_MIRRORS");
	return r;
}

/* Adds Docker Hub's mirrors, and appends the hosts that are listed as insecure. */
static int add_from_docker(struct sources *sources, const char *registry, const char *rest,
			   struct strv *insecure, struct error *err)
{
	AUTO_FREE char *rootless = settings_config_path("docker/daemon.json");
	const char *path =
		rootless && access(rootless, F_OK) == 0 ? rootless : "/etc/docker/daemon.json";
	AUTO_JSON json_t *file = NULL;
	int r = settings_read_json(path, &file, err);
	const json_t *mirrors = json_object_get(file, "registry-mirrors");
	const json_t *hosts = json_object_get(file, "insecure-registries");

	if (r < 0)
		return r == -ENOENT ? 0 : r;
	for (size_t i = 0; i < json_array_size(hosts); i++) {
		const char *host = json_string_value(json_array_get(hosts, i)) ?: "";

		strv_push(insecure, text_after(host, "http://") ?: host);
	}
	for (size_t i = 0;
	     r == 0 && strcmp(registry, DOCKER_HUB) == 0 && i < json_array_size(mirrors); i++)
		r = add(sources, json_string_value(json_array_get(mirrors, i)) ?: "", rest, false,
			err);
	if (r < 0)
		error_prefix(err, "%s", path);
	return r;
}

static int read_registries(json_t *registries, struct error *err)
{
	AUTO_FREE char *own = settings_config_path("containers/registries.conf");
	AUTO_FREE char *own_folder = settings_config_path("containers/registries.conf.d");
	const char *chosen = getenv("CONTAINERS_REGISTRIES_CONF");
	const bool has_own = own && access(own, F_OK) == 0;
	AUTO_STRV struct strv paths = { 0 };

	strv_push(&paths, chosen && *chosen ? chosen : has_own ? own : SYSTEM_CONF);
	settings_list(has_own ? NULL : SYSTEM_CONF ".d", ".conf", &paths);
	settings_list(own_folder, ".conf", &paths);
	for (size_t i = 0; i < paths.n; i++) {
		AUTO_BUF struct buf text = { 0 };
		int r = settings_read(paths.v[i], &text, err);

		if (r == 0 && (r = registries_conf_parse(buf_str(&text), registries, err)) < 0)
			error_prefix(err, "%s", paths.v[i]);
		if (r < 0 && r != -ENOENT)
			return r;
	}
	return 0;
}

/* How much of HOST/REPOSITORY the table's prefix stands for; 0 if it is for other images. */
static size_t prefix_length(const json_t *table, const char *name)
{
	const char *prefix = json_get_text(table, "prefix", "");
	const char *start = *prefix ? prefix : json_get_text(table, "location", "");
	const size_t host = strcspn(name, "/"), len = strlen(start);

	/* Host names have no case, and repositories are all in lower case. */
	if (text_after(prefix, "*."))
		return host >= len && strncasecmp(name + host - (len - 1), prefix + 1, len - 1) ==
					       0 ?
			       host :
			       0;
	return strncasecmp(name, start, len) == 0 && strchr("/", name[len]) ? len : 0;
}

static bool is_set(const json_t *table, const char *key)
{
	return json_is_true(json_object_get(table, key));
}

static bool serves(const json_t *table, const json_t *mirror, bool by_digest)
{
	const char *which = json_get_text(mirror, "pull-from-mirror", "all");

	if (is_set(table, "mirror-by-digest-only") || strcmp(which, "digest-only") == 0)
		return by_digest;
	return strcmp(which, "tag-only") != 0 || !by_digest;
}

/* Adds the mirrors of the table with the longest prefix, and then the registry itself. */
static int add_from_podman(struct sources *sources, const char *name, bool by_digest,
			   struct error *err)
{
	AUTO_JSON json_t *registries = json_array();
	const json_t *table = NULL, *mirrors;
	const char *location;
	size_t len = 0;
	int r = read_registries(registries, err);

	for (size_t i = 0; i < json_array_size(registries); i++) {
		const size_t covered = prefix_length(json_array_get(registries, i), name);

		if (covered && covered >= len) {
			table = json_array_get(registries, i);
			len = covered;
		}
	}
	if (r == 0 && is_set(table, "blocked"))
		return fail(err, EPERM, "registries.conf has %.*s as blocked", (int)len, name);
	mirrors = json_object_get(table, "mirror");
	for (size_t i = 0; r == 0 && i < json_array_size(mirrors); i++) {
		const json_t *mirror = json_array_get(mirrors, i);

		if (serves(table, mirror, by_digest))
			r = add(sources, json_get_text(mirror, "location", ""), name + len,
				is_set(mirror, "insecure"), err);
	}
	location = json_get_text(table, "location", "");
	return r     ?:
		       add(sources, *location ? location : name, *location ? name + len : "",
			   is_set(table, "insecure"), err);
}

int sources_find(struct sources *sources, const struct reference *reference, struct error *err)
{
	AUTO_FREE char *name = xasprintf("%s/%s", reference->registry, reference->repository);
	const char *rest = name + strlen(reference->registry);
	AUTO_STRV struct strv insecure = { 0 };
	int r = add_from_variable(sources, reference->registry, rest, err);

	r = r ?: add_from_docker(sources, reference->registry, rest, &insecure, err);
	r = r ?: add_from_podman(sources, name, reference->digest, err);
	for (size_t i = 0; i < sources->n; i++)
		sources->v[i].insecure |= strv_contains(&insecure, sources->v[i].host);
	return r;
}

void sources_free(struct sources *sources)
{
	for (size_t i = 0; i < sources->n; i++) {
		free(sources->v[i].host);
		free(sources->v[i].repository);
	}
	free(sources->v);
	*sources = (struct sources){ 0 };
}
