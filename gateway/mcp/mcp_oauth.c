#include "gateway/mcp/mcp_oauth.h"

#include <string.h>

#include "base/jdoc.h"
#include "base/text.h"
#include "policy/decide/mcp.h"

/* The server's own path may come after one of these, or for OpenID before it. */
static bool is_discovery(const char *path)
{
	static const char *const documents[] = { "oauth-protected-resource",
						 "oauth-authorization-server",
						 "openid-configuration" };
	const char *name = text_after(path, "/.well-known/");

	if (strpbrk(path, "%;"))
		return false;
	for (size_t i = 0; name && i < ARRAY_LEN(documents); i++) {
		const char *rest = text_after(name, documents[i]);

		if (rest && (!*rest || *rest == '/'))
			return true;
	}
	return text_ends_with(path, "/.well-known/openid-configuration");
}

enum oauth_step oauth_step_of(const char *method, const char *path)
{
	if (strcmp(method, "GET") == 0 && is_discovery(path))
		return OAUTH_DISCOVERY;
	if (strpbrk(path, "%;"))
		return OAUTH_NONE;
	if (strcmp(method, "GET") == 0 && text_ends_with(path, "/authorize"))
		return OAUTH_AUTHORIZE;
	if (strcmp(method, "POST") != 0)
		return OAUTH_NONE;
	if (text_ends_with(path, "/register"))
		return OAUTH_REGISTER;
	return text_ends_with(path, "/token") ? OAUTH_TOKEN : OAUTH_NONE;
}

static bool is_registration(const struct buf *body)
{
	AUTO_JDOC struct jdoc doc = { 0 };
	bool twin = false;

	return jdoc_parse(buf_str(body), body->len, &doc, NULL) == 0 &&
	       (jnode_get(doc.root, "redirect_uris") || jnode_get(doc.root, "grant_types")) &&
	       !mcp_member(doc.root, "method", &twin) && !twin;
}

/* A form escapes what JSON needs. */
static bool is_grant(const struct buf *body)
{
	const char *text = buf_str(body);

	return strcspn(text, "{\"") == body->len &&
	       (text_after(text, "grant_type=") || strstr(text, "&grant_type="));
}

bool oauth_body_fits(enum oauth_step step, const struct buf *body)
{
	return step == OAUTH_REGISTER ? is_registration(body) : is_grant(body);
}
