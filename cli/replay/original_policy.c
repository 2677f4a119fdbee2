/* A replay's policy: chosen keys of the original's, then the recipe's files, then the flags. */
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/replay/original.h"
#include "policy/keys/key.h"
#include "policy/parse/syntax.h"

enum use {
	BUNDLE_OFFLINE = 1 << 0,
	BUNDLE_LIVE = 1 << 1,
	OWN_OFFLINE = 1 << 2,
	OWN_LIVE = 1 << 3,
	OFFLINE = BUNDLE_OFFLINE | OWN_OFFLINE,
	OWN = OWN_OFFLINE | OWN_LIVE,
	ALWAYS = BUNDLE_OFFLINE | BUNDLE_LIVE | OWN,
};

/*
 * A key that is not here is carried over only when one's own run goes live. So a key that is added
 * to the policy later is closed to bundles until somebody has thought about it.
 *
 * With no upstream, rules on the network only say which recorded answers may be asked for. Live, a
 * bundle's would choose where connections go, and merge with a service that has a real secret.
 */
static const struct {
	const char *section, *keys;
	unsigned uses;
} carried[] = {
	{ "files", "workspace cache read write", 0 }, /* the recipe has these */
	{ "env", "pass set", 0 },
	{ "policy", "name", ALWAYS },
	{ "sandbox", "user users hostname read_only", ALWAYS },
	{ "sandbox", "root seccomp", OWN },
	{ "files", "mode rename_folders", ALWAYS },
	{ "files", "hide", OWN },
	{ "limits",
	  "wall idle cpu_time grace denials memory on_memory processes disk output upload record",
	  ALWAYS },
	{ "network", "tripwire deny map allow private addresses widen ask", OFFLINE | OWN_LIVE },
	{ "service", "host kind allow deny client_auth prefer", OFFLINE | OWN_LIVE },
	{ "service", "models hosted admit on_violation tokens", OFFLINE | OWN_LIVE },
	{ "service", "repository push graphql", OFFLINE | OWN_LIVE },
	{ "service", "tool resource prompt method", OFFLINE | OWN_LIVE },
};

static bool is_carried(const struct part *part, const struct key *key, enum use use)
{
	AUTO_FREE char *word = xasprintf(" %s ", key->name);

	for (size_t i = 0; i < ARRAY_LEN(carried); i++) {
		AUTO_FREE char *words = xasprintf(" %s ", carried[i].keys);

		if (strcmp(carried[i].section, part->section->name) == 0 && strstr(words, word))
			return carried[i].uses & use;
	}
	return use == OWN_LIVE;
}

static int copy_key(struct policy *p, const struct part *from, const struct key *key,
		    struct error *err)
{
	const struct source source = { .policy = p,
				       .origin = "the run's policy",
				       .resolved = true };
	AUTO_FREE char *header = from->name ? xasprintf("%s %s", from->section->name, from->name) :
					      xstrdup(from->section->name);
	AUTO_STRV struct strv items = { 0 };
	AUTO_BUF struct buf text = { 0 };
	struct part to;
	int r;

	key_format(key, from->base, &items);
	r = part_open(p, header, &to, err);
	for (size_t i = 0; r == 0 && i < items.n; i++) {
		buf_printf(&text, "%s%s", text.len ? ", " : "", items.v[i]);
		if (!key->type->adds && i + 1 < items.n)
			continue;
		r = key_apply(key, to.base, text.data, &source, err);
		buf_truncate(&text, 0);
	}
	return r;
}

static int set(struct policy *p, const char *key, const char *text, struct error *err)
{
	const struct source source = { .policy = p, .origin = RECIPE_NAME, .resolved = true };

	return key_set(key, text, &source, err);
}

static int set_path(struct policy *p, const char *key, const char *path, struct error *err)
{
	AUTO_FREE char *quoted = syntax_quote(path);

	return set(p, key, quoted, err);
}

static int copy_keys(struct policy *p, const struct policy *old, enum use use, struct error *err)
{
	int r = set(p, "files.workspace", "none", err);

	for (struct part part = { 0 }; r == 0 && part_next(old, &part);)
		for (const struct key *key = part.section->keys; r == 0 && key->name; key++)
			if (is_carried(&part, key, use))
				r = copy_key(p, &part, key, err);
	if (r == 0 && strcmp(old->sandbox.seccomp ?: "", "strict") == 0)
		r = set(p, "sandbox.seccomp", "strict", err);
	return r;
}

