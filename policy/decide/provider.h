/*
 * What is known of each model API: its routes, grammars, errors, and how replies count
 * tokens. The guard in gateway/model/, the router and attestation all read it from here.
 */
#pragma once

#include "base/buf.h"
#include "policy/decide/service.h"

enum {
	CALL_GENERATES = 1 << 0,    /* it uses tokens */
	CALL_ISSUES = 1 << 1,	    /* the ids in its reply are new, and this run's */
	CALL_ASK_USAGE = 1 << 2,    /* a stream has usage only if stream_options asks */
	CALL_NAMES_MODEL = 1 << 3,  /* the path names the model, and the body need not */
	CALL_NAMES_STORED = 1 << 4, /* the path's "*" is a stored object */
	CALL_ANY_MODEL = 1 << 5,    /* it only describes a model, as a list of them does */
	CALL_LINES = 1 << 6,	    /* its reply is lines of JSON */
	CALL_AWS_EVENTS = 1 << 7,   /* its reply is in Amazon's binary event stream */
};

/* The form of a request's body. gateway/model/grammar.h has the tables. */
enum grammar {
	NO_BODY,
	GRAMMAR_OPENAI_CHAT,
	GRAMMAR_OPENAI_COMPLETION,
	GRAMMAR_OPENAI_EMBEDDING,
	GRAMMAR_OPENAI_RESPONSE,
	GRAMMAR_ANTHROPIC_MESSAGE,
	GRAMMAR_BEDROCK_COUNT,
	GRAMMAR_GEMINI_REQUEST,
	GRAMMAR_GEMINI_INTERACTION,
	GRAMMAR_CODE_ASSIST_REQUEST,
	GRAMMAR_OLLAMA_REQUEST,
	GRAMMARS
};

struct call_route {
	const char *method;
	const char *path; /* after the prefix; it may have one "*" */
	enum grammar grammar;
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

/* A path is JSON keys joined by dots. It passes through every entry of a list that it meets. */
struct count_path {
	const char *path;
	enum count count;
};

/* Each list ends with an empty entry. */
struct provider {
	const struct call_route *routes;
	const char *const *prefixes;
	const char *const *account_headers; /* they choose whom a credential acts for */
	const char *secret_header;	    /* carries the service's secret; NULL: a bearer token */
	const char *secret_parameter;	    /* where a client may put its key in a query, or NULL */
	bool snake_case;

	/* The other APIs that a server of this one may serve, as OpenRouter does Anthropic's. */
	const struct provider *const *guests;

	/* How paths end that only this API has, by which an unguarded call is noticed. */
	const char *const *unique_paths;

	const struct count_path *counts;
	bool cache_on_top; /* COUNT_INPUT leaves the cached tokens out */
	const char *const *model_paths, *const *id_paths;
	const char *url_path; /* where the reply to an upload has its URL, or NULL */

	/* `message` is a JSON string. */
	void (*error)(struct buf *out, unsigned status, const char *reason, const char *message);
};

/* NULL for a kind that is no model API. */
const struct provider *provider_of(enum service_kind kind);

/* The kind of service that a POST to this path, of `len` bytes and with no query, calls for. */
const char *provider_kind_of_path(const char *path, size_t len);

/* Whether the guard reads the body of a POST to this path. */
bool provider_guards_path(const struct provider *provider, const char *path);

struct route_match {
	const struct provider *provider; /* the one that was asked, or a guest of it */
	const struct call_route *route;	 /* NULL if there is none */
	bool usual_prefix;
	char *name; /* the model or stored object that the path names, to be freed; or NULL */
};

/* `path` is in the strict reading of struct url_path. */
struct route_match provider_route(const struct provider *provider, const char *method,
				  const char *path);

#define REASON_ROUTE "route" /* not one that the guard can judge */

/* What the guard does with a request that the service's rules allow. */
enum route_use {
	ROUTE_READ,	    /* it judges the body */
	ROUTE_BODILESS,	    /* it knows the route, which takes no body */
	ROUTE_UNCHECKED,    /* an `allow` names it in full */
	ROUTE_OTHER_PREFIX, /* it refuses this, and the next */
	ROUTE_UNKNOWN,
};

enum route_use provider_route_use(const struct service *service, const struct route_match *match,
				  const char *method, const struct url_path *path);
