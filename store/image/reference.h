/* The name of an image in a registry: [REGISTRY/]REPOSITORY[:TAG][@DIGEST], as Docker reads it. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

#define DOCKER_HUB "docker.io"

struct reference {
	char *registry;	  /* HOST or HOST:PORT */
	char *repository; /* with "library/" where Docker Hub implies it */
	char *tag;	  /* NULL only if there is a digest */
	char *digest;	  /* or NULL */
};

MUST_CHECK int reference_parse(struct reference *reference, const char *text, struct error *err);

/* With every part spelled out, or as Docker shows it. To be freed. */
char *reference_format(const struct reference *reference, bool full);

bool reference_is_registry(const char *text);
bool reference_is_repository(const char *text);

/* DOCKER_HUB for any of its host names; otherwise `registry`. */
const char *reference_usual_registry(const char *registry);

void reference_free(struct reference *reference);
#define AUTO_REFERENCE __attribute__((cleanup(reference_free)))
