/* A client of one repository, by the OCI distribution protocol. Several threads may use it. */
#pragma once

#include <pthread.h>

#include "store/image/pull/fetch/http.h"

struct registry {
	struct http_settings http;
	const char *host, *repository;
	const char *user, *secret, *identity_token; /* each may be NULL */
	bool quiet;

	pthread_mutex_t lock; /* for the rest */
	bool plain;	      /* it is spoken to without TLS */
	bool reached;	      /* it has answered once */
	char *authorization;
};

/* Writes the body at /v2/REPOSITORY/PATH to `out`. It logs in, retries and resumes as needed. */
MUST_CHECK int registry_get(struct registry *registry, CURL *curl, const char *path, uint64_t max,
			    int out, struct error *err);
