#include "store/image/oci.h"

#include <string.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "store/image/draft.h"

static const char *usual_architecture(const char *name)
{
	if (strcmp(name, "x86_64") == 0 || strcmp(name, "x86-64") == 0)
		return "amd64";
	return strcmp(name, "aarch64") == 0 ? "arm64" : name;
}

int oci_parse_platform(struct platform *platform, const char *text, struct error *err)
{
	const char *given = text ?: OCI_ARCHITECTURE, *rest = text_after(given, "linux/");
	AUTO_FREE char *copy = xstrdup(rest ?: given);
	char *variant = copy;
	const char *architecture = usual_architecture(strsep(&variant, "/"));

	if (!*architecture || strlen(copy) >= sizeof(platform->architecture) ||
	    (variant && (!rest || strlen(variant) >= sizeof(platform->variant))))
		return fail(err, EINVAL,
			    "'%.100s' is not a platform, such as linux/amd64 or linux/arm64/v8",
			    given);
	(void)snprintf(platform->architecture, sizeof(platform->architecture), "%s", architecture);
	(void)snprintf(platform->variant, sizeof(platform->variant), "%s", variant ?: "");
	return 0;
}

/* A platform that leaves a field out fits any value of it. */
static bool is_for(const json_t *fields, const struct platform *platform)
{
	const char *architecture = json_get_text(fields, "architecture", "");
	const char *os = json_get_text(fields, "os", "");

	return (!*os || strcmp(os, "linux") == 0) &&
	       (!*architecture ||
		strcmp(usual_architecture(architecture), platform->architecture) == 0);
}

/* No variant is the same as v1 on amd64, and as v8 on arm64. */
static unsigned level(const char *variant, const struct platform *platform)
{
	const unsigned lowest = strcmp(platform->architecture, "arm64") == 0 ? 8 : 1;

	return *variant ? (unsigned)MIN(strtoul(variant + (*variant == 'v'), NULL, 10), 99) :
			  lowest;
}

static bool is_one_of(const char *type, const char *const *types)
{
	while (*types && strcmp(type, *types) != 0)
		types++;
	return *types;
}

static bool is_config_type(const char *type)
{
	static const char *const types[] = { "", "application/vnd.oci.image.config.v1+json",
					     "application/vnd.docker.container.image.v1+json",
					     "application/octet-stream", NULL };

	return is_one_of(type, types);
}

unsigned oci_rank(const json_t *descriptor, const struct platform *platform)
{
	static const char *const types[] = { "",	   OCI_INDEX,	    OCI_MANIFEST,
					     DOCKER_INDEX, DOCKER_MANIFEST, NULL };
	const json_t *fields = json_object_get(descriptor, "platform");
	const unsigned has = level(json_get_text(fields, "variant", ""), platform);
	const unsigned wanted = level(platform->variant, platform);

	if (!is_one_of(json_get_text(descriptor, "mediaType", ""), types) ||
	    !is_config_type(json_get_text(descriptor, "artifactType", "")) ||
	    json_object_get(json_object_get(descriptor, "annotations"),
			    "vnd.docker.reference.type") ||
	    !is_for(fields, platform))
		return OCI_UNFIT;
	if (!fields)
		return OCI_UNFIT - 1;
	if (!*platform->variant)
		return has;
	return has <= wanted ? wanted - has : OCI_UNFIT;
}

json_t *oci_layers(const json_t *manifest)
{
	const json_t *all = json_object_get(manifest, "layers");
	json_t *layers = json_array();

	for (size_t i = 0; i < json_array_size(all); i++) {
		const char *type = json_get_text(json_array_get(all, i), "mediaType", "");

		if (!*type || strstr(type, ".image.layer.") || strstr(type, ".image.rootfs.") ||
		    strcmp(type, "application/octet-stream") == 0)
			json_array_append(layers, json_array_get(all, i));
	}
	return layers;
}

/* Attestations and signatures pose as images, but none of their layers holds files. */
bool oci_is_image(const json_t *manifest)
{
	const json_t *config = json_object_get(manifest, "config");
	AUTO_JSON json_t *layers = oci_layers(manifest);

	return is_config_type(json_get_text(config, "mediaType", "")) &&
	       (json_array_size(layers) || !json_array_size(json_object_get(manifest, "layers")));
}

int oci_check_config(const json_t *config, const struct platform *platform, size_t n_layers,
		     json_t **digests, struct error *err)
{
	json_t *listed = json_object_get(json_object_get(config, "rootfs"), "diff_ids");

	if (!is_for(config, platform))
		return fail(err, ENOEXEC, "the image is for %.20s/%.20s, not for linux/%s",
			    json_get_text(config, "os", "linux"),
			    json_get_text(config, "architecture", platform->architecture),
			    platform->architecture);
	if (!json_is_object(config) || n_layers > IMAGE_LAYERS_MAX ||
	    json_array_size(listed) != n_layers)
		return fail(err, EBADMSG,
			    "it has %zu layers and %zu digests; they must match, and be at most %d",
			    n_layers, json_array_size(listed), IMAGE_LAYERS_MAX);
	for (size_t i = 0; i < n_layers; i++)
		if (!digest_is_valid(json_string_value(json_array_get(listed, i)) ?: ""))
			return fail(err, EBADMSG, "its layer %zu has no SHA-256 digest", i + 1);
	*digests = listed;
	return 0;
}
