/* Judges one request to a model API against its grammar and its service's policy. Pure. */
#pragma once

#include "base/jdoc.h"
#include "gateway/model/issued.h"
#include "policy/decide/model.h"

#define REASON_HOSTED "hosted-tool"    /* the provider would search, fetch, run or call */
#define REASON_MEDIA_URL "media-url"   /* the provider would fetch this URL */
#define REASON_STORED "stored-object"  /* which this run did not create */
#define REASON_MODEL "model"	       /* not among the service's `models` */
#define REASON_UNKNOWN "unknown-field" /* no row names this key or type */
#define REASON_BAD_VALUE "bad-value"   /* of a kind that has no place here */
#define REASON_NARROWED "narrowed"     /* a web tool's domains were held to [network] */

/* These keep an event within the size of a batch, whatever its text needs for escapes. */
#define CHECK_VIOLATIONS_MAX 6
#define CHECK_TEXT_MAX 400

#define CHECK_WEB_TOOLS_MAX 64
/* A stand-in may be larger than what it replaces. With more to strip, a request is refused. */
#define CHECK_CHANGES_MAX 4096

struct violation {
	const char *reason; /* a REASON_ text */
	const char *rule;   /* the network rule that decided, or NULL */
	char *path;	    /* "messages[0].content[1].image_url.url" */
	char *url;	    /* or NULL */
	char *message;
};

/* Set the first group and zero the rest. */
struct check {
	const struct policy *policy;
	const struct model_rules *rules;
	const struct issued *issued;
	struct jdoc *doc;
	bool snake_case; /* the API reads file_data as fileData */
	bool proxied;	 /* the server is to be taken for LiteLLM */

	struct violation
		violations[CHECK_VIOLATIONS_MAX]; /* the first ones; the cause of a refusal leads */
	size_t n_violations;
	size_t n_changes; /* all violations, kept or not */
	bool refused;
	const char *doubtful_tool; /* the name of one that passed, and that LiteLLM would run */

	/* Private. */
	const struct step *at;
	struct provider_reach *reach;
	unsigned n_web_tools;
};

struct shape;

/* Unless it sets `refused`, the document is left fit to be sent. */
void check_request(struct check *c, const struct shape *shape);

/* Judges a model that is to answer the request, which cannot be stripped. NULL: it names none. */
void check_request_model(struct check *c, const char *name);

void check_free(struct check *c);
