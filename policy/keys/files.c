#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/account.h"
#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/keys/key.h"
#include "policy/parse/expand.h"
#include "policy/parse/syntax.h"

#define FIELD(name) offsetof(struct policy_files, name)
#define MOUNTS_MAX 4096
#define CREATE "create:"
#define DEFAULT "default:"

static void mount_clear(struct policy_mount *m)
{
	free(m->source);
	free(m->inside);
	*m = (struct policy_mount){ 0 };
}

static bool take_prefix(char **text, const char *prefix)
{
	if (strncasecmp(*text, prefix, strlen(prefix)) != 0)
		return false;
	*text = syntax_trim(*text + strlen(prefix));
	return true;
}

/* The parts of "[PREFIX]SOURCE [-> INSIDE]", free of quotes. */
struct mount_text {
	bool prefixed;
	char *source, *inside;
};

static void mount_text_free(struct mount_text *t)
{
	free(t->source);
	free(t->inside);
}

static int take_part(char *text, bool literal, char **out, struct error *err)
{
	if (!literal)
		return syntax_unquote(text, out, err);
	*out = xstrdup(text);
	return 0;
}

static int split_mount(const struct value *v, const char *prefix, struct mount_text *t,
		       struct error *err)
{
	/* Quotes may stand around each path, or around it all. */
	bool whole = !v->source->literal && syntax_is_quoted(v->text);
	bool literal = whole || v->source->literal;
	AUTO_FREE char *copy = NULL;
	char *text, *arrow;
	int r = take_part((char *)v->text, !whole, &copy, err);

	if (r < 0)
		return r;
	text = copy;
	t->prefixed = take_prefix(&text, prefix);
	arrow = literal ? strstr(text, "->") : (char *)syntax_find(text, "->");
	if (arrow) {
		*arrow = '\0';
		text = syntax_trim(text);
		r = take_part(syntax_trim(arrow + 2), literal, &t->inside, err);
	}
	return r ?: take_part(text, literal, &t->source, err);
}

/* A workspace has a place to go without "->". */
static int parse_snapshot(const struct value *v, const struct mount_text *t, struct policy_mount *m,
			  struct error *err)
{
	const char *name = t->source + strlen(POLICY_SNAPSHOT);
	bool workspace = m == &v->source->policy->files.workspace;

	if (!*name || (!t->inside && !workspace))
		return fail(err, EINVAL, "write it as snapshot:NAME -> PATH");
	m->source = xasprintf(POLICY_SNAPSHOT "%s", name);
	return expand_path(v->source, t->inside ?: "/workspace", PATH_INSIDE, &m->inside, err);
}

static int parse_in_image(const struct value *v, const struct mount_text *t, struct policy_mount *m,
			  struct error *err)
{
	const char *path = t->source + strlen(POLICY_IMAGE);
	AUTO_FREE char *clean = NULL;
	int r;

	if (m != &v->source->policy->files.workspace || *path != '/')
		return fail(
			err, EINVAL,
			"only the workspace can be a folder of the image, as in image:/testbed");
	r = expand_path(v->source, path, PATH_INSIDE, &clean, err);
	if (r < 0)
		return r;
	m->source = xasprintf(POLICY_IMAGE "%s", clean);
	return expand_path(v->source, t->inside ?: path, PATH_INSIDE, &m->inside, err);
}

/* Fills `m` as far as it gets. */
static int parse_mount(const struct value *v, const char *prefix, struct policy_mount *m,
		       bool *prefixed, struct error *err)
{
	__attribute__((cleanup(mount_text_free))) struct mount_text t = { 0 };
	int r = split_mount(v, prefix, &t, err);

	*prefixed = t.prefixed;
	if (r != 0)
		return r;
	if (t.inside && (!*t.inside || !strchr("/~$", *t.inside)))
		return fail(err, EINVAL, "the path after \"->\" must start with / or ~");
	m->in_home = text_after(t.inside ?: t.source, "~") != NULL;
	if (strncasecmp(t.source, POLICY_IMAGE, strlen(POLICY_IMAGE)) == 0)
		return parse_in_image(v, &t, m, err);
	if (strncasecmp(t.source, POLICY_SNAPSHOT, strlen(POLICY_SNAPSHOT)) == 0)
		return parse_snapshot(v, &t, m, err);
	r = expand_path(v->source, t.source, PATH_HOST, &m->source, err);
	return r ?: expand_path(v->source, t.inside ?: t.source, PATH_INSIDE, &m->inside, err);
}

