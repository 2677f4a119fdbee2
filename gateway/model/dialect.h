/* What differs between the APIs outside a request's body: routes, errors, and how replies count. */
#pragma once

#include "base/buf.h"
#include "policy/decide/service.h"

enum {
	CALL_GENERATES = 1 << 0,    /* it uses tokens */
	CALL_ISSUES = 1 << 1,	    /* the ids in its reply are new, and this run's */
	CALL_ASK_USAGE = 1 << 2,    /* a stream has usage only if stream_options asks */
	CALL_NAMES_MODEL = 1 << 3,  /* the path's "*" is the model */
	CALL_NAMES_STORED = 1 << 4, /* the path's "*" is a stored object */
};

struct call_route {
	const char *method;
	const char *path;	   /* after the prefix; it may have one "*" */
	const struct shape *shape; /* NULL: it takes no body */
	unsigned flags;
};

enum count {
	COUNT_INPUT,
	COUNT_CACHE_READ,
	COUNT_CACHE_WRITE,
	COUNT_TOOL_INPUT,
	COUNT_OUTPUT,
	COUNT_THOUGHTS,
	COUNT_TOTAL,
	COUNTS
};

/* A path is keys apart by dots. It passes through every entry of a list that it meets. */
struct count_path {
	const char *path;
	enum count count;
};

/* Each list ends with an empty entry. */
struct dialect {
	const struct call_route *routes;
	const char *const *prefixes;
	const char *const *account_headers; /* they choose whom a credential acts for */
	bool snake_case;

	const struct count_path *counts;
	bool cache_on_top; /* COUNT_INPUT leaves the cached tokens out */
	const char *const *model_paths, *const *id_paths;
	const char *url_path; /* where the reply to an upload has its URL, or NULL */

	/* `message` is a JSON string. */
	void (*error)(struct buf *out, unsigned status, const char *reason, const char *message);
};

const struct dialect *dialect_of(enum service_kind kind);

struct route_match {
	const struct call_route *route; /* NULL if there is none */
	bool usual_prefix;
	char *name; /* what stood for "*", to be freed; or NULL */
};

struct route_match dialect_route(const struct dialect *dialect, const char *method,
				 const char *path);
