#include "base/secret_patterns.h"

#include <string.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"

#define URL_USER_MAX 256
#define SECRET_LEN_MIN 8

static const struct {
	const char *pattern, *kind;
} files[] = {
	{ "*/.aws/credentials", "AWS credentials" },
	{ "*/.aws/sso/cache/*", "AWS credentials" },
	{ "*/.azure/accessTokens.json", "Azure credentials" },
	{ "*/.azure/msal_token_cache.*", "Azure credentials" },
	{ "*/application_default_credentials.json", "Google Cloud credentials" },
	{ "*/gcloud/credentials.db", "Google Cloud credentials" },
	{ "*/gcloud/access_tokens.db", "Google Cloud credentials" },
	{ "*/.kube/config", "Kubernetes credentials" },
	{ "*/serviceaccount/token", "Kubernetes credentials" },
	{ "*/.terraform.d/credentials.tfrc.json", "a Terraform token" },
	{ "*/.vault-token", "a Vault token" },
	{ "*/.git-credentials", "git credentials" },
	{ "*/.netrc", "passwords" },
	{ "*/.pgpass", "passwords" },
	{ "*/.cargo/credentials*", "a registry token" },
	{ "*/.gem/credentials", "a registry token" },
	{ "*/huggingface/token", "a Hugging Face token" },
	{ "*/.claude/.credentials.json", "an agent's login" },
	{ "*/.codex/auth.json", "an agent's login" },
	{ "*/.gemini/oauth_creds.json", "an agent's login" },
	{ "*/.gnupg/private-keys-v1.d/*", "a private key" },
};

/* A prefix at the start of a word, and at least `len` more characters of a token. */
static const struct shape {
	const char *prefix;
	size_t len;
	const char *punctuation, *kind;
} shapes[] = {
	{ "AKIA", 16, "", "an AWS access key" },
	{ "ASIA", 16, "", "an AWS access key" },
	{ "AIza", 35, "-_", "a Google API key" },
	{ "ya29.", 30, "-_", "a Google access token" },
	{ "ghp_", 30, "", "a GitHub token" },
	{ "gho_", 30, "", "a GitHub token" },
	{ "ghs_", 30, "", "a GitHub token" },
	{ "ghu_", 30, "", "a GitHub token" },
	{ "github_pat_", 30, "-_", "a GitHub token" },
	{ "glpat-", 20, "-_", "a GitLab token" },
	{ "sk-", 32, "-_", "a model API key" },
	{ "hf_", 30, "", "a Hugging Face token" },
	{ "xoxb-", 20, "-_", "a Slack token" },
	{ "xoxp-", 20, "-_", "a Slack token" },
	{ "sk_live_", 20, "", "a Stripe key" },
	{ "npm_", 36, "", "a registry token" },
	{ "pypi-", 50, "-_", "a registry token" },
	{ "hvs.", 24, "-_", "a Vault token" },
};

/* Keys of configuration files, which count when a token follows. */
static const struct shape settings[] = {
	{ "aws_secret_access_key", 20, "/+-=", "AWS credentials" },
	{ "AWS_SECRET_ACCESS_KEY", 20, "/+-=", "AWS credentials" },
	{ "_authToken", 16, "/+-=", "a registry token" },
	{ "auth\"", 16, "/+-=", "a registry login" },
	{ "client-key-data", 40, "/+-=", "Kubernetes credentials" },
	{ "oauth_token", 20, "/+-=", "an OAuth token" },
	{ "AccountKey", 40, "/+-=", "an Azure storage key" },
};

const char *credential_in_path(const char *path)
{
	for (size_t i = 0; i < ARRAY_LEN(files); i++)
		if (text_glob(files[i].pattern, path))
			return files[i].kind;
	return NULL;
}

static bool is_one_of(char c, const char *set)
{
	return c && strchr(set, c);
}

static const char *skip(const char *at, const char *end, const char *prefix)
{
	size_t len = strlen(prefix);

	return (size_t)(end - at) >= len && memcmp(at, prefix, len) == 0 ? at + len : NULL;
}

/* Random text has digits or both cases, unlike an identifier; documentation says EXAMPLE. */
static bool is_token(const char *at, const char *end, size_t len, const char *punctuation)
{
	bool lower = false, upper = false, digit = false;
	size_t n = 0;

	for (; at + n < end && n < 2 * len; n++) {
		if (!ascii_is_alnum(at[n]) && !is_one_of(at[n], punctuation))
			break;
		digit |= ascii_is_digit(at[n]);
		lower |= at[n] >= 'a' && at[n] <= 'z';
		upper |= at[n] >= 'A' && at[n] <= 'Z';
	}
	return n >= len && lower + upper + digit >= 2 && !memmem(at, n, "EXAMPLE", 7);
}

static bool is_assigned_token(const char *at, const char *end, const struct shape *shape)
{
	const char *value = at;

	while (value < end && value < at + 8 && is_one_of(*value, " \t\"'=:"))
		value++;
	return (memchr(at, '=', (size_t)(value - at)) || memchr(at, ':', (size_t)(value - at))) &&
	       is_token(value, end, shape->len, shape->punctuation);
}

/* A parser's source has the label too, but no key after it. */
static bool is_private_key(const char *at, const char *end)
{
	const char *label = memmem(at, (size_t)MIN(end - at, 32), "PRIVATE KEY-----", 16);

	if (!label)
		return false;
	at = label + 16;
	at = skip(at, end, "\n") ?: skip(at, end, "\r\n") ?: skip(at, end, "\\n");
	return at && (is_token(at, end, 40, "/+") || skip(at, end, "Proc-Type"));
}