static char *format_mount(const struct policy_mount *m, const char *prefix)
{
	AUTO_FREE char *source = syntax_quote(m->source);
	AUTO_FREE char *inside = syntax_quote(m->inside);

	if (strcmp(m->source, m->inside) == 0 && !strstr(source, "->"))
		return xasprintf("%s%s", prefix, source);
	return xasprintf("%s%s -> %s", prefix, source, inside);
}

/* An optional mount takes no other's place, since it may turn out not to be there. */
static void drop_replaced(struct policy_mounts *list, const struct policy_mount *by)
{
	size_t kept = 0;

	for (size_t i = 0; i < list->n; i++) {
		struct policy_mount *m = &list->v[i];

		if (strcmp(m->inside, by->inside) == 0 &&
		    (!by->optional || (m->optional && strcmp(m->source, by->source) == 0)))
			mount_clear(m);
		else
			list->v[kept++] = *m;
	}
	list->n = kept;
}

static int parse_mounts(const struct value *v, void *field, struct error *err)
{
	struct policy_files *files = &v->source->policy->files;
	struct policy_mounts *list = field;
	struct policy_mount m = { 0 };
	bool create = strncasecmp(v->text + (*v->text == '"'), CREATE, strlen(CREATE)) == 0;
	int r = create ? parse_mount(v, CREATE, &m, &m.create, err) :
			 parse_mount(v, POLICY_OPTIONAL, &m, &m.optional, err);
	bool unset_variable = r == -ENOENT && m.optional;

	if (m.optional)
		r = r ?: files_refuse_quoted_list(v, err);
	if (r == 0 && list == &files->write && m.source[0] != '/')
		r = fail(err, EINVAL, "a snapshot never changes; mount it as a cache");
	if (r == 0 && create && list != &files->write)
		r = fail(err, EINVAL, CREATE " is only for write");
	if (r == 0 && files->cache.n + files->read.n + files->write.n >= MOUNTS_MAX)
		r = fail(err, E2BIG, "more than %d mounts; mount a folder above them", MOUNTS_MAX);
	if (r < 0) {
		mount_clear(&m);
		return unset_variable ? 0 : r;
	}
	/* A resolved policy has only the mounts that were left, and not in their order. */
	if (!v->source->resolved) {
		drop_replaced(&files->cache, &m);
		drop_replaced(&files->read, &m);
		drop_replaced(&files->write, &m);
	}
	ARRAY_PUSH(list->v, list->n, m);
	return 0;
}

static const char *prefix_of_mount(const struct policy_mount *m)
{
	if (m->create)
		return CREATE;
	return m->optional ? POLICY_OPTIONAL : "";
}

static void format_mounts(const struct key *key, const void *field, struct strv *out)
{
	const struct policy_mounts *list = field;

	for (size_t i = 0; i < list->n; i++)
		strv_take(out, format_mount(&list->v[i], prefix_of_mount(&list->v[i])));
}

static void clear_mounts(void *field)
{
	struct policy_mounts *list = field;

	for (size_t i = 0; i < list->n; i++)
		mount_clear(&list->v[i]);
	free(list->v);
	*list = (struct policy_mounts){ 0 };
}

static const struct key_type type_mounts = {
	.verbatim = "",
	.split = SPLIT_PATHS,
	.adds = true,
	.quoted = true,
	.parse = parse_mounts,
	.format = format_mounts,
	.clear = clear_mounts,
};

