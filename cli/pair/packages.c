#include "cli/pair/packages.h"

#include <string.h>

#include "base/alloc.h"
#include "base/base64.h"
#include "base/ca_bundles.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/pair/document.h"
#include "cli/pair/indexes.h"
#include "cli/pair/maven.h"
#include "cli/pair/program.h"
#include "cli/pair/user.h"
#include "policy/parse/syntax.h"

#define LIST(...) ((const char *const[]){ __VA_ARGS__, NULL })
#define MAVEN_SETTINGS "~/.m2/settings.xml"

/* A public index, which a tool uses unless one of these settings or variables replaces it. */
struct public_index {
	const char *url;
	const char *const *unless;
};

/* clang-format off */
static const struct tool {
	const char *const *programs;  /* it is installed if one of these is on PATH */
	const char *const *files;     /* a later one wins. "$NAME" at the start is a variable */
	enum document_format format;
	const char *inside;
	const char *const *kept;      /* patterns for the settings that come in */
	const char *const *variables; /* patterns for those that do */
	struct public_index public[2];
	const char *post;	      /* a pattern of the paths to which a POST only reads */
} tools[] = {
	{ LIST("pip", "pip3", "python3"),
	  LIST("/etc/xdg/pip/pip.conf", "/etc/pip.conf", "~/.pip/pip.conf",
	       "~/.config/pip/pip.conf", "$XDG_CONFIG_HOME/pip/pip.conf", "$PIP_CONFIG_FILE"),
	  DOCUMENT_INI, "~/.config/pip/pip.conf",
	  LIST("*/index[-_]url", "*/extra[-_]index[-_]url", "*/find[-_]links", "*/trusted[-_]host"),
	  LIST("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_FIND_LINKS", "PIP_TRUSTED_HOST"),
	  .public = { { "https://pypi.org", LIST("global/index-url", "global/index_url", "install/index-url",
				       "PIP_INDEX_URL") } } },
	{ LIST("uv"),
	  LIST("/etc/uv/uv.toml", "~/.config/uv/uv.toml", "$XDG_CONFIG_HOME/uv/uv.toml",
	       "$UV_CONFIG_FILE"),
	  DOCUMENT_TOML, "~/.config/uv/uv.toml",
	  LIST("index", "*index-url", "index-strategy", "find-links", "pip/*index-url"),
	  LIST("UV_INDEX", "UV_DEFAULT_INDEX", "UV_*INDEX_URL", "UV_INDEX_STRATEGY", "UV_FIND_LINKS"),
	  .public = { { "https://pypi.org", LIST("index-url", "index/*/default", "UV_DEFAULT_INDEX",
				       "UV_INDEX_URL") } } },
	{ LIST("npm", "pnpm", "yarn", "bun"),
	  LIST("/etc/npmrc", "/usr/etc/npmrc", "/usr/local/etc/npmrc", "$NPM_CONFIG_GLOBALCONFIG",
	       "~/.npmrc", "$NPM_CONFIG_USERCONFIG", "$npm_config_userconfig"),
	  DOCUMENT_INI, "~/.npmrc",
	  LIST("registry", "@*:registry", "ignore-scripts", "audit", "fund", "update-notifier"),
	  LIST("npm_config_*registry", "NPM_CONFIG_REGISTRY"),
	  .public = { { "https://registry.npmjs.org",
	      LIST("registry", "npm_config_registry", "NPM_CONFIG_REGISTRY") },
	    { "https://registry.yarnpkg.com",
	      LIST("registry", "npm_config_registry", "NPM_CONFIG_REGISTRY") } },
	  .post = "/**/-/npm/v1/security/**" },
	{ LIST("cargo"),
	  LIST("~/.cargo/config.toml", "~/.cargo/config", "$CARGO_HOME/config.toml",
	       "$CARGO_HOME/config"),
	  DOCUMENT_TOML, "~/.cargo/config.toml",
	  LIST("source/*/registry", "source/*/replace-with", "registries/*/index",
	       "registry/default"),
	  LIST("CARGO_REGISTRIES_*_INDEX", "CARGO_REGISTRY_DEFAULT"),
	  .public = { { "https://index.crates.io", LIST("source/crates-io/replace-with") },
	    { "https://static.crates.io", LIST("source/crates-io/replace-with") } },
	  .post = "/**/git-upload-pack" },
	{ LIST("go"),
	  LIST("~/.config/go/env", "$XDG_CONFIG_HOME/go/env", "$GOENV"),
	  DOCUMENT_INI, "~/.config/go/env",
	  LIST("GOPROXY", "GOSUMDB", "GOPRIVATE", "GONOPROXY", "GONOSUMDB"),
	  LIST("GOPROXY", "GOSUMDB", "GOPRIVATE", "GONOPROXY", "GONOSUMDB"),
	  .public = { { "https://proxy.golang.org", LIST("GOPROXY") },
	    { "https://sum.golang.org", LIST("GOSUMDB") } } },
	{ LIST("conda", "mamba", "micromamba"),
	  LIST("/etc/conda/.condarc", "/etc/conda/condarc", "$CONDA_ROOT/.condarc",
	       "$MAMBA_ROOT_PREFIX/.condarc", "~/miniconda3/.condarc", "~/miniforge3/.condarc",
	       "~/.config/conda/.condarc", "~/.conda/.condarc", "~/.condarc", "~/.mambarc",
	       "$CONDARC"),
	  DOCUMENT_YAML, "~/.condarc",
	  LIST("channels", "channel_alias", "channel_priority", "default_channels",
	       "custom_channels", "custom_multichannels", "mirrored_channels"),
	  LIST("CONDA_CHANNELS", "CONDA_CHANNEL_ALIAS", "CONDA_DEFAULT_CHANNELS"),
	  .public = { { "https://conda.anaconda.org", LIST("channel_alias", "CONDA_CHANNEL_ALIAS") },
	    { "https://repo.anaconda.com", LIST("default_channels", "CONDA_DEFAULT_CHANNELS") } } },
};