/* At what follows "://". Short and templated passwords are those of examples. */
static bool has_password(const char *at, const char *end)
{
	const char *colon = NULL;

	for (end = at + MIN(end - at, URL_USER_MAX); at < end && *at != '@'; at++) {
		if (*at <= ' ' || is_one_of(*at, "/\"'<>{}$"))
			return false;
		if (*at == ':' && !colon)
			colon = at;
	}
	return at < end && colon && is_token(colon + 1, at, SECRET_LEN_MIN, "-_.%+=!*~");
}

static const char *credential_at_word(const char *at, const char *end)
{
	const char *rest;

	for (const struct shape *s = shapes; s < shapes + ARRAY_LEN(shapes); s++)
		if (*at == *s->prefix && (rest = skip(at, end, s->prefix)) &&
		    is_token(rest, end, s->len, s->punctuation))
			return s->kind;
	for (const struct shape *s = settings; s < settings + ARRAY_LEN(settings); s++)
		if (*at == *s->prefix && (rest = skip(at, end, s->prefix)) &&
		    is_assigned_token(rest, end, s))
			return s->kind;
	if ((rest = skip(at, end, "BEGIN ")) && is_private_key(rest, end))
		return "a private key";
	return NULL;
}

const char *credential_in_text(const char *text, size_t len)
{
	const char *end = text + len, *kind, *rest;
	bool in_word = false;

	for (const char *at = text; at < end; at++) {
		bool word = ascii_is_alnum(*at) || *at == '_';

		if (word && !in_word && (kind = credential_at_word(at, end)))
			return kind;
		if (*at == ':' && (rest = skip(at, end, "://")) && has_password(rest, end))
			return "a password in a URL";
		in_word = word;
	}
	return NULL;
}

/* By its last word: GITHUB_TOKEN holds one, while TOKEN_FILE and MAX_TOKENS do not. */
static bool names_a_secret(const char *name, size_t len)
{
	static const char *const endings[] = {
		"TOKEN", "SECRET", "PASSWORD", "PASSWD",      "PASSPHRASE", "_PASS",
		"_PAT",	 "_KEY",   "APIKEY",   "CREDENTIALS", "_AUTH",	    "_PWD",
	};

	for (size_t i = 0; i < ARRAY_LEN(endings); i++) {
		size_t n = strlen(endings[i]);

		if (len >= n && strncasecmp(name + len - n, endings[i], n) == 0)
			return true;
	}
	return false;
}

const char *credential_in_variable(const char *entry)
{
	static const char *const blanks[] = { "", "0", "1", "true", "false", "none", "empty" };
	const char *equals = strchr(entry, '='), *kind;

	if (!equals)
		return NULL;
	kind = credential_in_text(entry, strlen(entry));
	if (kind || !names_a_secret(entry, (size_t)(equals - entry)))
		return kind;
	for (size_t i = 0; i < ARRAY_LEN(blanks); i++)
		if (strcasecmp(equals + 1, blanks[i]) == 0)
			return NULL;
	return "a secret, by its name";
}

const char *credential_in_header(const char *header)
{
	static const char *const names[] = { "Authorization:", "Proxy-Authorization:", "Cookie:" };
	size_t len = strcspn(header, ":");
	AUTO_FREE char *entry = NULL;

	if (!header[len] || !header[len + 1 + strspn(header + len + 1, " \t")])
		return NULL;
	for (size_t i = 0; i < ARRAY_LEN(names); i++)
		if (text_after_nocase(header, names[i]))
			return credential_in_text(header, strlen(header)) ?: "a credential";
	entry = xasprintf("%.*s=%s", (int)len, header,
			  header + len + 1 + strspn(header + len + 1, " \t"));
	for (char *c = entry; (c = memchr(c, '-', len - (size_t)(c - entry)));)
		*c = '_';
	return credential_in_variable(entry);
}

/* A template's values are there to be replaced. */
static bool is_dotenv(const char *path)
{
	static const char *const templates[] = { "example", "sample", "template", ".dist" };
	const char *name = basename(path);

	for (size_t i = 0; i < ARRAY_LEN(templates); i++)
		if (strcasestr(name, templates[i]))
			return false;
	return text_after(name, ".env") || text_ends_with(name, ".env") ||
	       !strcmp(name, ".dev.vars");
}

/* For "[export] NAME = VALUE", where the value may have quotes or a comment. */
static const char *credential_in_assignment(char *line)
{
	const char *name = line + strspn(line, " \t\xef\xbb\xbf\xfe\xff");
	char *value = strchr(line, '=');
	AUTO_FREE char *entry = NULL;
	size_t len;

	if (!value || *name == '#')
		return NULL;
	for (len = (size_t)(value++ - name); len && is_one_of(name[len - 1], " \t");)
		len--;
	value += strspn(value, " \t");
	/* Unless single quotes keep it, "$OTHER" only says where the value is. */
	if (value[*value == '"'] == '$' || (*value == '#' && value[-1] != '='))
		return NULL;
	if (is_one_of(*value, "\"'"))
		*strchrnul(value + 1, *value) = '\0';
	else
		value[strcspn(value, " \t")] = '\0';
	entry = xasprintf("%.*s=%s", (int)len, name, value + is_one_of(*value, "\"'"));
	return credential_in_variable(entry);
}

const char *credential_in_dotenv(const char *path, const char *bytes, size_t len)
{
	AUTO_FREE char *text = is_dotenv(path) ? xcalloc(len + 1, 1) : NULL;
	const char *kind = NULL;
	char *rest = text;

	/* Without its NULs, UTF-16 reads well enough; init is static, and so has no iconv. */
	for (size_t i = 0, n = 0; text && i < len; i++)
		if (bytes[i])
			text[n++] = bytes[i];
	while (rest && !kind)
		kind = credential_in_assignment(strsep(&rest, "\r\n"));
	return kind;
}