static void hide_secret(struct policy_hides *hide, const struct service_secret *secret)
{
	if (secret->kind == SECRET_FILE)
		ARRAY_PUSH(hide->v, hide->n,
			   (struct policy_hidden){ xstrdup(secret->source), true });
}

/* An offline replay has no secrets, so their files would no longer be hidden by default. */
static void hide_secrets(struct policy *p, const struct policy *old)
{
	for (size_t i = 0; i < old->services.n; i++)
		hide_secret(&p->files.hide, &old->services.v[i]->secret);
	hide_secret(&p->files.hide, &old->network.proxy_secret);
}

static bool can_be_private(const char *path)
{
	struct stat st;

	return stat(path, &st) < 0 || S_ISDIR(st.st_mode) || S_ISREG(st.st_mode);
}

/* A replay never writes to the host: what was `write` is a cache. */
static int add_mount(struct policy *p, const json_t *mount, bool from_bundle, struct error *err)
{
	const char *access = json_get_text(mount, "access", "");
	const char *digest = json_get_text(mount, "digest", NULL);
	const bool workspace = strcmp(access, "workspace") == 0;
	AUTO_FREE char *path = json_to_exact(json_object_get(mount, "path"));
	AUTO_FREE char *source = digest ? xasprintf(POLICY_SNAPSHOT "%s", digest) :
					  json_to_exact(json_object_get(mount, "source"));
	AUTO_FREE char *from = syntax_quote(source), *to = syntax_quote(path);
	AUTO_FREE char *text = xasprintf("%s -> %s", from, to);
	bool in_image = workspace && text_after(source, POLICY_IMAGE "/") && !strstr(source, "->");

	if (!digest && !in_image && (from_bundle || !can_be_private(source)))
		return 0;
	return set(p,
		   workspace		       ? "files.workspace" :
		   strcmp(access, "read") == 0 ? "files.read" :
						 "files.cache",
		   text, err);
}

static int add_files(struct policy *p, const struct original *o, struct error *err)
{
	const json_t *mounts = json_object_get(o->recipe, "mounts");
	const char *image = json_get_text(o->recipe, "image", NULL);
	AUTO_FREE char *cwd = json_to_exact(json_object_get(o->recipe, "cwd"));
	AUTO_FREE char *root = image ? xasprintf(POLICY_IMAGE "%s", image) : NULL;
	int r = set_path(p, "sandbox.cwd", cwd, err);

	if (r == 0 && root)
		r = set(p, "sandbox.root", root, err);
	for (size_t i = 0; r == 0 && i < json_array_size(mounts); i++)
		r = add_mount(p, json_array_get(mounts, i), o->from_bundle, err);
	return r;
}

static bool is_from_host(const struct policy_mounts *list)
{
	for (size_t i = 0; i < list->n; i++)
		if (!text_after(list->v[i].source, POLICY_SNAPSHOT "sha256:"))
			return true;
	return false;
}

/* The parsed mounts are checked too, in case a bundle's path changed how its line was read. */
static int check_no_host_path(const struct policy_files *files, struct error *err)
{
	if ((files->workspace.source && *files->workspace.source == '/') ||
	    is_from_host(&files->cache) || is_from_host(&files->read) || files->write.n > 0)
		return fail(err, EPERM, "the bundle asks for a path on this host");
	return 0;
}

int original_policy(const struct original *o, bool live, const struct policy_flags *flags,
		    struct policy **out, struct error *err)
{
	const enum use use = o->from_bundle ? (live ? BUNDLE_LIVE : BUNDLE_OFFLINE) :
					      (live ? OWN_LIVE : OWN_OFFLINE);
	AUTO_POLICY struct policy *p = policy_new(NULL);
	int r = copy_keys(p, o->policy, use, err) ?: add_files(p, o, err);

	if (r == 0 && o->from_bundle)
		r = check_no_host_path(&p->files, err);
	if (use == OWN_OFFLINE)
		hide_secrets(p, o->policy);
	/* The snapshots were taken without what was hidden. */
	for (size_t i = 0; i < p->files.hide.n; i++)
		p->files.hide.v[i].optional = true;
	r = r ?: policy_flags_apply(flags, p, err);
	if (r == 0)
		*out = take_ptr(p);
	return r;
}

int original_portable_policy(const struct original *o, char **out, struct error *err)
{
	AUTO_POLICY struct policy *p = policy_new(&(struct policy_places){ 0 });
	int r = copy_keys(p, o->policy, BUNDLE_OFFLINE, err) ?: policy_finish(p, err);

	if (r == 0)
		*out = policy_format(p);
	return r;
}
