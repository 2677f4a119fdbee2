/* The list of edits to the host's refs, with their reflog entries and what the user is told. */
#include <stdarg.h>
#include <string.h>
#include <time.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "overlay/changes/git/parts.h"

#define NO_ID "0000000000000000000000000000000000000000"
#define LOG_LINES_MAX 1000
#define PATHS_NAMED_MAX 5

void transfer_note(struct transfer *t, const char *format, ...)
{
	const char *prefix = t->folder->prefix;
	const size_t len = strlen(prefix);
	AUTO_FREE char *text = NULL;
	va_list args;

	va_start(args, format);
	text = xvasprintf(format, args);
	va_end(args);
	if (len == 0 || strcmp(prefix, ".git/") == 0)
		strv_take(&t->notes, xasprintf("git: %s", text));
	else
		strv_take(&t->notes, xasprintf("git, in %.*s: %s", (int)len - 1, prefix, text));
}

const char *ref_short_name(const char *name)
{
	return text_after(name, "refs/heads/") ?: name;
}

static bool has_objects(const struct transfer *t, const char *line)
{
	return (text_after(line, NO_ID) || history_has(&t->history, line)) &&
	       history_has(&t->history, reflog_new_id(line));
}

/* The run's own entries follow the last that another side has. */
static void add_log(const struct transfer *t, struct ref_edit *edit, const char *source)
{
	AUTO_REFLOGS struct reflogs logs = { 0 }, there = { 0 };
	const char *id = ref_resolve(t->result, edit->value), *last;
	size_t first;

	reflogs_read(&there, t->folder, edit->name);
	if (source)
		reflogs_read(&logs, t->folder, source);
	for (first = logs.run.n; first > 0 && logs.run.n - first < LOG_LINES_MAX; first--)
		if (strv_contains(&logs.base, logs.run.v[first - 1]) ||
		    strv_contains(&logs.host, logs.run.v[first - 1]) ||
		    strv_contains(&there.host, logs.run.v[first - 1]))
			break;
	last = there.host.n ? there.host.v[there.host.n - 1] : NULL;
	for (size_t i = first; i < logs.run.n; i++)
		if (has_objects(t, logs.run.v[i]))
			buf_printf(&edit->log, "%s\n", last = logs.run.v[i]);
	if (id && last && !text_after(reflog_new_id(last), id))
		buf_printf(&edit->log, "%.*s %s agentrun <> %lld +0000\tagentrun: apply %s\n",
			   REF_ID_HEX, reflog_new_id(last), id, (long long)time(NULL),
			   t->folder->plan->request->run);
}

struct ref_edit *transfer_edit(struct transfer *t, const char *name, const char *old,
			       const char *value, const char *source)
{
	struct ref_edit edit = { xstrdup(name), old ? xstrdup(old) : NULL,
				 .value = value ? xstrdup(value) : NULL };

	if (text_after(name, "refs/"))
		ref_set(t->result, name, value);
	if (source)
		add_log(t, &edit, source);
	ARRAY_PUSH(t->edits, t->n_edits, edit);
	return &t->edits[t->n_edits - 1];
}

/* A ref that is there with another value stays, since the user may have built on it. */
static const char *put_under_run(struct transfer *t, const char *folder, const char *name,
				 const char *id, const char *source)
{
	AUTO_FREE char *wanted = xasprintf("refs/agentrun/%s/%s%s", t->folder->plan->request->run,
					   folder, text_after(name, "refs/") ?: name);
	AUTO_FREE char *place = xstrdup(wanted);

	for (int n = 2; !ref_equal(ref_get(t->result, place) ?: id, id); n++) {
		free(place);
		place = xasprintf("%s-%d", wanted, n);
	}
	return transfer_edit(t, place, ref_get(t->result, place), id, source)->name;
}

const char *transfer_set_aside(struct transfer *t, const char *name, const char *id)
{
	return put_under_run(t, "", name, id, name);
}

const char *transfer_keep_replaced(struct transfer *t, const char *name, const char *id)
{
	return put_under_run(t, "replaced/", name, id, NULL);
}

char *transfer_command(const struct transfer *t, const struct worktree *w, const char *words,
		       const char *ref)
{
	const bool at_top = w && w->folder ? !*w->folder : !strcmp(t->folder->prefix, ".git/");
	AUTO_FREE char *folder = text_shell_quote(w && w->folder ? w->folder : t->folder->path);
	AUTO_FREE char *quoted =
		text_shell_quote(*ref_short_name(ref) == '-' ? ref : ref_short_name(ref));

	return at_top ? xasprintf("git %s %s", words, quoted) :
			xasprintf("git -C %s %s %s", folder, words, quoted);
}

bool transfer_can_take(struct transfer *t, const char *name, const char *id)
{
	if (history_is_complete(&t->history, t->host,
				&(struct strv){ (char *[]){ (char *)id }, 1 }))
		return true;
	transfer_note(t,
		      "the run's %s (%.12s) is left out: it builds on objects that this repository "
		      "does not have, or no longer has",
		      ref_short_name(name), id);
	return false;
}

struct path_check {
	const struct plan *plan;
	const struct worktree *worktree;
	struct buf named;
	size_t count;
};

static bool is_hidden(const struct layers *layers, const char *path)
{
	for (const struct layer *layer = layers->v; layer < layers->v + layers->n; layer++) {
		const char *rest = *layer->prefix ? path_below(path, layer->prefix) : path;

		for (size_t i = 0; rest && i < layer->hidden.n; i++)
			if (path_below(rest, layer->hidden.v[i]))
				return true;
	}
	return false;
}

static void check_path(const git_diff_delta *delta, void *arg)
{
	struct path_check *check = arg;
	const git_diff_file *file = &delta->new_file;
	AUTO_FREE char *path = worktree_path(check->worktree, file->path);

	if ((is_hidden(&check->plan->changes->layers, path) ||
	     (file->mode &&
	      held_back_path(&check->plan->held_back, path, file->mode == GIT_FILEMODE_LINK))) &&
	    check->count++ < PATHS_NAMED_MAX)
		buf_printf(&check->named, "%s%s", check->named.len ? ", " : "", path);
}

void transfer_warn_of_paths(struct transfer *t, const struct worktree *w, const char *from,
			    const char *id)
{
	struct path_check check = { t->folder->plan, w, .count = 0 };

	history_each_change(&t->history, from, id, check_path, &check);
	if (check.count)
		transfer_note(t,
			      "the commits up to %.12s change %s%s, which apply holds back or the "
			      "policy hid; a checkout or merge does not, so read them first",
			      id, buf_str(&check.named),
			      check.count > PATHS_NAMED_MAX ? " and more" : "");
	buf_free(&check.named);
}