/* Settings and variables that name a file of certificates. */
static const char *const *const ca_settings = LIST("global/cert", "cafile", "http/cainfo",
						   "ssl_verify");
static const char *const *const ca_variables = LIST("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE",
						    "PIP_CERT", "NODE_EXTRA_CA_CERTS",
						    "npm_config_cafile", "CARGO_HTTP_CAINFO");
/* clang-format on */

static bool is_installed(const char *const *programs)
{
	AUTO_FREE char *path = NULL;

	while (*programs && !(path = program_on_path(*programs, NULL)))
		programs++;
	return path != NULL;
}

/* NULL if its variable is not set, or if it lies in the workspace. */
static char *locate(const struct session *s, const char *file)
{
	AUTO_FREE char *name = xstrndup(file + 1, strcspn(file + 1, "/"));
	AUTO_FREE char *path = NULL;

	if (*file == '$' && !user_variable(name))
		return NULL;
	path = *file == '$' ? xasprintf("%s%s", getenv(name), file + 1 + strlen(name)) :
			      user_path(file);
	return *path == '/' && !session_may_write(s, path) ? take_ptr(path) : NULL;
}

static void add_certificates(struct session *s, const char *file)
{
	AUTO_FREE char *path = file && *file ? locate(s, file) : NULL, *quoted = NULL;

	for (size_t i = 0; path && i < ARRAY_LEN(bundles); i++)
		if (strcmp(path, bundles[i]) == 0)
			return;
	if (path && access(path, R_OK) == 0)
		session_add(s, "network", "ca", "%s", quoted = syntax_quote(path));
}

static char *npm_setting(json_t *settings, const char *place, const char *name)
{
	AUTO_FREE char *key = xasprintf("%s:%s", place, name);
	const char *value = json_get_text(settings, key, NULL);

	return value && *value ? user_expand(value, "${") : NULL;
}

/* npm keeps a login under the longest "//HOST/PATH/" that a registry's URL starts with. */
static void find_npm_login(json_t *settings, const char *url, char **user, char **secret)
{
	AUTO_FREE char *place = xasprintf("%s/", strstr(url, "//") ?: "");

	for (size_t len = strlen(place); len > 2 && !*secret; place[--len] = '\0') {
		AUTO_FREE char *pair = npm_setting(settings, place, "_auth");
		AUTO_FREE char *password = npm_setting(settings, place, "_password");
		const char *encoded = pair ?: password;
		AUTO_BUF struct buf plain = { 0 };

		*secret = npm_setting(settings, place, "_authToken");
		if (*secret || !encoded || !base64_decode(&plain, encoded, strlen(encoded)))
			continue;
		if (pair && strchr(buf_str(&plain), ':')) {
			*user = xstrndup(plain.data, strcspn(plain.data, ":"));
			*secret = xstrdup(strchr(plain.data, ':') + 1);
		} else if (!pair && (*user = npm_setting(settings, place, "username"))) {
			*secret = buf_take(&plain);
		}
	}
}

