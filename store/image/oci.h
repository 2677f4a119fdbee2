/* Reading OCI and Docker indexes, manifests and configurations, from a folder or a registry. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "base/error.h"

#ifdef __aarch64__
#define OCI_ARCHITECTURE "arm64"
#else
#define OCI_ARCHITECTURE "amd64"
#endif

#define OCI_DOCUMENT_MAX (8U << 20)

#define OCI_INDEX "application/vnd.oci.image.index.v1+json"
#define OCI_MANIFEST "application/vnd.oci.image.manifest.v1+json"
#define DOCKER_INDEX "application/vnd.docker.distribution.manifest.list.v2+json"
#define DOCKER_MANIFEST "application/vnd.docker.distribution.manifest.v2+json"

struct platform {
	char architecture[32], variant[32]; /* the system is always Linux */
};

/* `text` is like "linux/amd64/v3"; NULL stands for this machine. */
MUST_CHECK int oci_parse_platform(struct platform *platform, const char *text, struct error *err);

/*
 * How well an entry of an index fits: 0 is best, and OCI_UNFIT is another platform, or no image at
 * all. Unless a variant is asked for, the lowest wins, so that every machine takes the same one.
 */
#define OCI_UNFIT 1000
unsigned oci_rank(const json_t *descriptor, const struct platform *platform);

/* False for the manifest of a signature, a list of packages, a chart or the like. */
bool oci_is_image(const json_t *manifest);

/* A new array of the manifest's descriptors that are layers of files. */
json_t *oci_layers(const json_t *manifest);

/* Checks the platform, and that there is a digest for each layer. *digests is borrowed. */
MUST_CHECK int oci_check_config(const json_t *config, const struct platform *platform,
				size_t n_layers, json_t **digests, struct error *err);
