/* The [service NAME] sections: hosts whose every request is checked. */
#pragma once

#include "base/strv.h"
#include "policy/decide/git.h"
#include "policy/decide/mcp.h"
#include "policy/decide/model.h"
#include "policy/decide/route.h"
#include "policy/keys/network.h"

enum service_kind { SERVICE_HTTP, SERVICE_OPENAI, SERVICE_ANTHROPIC, SERVICE_GEMINI, SERVICE_MCP };

/* As the policy spells them, by enum service_kind. Ends with NULL. */
extern const char *const service_kinds[];

/* `upstream`: where the service's requests really go. */
struct service_upstream {
	char *url; /* normalised; NULL if there is none, and then the rest is empty */
	bool tls;
	struct host host; /* a name or one address */
	uint16_t port;
	char *prefix; /* put in front of each path: "" or "/v1", with no final "/" */
};

#define SERVICE_SECRET "{secret}"
#define SERVICE_IDENTITY "{identity}"
/* "Authorization: AWS4-HMAC-SHA256 REGION/SERVICE {secret}" has the gateway sign each request. */
#define SERVICE_SIGV4 "AWS4-HMAC-SHA256"

enum client_auth { CLIENT_AUTH_DROP, CLIENT_AUTH_PASS };

struct service {
	char *name;
	struct rules hosts;
	enum service_kind kind;
	struct routes allow, deny;
	struct service_upstream upstream;
	struct service_secret secret;
	uint64_t refresh_ms;	  /* how long a secret is kept; 0: the default for its kind */
	char *audience;		  /* of identity tokens; NULL: the hosts */
	struct strv headers;	  /* as written; ask service_header() */
	struct strv placeholders; /* names of variables */
	enum client_auth client_auth;
	enum { PREFER_HTTP1, PREFER_HTTP2 } prefer; /* for a client that offers both */
	struct model_rules model;
	struct service_mcp mcp;
	struct git_rules git;
};

/* Laid out as struct entries. */
struct services {
	struct service **v;
	size_t n;
};

/* NULL if there is none of that name. */
const struct service *service_find(const struct services *services, const char *name);

/*
 * The headers to attach, as "Name: value", from 0 until NULL. If there is a secret and no `header`
 * uses it, the kind's usual one comes last. A value may hold SERVICE_SECRET and SERVICE_IDENTITY.
 * In one that reads "Basic USER:PASSWORD", the part after "Basic " is to be sent in base64.
 */
const char *service_header(const struct service *service, size_t index);

/* Whether a header asks for a signature, as SERVICE_SIGV4 describes. */
bool service_signs(const struct service *service);

/* Whether a header uses SERVICE_IDENTITY; and whether one uses either. */
bool service_has_identity(const struct service *service);
bool service_has_credential(const struct service *service);

/* Why no `allow` lets this method through the service, or NULL. */
const char *service_bars_method(const struct service *service, const char *method);

/* What kind of credential is written out in the `header` at `index`, or NULL. */
const char *service_literal_credential(const struct service *service, size_t index);

/* Whether a client must use TLS: with no `upstream`, a request leaves in the way that it came. */
static inline bool service_needs_tls(const struct service *service)
{
	return !service->upstream.url && service_has_credential(service);
}