struct carrying {
	struct index_set *set;
	const struct tool *tool;
	json_t *all; /* the tool's settings, with their logins */
};

static char *carry_text(const struct carrying *c, const char *written)
{
	AUTO_FREE char *text = user_expand(written, "${"), *user = NULL, *secret = NULL;

	find_npm_login(c->all, text, &user, &secret);
	return index_set_add(c->set, text, &(struct index_login){ user, secret });
}

static void carry_value(const struct carrying *c, json_t *value)
{
	const char *key;
	json_t *item;
	size_t i;

	json_array_foreach(value, i, item)
		carry_value(c, item);
	json_object_foreach(value, key, item)
		carry_value(c, item);
	if (json_is_string(value)) {
		AUTO_FREE char *inside = carry_text(c, json_string_value(value));

		json_string_set(value, inside);
	}
}

static void carry_variables(const struct carrying *c)
{
	for (char **entry = environ; *entry; entry++) {
		AUTO_FREE char *name = xstrndup(*entry, strcspn(*entry, "="));

		for (const char *const *pattern = c->tool->variables; *pattern; pattern++) {
			AUTO_FREE char *inside = NULL;

			if (text_glob(*pattern, name) && user_variable(name))
				session_set_variable(c->set->session, name,
						     inside = carry_text(c, getenv(name)));
		}
	}
}

static bool is_set(json_t *settings, const char *name)
{
	const char *star = strstr(name, "/*/");
	AUTO_FREE char *list = xstrndup(name, star ? (size_t)(star - name) : 0);
	json_t *item;
	size_t i;

	json_array_foreach(star ? document_get(settings, list) : NULL, i, item)
		if (json_is_true(document_get(item, star + 3)))
			return true;
	return document_get(settings, name) || user_variable(name);
}

static void add_public(const struct carrying *c, const struct public_index *index)
{
	for (const char *const *name = index->unless; *name; name++)
		if (is_set(c->all, *name))
			return;
	index_set_add_public(c->set, index->url);
}

static int carry_tool(struct index_set *set, const struct tool *tool, struct error *err)
{
	AUTO_JSON json_t *all = json_object(), *kept = NULL;
	const struct carrying c = { set, tool, all };
	AUTO_BUF struct buf text = { 0 };

	for (const char *const *file = tool->files; *file; file++) {
		AUTO_FREE char *path = locate(set->session, *file);
		struct error why;

		if (path && document_merge(all, path, tool->format, &why) < 0)
			say("warning: %s; its package indexes are left out", why.text);
	}
	for (const char *const *name = ca_settings; *name; name++)
		add_certificates(set->session, json_string_value(document_get(all, *name)));
	set->post = tool->post;
	kept = json_deep_copy(all);
	document_keep(kept, tool->kept);
	carry_value(&c, kept);
	carry_variables(&c);
	for (size_t i = 0; i < ARRAY_LEN(tool->public) && tool->public[i].url; i++)
		if (is_installed(tool->programs))
			add_public(&c, &tool->public[i]);
	if (json_object_size(kept) == 0) {
		session_remove(set->session, tool->inside);
		return 0;
	}
	document_write(&text, kept, tool->format);
	return session_write(set->session, tool->inside, buf_str(&text), SESSION_REPLACE, err);
}

static int carry_maven(struct index_set *set, struct error *err)
{
	AUTO_FREE char *path = locate(set->session, MAVEN_SETTINGS);
	AUTO_BUF struct buf settings = { 0 }, text = { 0 };
	struct error why;

	set->post = NULL;
	if (path && document_read_text(path, &settings, &why) < 0)
		say("warning: %s; its package indexes are left out", why.text);
	if (!maven_carry(set, buf_str(&settings), &text) && is_installed(LIST("mvn", "java")))
		index_set_add_public(set, "https://repo.maven.apache.org");
	if (settings.len)
		return session_write(set->session, MAVEN_SETTINGS, buf_str(&text), SESSION_REPLACE,
				     err);
	session_remove(set->session, MAVEN_SETTINGS);
	return 0;
}

int packages_bring_in(struct session *s, struct error *err)
{
	struct index_set set = { .session = s };
	int r = 0;

	for (const char *const *name = ca_variables; *name; name++)
		add_certificates(s, getenv(*name));
	for (size_t i = 0; r == 0 && i < ARRAY_LEN(tools); i++)
		r = carry_tool(&set, &tools[i], err);
	r = r ?: carry_maven(&set, err);
	index_set_finish(&set);
	return r;
}
