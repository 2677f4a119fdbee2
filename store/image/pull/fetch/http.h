/* One HTTP request, with its redirects. Only agentrun-fetch links this folder, and so libcurl. */
#pragma once

#include <curl/curl.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/buf.h"
#include "base/error.h"

#define HTTP_CA_FILE "/etc/ca.pem"

struct http_settings {
	bool plain;		       /* any host may be plain HTTP; one on loopback always may */
	bool insecure;		       /* certificates are not checked */
	long timeout;		       /* seconds */
	const char *registry;	       /* a URL of the host that the two below are shown to */
	const char *certificate, *key; /* PEM, or NULL */
};

struct http_request {
	const char *url;
	const char *authorization; /* goes to no other scheme, host or port; or NULL */
	const char *accept, *form; /* or NULL. A form is posted */
	int out;		   /* gets a good answer's body; -1 to keep it in the response */
	uint64_t written, max;	   /* the body goes on after the bytes that `out` has already */
};

struct http_response {
	long status;
	CURLcode failure;      /* why there is no whole answer */
	bool elsewhere;	       /* it comes from a host that the request was redirected to */
	int64_t retry_after;   /* seconds, or 0 */
	struct buf challenges; /* all of WWW-Authenticate, with commas between */
	struct buf body;
};

/* Returns 0 for a whole answer, whatever its status. */
MUST_CHECK int http_exchange(CURL *curl, const struct http_settings *settings,
			     struct http_request *request, struct http_response *response,
			     struct error *err);

void http_response_free(struct http_response *response);
#define AUTO_HTTP_RESPONSE __attribute__((cleanup(http_response_free)))

bool http_is_loopback(const char *url);
