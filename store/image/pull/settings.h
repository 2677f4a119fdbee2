/* What the user has told Docker and Podman about registries. */
#pragma once

#include <jansson.h>

#include "base/buf.h"
#include "base/strv.h"
#include "store/image/reference.h"

/* A place that may have the image. */
struct source {
	char *host, *repository;
	bool plain;    /* no TLS */
	bool insecure; /* any certificate, or no TLS */
};

struct sources {
	struct source *v; /* the mirrors, and last the registry itself */
	size_t n;
};

/* sources.c */
MUST_CHECK int sources_find(struct sources *sources, const struct reference *reference,
			    struct error *err);
void sources_free(struct sources *sources);
#define AUTO_SOURCES __attribute__((cleanup(sources_free)))

/* registries_conf.c: appends each [[registry]] table, with its mirrors in the array `mirror`. */
MUST_CHECK int registries_conf_parse(const char *text, json_t *registries, struct error *err);

/* login.c: sets user and secret, or identity_token, if the user has logged in. */
MUST_CHECK int login_find(const struct source *source, json_t *settings, struct error *err);

/* The same, from one of Docker's or Podman's files. *helper is the program to ask, or NULL. */
MUST_CHECK int login_parse(const json_t *file, const struct source *source, json_t *settings,
			   const char **helper, struct error *err);

/* certificates.c: sets ca, and the client's certificate and key if there are any. */
MUST_CHECK int certificates_find(const struct source *source, json_t *settings, struct error *err);

/* settings.c */

/* The path below the folder that a variable names, to be freed; NULL if it is not set. */
char *settings_path(const char *variable, const char *path);

/* The same below $XDG_CONFIG_HOME, or ~/.config. */
char *settings_config_path(const char *path);

/* Appends the paths in a folder that end so, sorted. `folder` may be NULL. */
void settings_list(const char *folder, const char *suffix, struct strv *paths);

/* These two return -ENOENT for a file that is missing or not ours to read, and for a NULL path. */
MUST_CHECK int settings_read(const char *path, struct buf *text, struct error *err);
MUST_CHECK int settings_read_json(const char *path, json_t **object, struct error *err);