/* The workspace spans two fields, so these get the whole section. */
static int parse_workspace(const struct value *v, void *field, struct error *err)
{
	struct policy_files *files = field;
	AUTO_STRV struct strv words = { 0 };
	bool by_default = false;
	int r = 0;

	syntax_split_words(v->text, &words);
	if (words.n == 1 && strncasecmp(words.v[0], POLICY_OPTIONAL, strlen(POLICY_OPTIONAL)) == 0)
		return fail(err, EINVAL, "the workspace cannot be optional");
	if (words.n != 1 || strcasecmp(words.v[0], "none") != 0)
		r = parse_mount(v, DEFAULT, &files->workspace, &by_default, err);
	files->workspace_named = !by_default;
	return r;
}

static void format_workspace(const struct key *key, const void *field, struct strv *out)
{
	const struct policy_files *files = field;

	if (files->workspace.source)
		strv_take(out,
			  format_mount(&files->workspace, files->workspace_named ? "" : DEFAULT));
	else
		strv_push(out, "none");
}

static void clear_workspace(void *field)
{
	mount_clear(&((struct policy_files *)field)->workspace);
}

static const struct key_type type_workspace = {
	.verbatim = "",
	.quoted = true,
	.parse = parse_workspace,
	.format = format_workspace,
	.clear = clear_workspace,
};

static const char *const modes[] = {
	[FILES_AUTO] = "auto",
	[FILES_OVERLAY] = "overlay",
	[FILES_COPY] = "copy",
	NULL,
};

static const char *const renames[] = {
	[RENAME_FOLDERS_AUTO] = "auto",
	[RENAME_FOLDERS_YES] = "yes",
	[RENAME_FOLDERS_NO] = "no",
	NULL,
};

static const char *const lives[] = { [LIVE_NO] = "no", [LIVE_YES] = "yes", NULL };

static const struct key keys[] = {
	{ "workspace", &type_workspace, 0, 0, NULL },
	{ "cache", &type_mounts, FIELD(cache), 0, NULL },
	{ "read", &type_mounts, FIELD(read), 0, NULL },
	{ "write", &type_mounts, FIELD(write), 0, NULL },
	{ "hide", &type_hide, FIELD(hide), 0, NULL },
	{ "mode", &type_choice, FIELD(mode), 0, modes },
	{ "rename_folders", &type_choice, FIELD(rename_folders), 0, renames },
	{ "live", &type_choice, FIELD(live), KEY_OMIT_DEFAULT, lives },
	{ 0 },
};

/* Inside, "~" is the agent's home. Whose that is, is known only once all has been read. */
static void move_to_roots_home(const struct policy *p, struct policy_mount *v, size_t n)
{
	for (struct policy_mount *m = v; n > 0; m++, n--) {
		const char *rest = m->in_home ? path_below(m->inside, p->home_inside) : NULL;
		char *moved = rest ? path_join(ACCOUNT_ROOT_HOME, rest) : NULL;

		if (moved) {
			free(m->inside);
			m->inside = moved;
		}
	}
}

static int finish(struct policy *p, struct error *err)
{
	struct policy_mount *workspace = &p->files.workspace;
	bool image = p->sandbox.root && text_after(p->sandbox.root, POLICY_IMAGE);

	if (!image && workspace->source && text_after(workspace->source, POLICY_IMAGE))
		return fail(err, EINVAL, "workspace = %.200s needs root = image:NAME in [sandbox]",
			    workspace->source);
	if (image && !p->files.workspace_named) {
		mount_clear(workspace);
		p->files.workspace_named = true;
	}
	if (p->sandbox.user == SANDBOX_USER_ROOT) {
		move_to_roots_home(p, workspace, 1);
		move_to_roots_home(p, p->files.cache.v, p->files.cache.n);
		move_to_roots_home(p, p->files.read.v, p->files.read.n);
		move_to_roots_home(p, p->files.write.v, p->files.write.n);
	}
	if (p->files.workspace_named || workspace->source)
		return 0;
	if (!p->cwd)
		return fail(err, ENOENT,
			    "the working directory is gone; change to one that exists");
	workspace->source = xstrdup(p->cwd);
	workspace->inside = xstrdup(p->cwd);
	return 0;
}

const struct section section_files = {
	.name = "files",
	.offset = offsetof(struct policy, files),
	.keys = keys,
	.finish = finish,
};
