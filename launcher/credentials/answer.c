#include "launcher/credentials/answer.h"

#include <string.h>
#include <strings.h>

#include "base/alloc.h"
#include "base/base64.h"
#include "base/strv.h"
#include "base/text.h"
#include "launcher/credentials/secret.h"
#include "policy/decide/service.h"
#include "protocol/router.h"

#define BASIC "Basic "

static void add_item(struct buf *out, enum credential_item item, const char *text, size_t len)
{
	buf_add_char(out, (char)item);
	buf_add(out, text, len);
	buf_add_char(out, '\0');
}

/* In one pass, so that a secret which holds a mark stays as it is. */
static char *fill_in(const char *pattern, const char *secret, const char *token)
{
	struct buf out = { 0 };
	const char *rest;

	while (*pattern) {
		if ((rest = text_after(pattern, SERVICE_SECRET)))
			buf_add_str(&out, secret);
		else if ((rest = text_after(pattern, SERVICE_IDENTITY)))
			buf_add_str(&out, token);
		else
			buf_add_char(&out, *pattern);
		pattern = rest ?: pattern + 1;
	}
	return buf_take(&out);
}

/* AWS repeats the session token in some errors, without the rest of the secret. */
static void redact_aws_parts(struct buf *out, const char *secret)
{
	AUTO_WIPE char *parts = xstrdup(secret);
	char *rest = parts;

	strsep(&rest, ":"); /* the key's id is public */
	while (rest)
		answer_add_redaction(out, strsep(&rest, ":"));
	explicit_bzero(parts, strlen(secret));
}

void answer_add_header(struct buf *out, const char *header, const char *secret, const char *token)
{
	const char *colon = strchr(header, ':'), *pattern = colon + strlen(": ");
	AUTO_WIPE char *value = fill_in(pattern, secret, token), *encoded = NULL;
	const char *login = value + strlen(BASIC);
	struct buf base64 = { 0 };

	if (text_after(pattern, SERVICE_SIGV4))
		redact_aws_parts(out, secret);
	add_item(out, CREDENTIAL_HEADER, header, (size_t)(colon - header));
	/* Base64 has no colon, so a login that has none is in base64 already. */
	if (strncasecmp(pattern, BASIC, strlen(BASIC)) != 0 || !strchr(login, ':')) {
		buf_add(out, value, strlen(value) + 1);
		return;
	}
	base64_add(&base64, login, strlen(login));
	encoded = buf_take(&base64);
	buf_add_str(out, BASIC);
	buf_add(out, encoded, strlen(encoded) + 1);
	answer_add_redaction(out, encoded);
}

enum spelling { AS_IS, IN_URL, IN_JSON, IN_JSON_WITH_SLASHES, SPELLINGS };

static char *spell(const char *text, enum spelling how)
{
	struct buf out = { 0 };

	for (; *text; text++) {
		if (how == IN_URL && !ascii_is_alnum(*text) && !strchr("-._~", *text)) {
			buf_printf(&out, "%%%02X", (unsigned char)*text);
			continue;
		}
		if (how >= IN_JSON && strchr(how == IN_JSON ? "\"\\" : "\"\\/", *text))
			buf_add_char(&out, '\\');
		buf_add_char(&out, *text);
	}
	return buf_take(&out);
}

void answer_add_redaction(struct buf *out, const char *text)
{
	AUTO_STRV struct strv forms = { 0 };

	if (!text || strlen(text) < ANSWER_BLANK_MIN)
		return;
	for (enum spelling how = AS_IS; how < SPELLINGS; how++)
		strv_take(&forms, spell(text, how));
	strv_sort_unique(&forms);
	for (size_t i = 0; i < forms.n; i++)
		add_item(out, CREDENTIAL_REDACT, forms.v[i], strlen(forms.v[i]));
}

void answer_add_error(struct buf *out, const char *text)
{
	add_item(out, CREDENTIAL_ERROR, text, strlen(text));
}
