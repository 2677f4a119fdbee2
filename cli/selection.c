#include "cli/selection.h"

#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/path.h"
#include "base/text.h"
#include "overlay/changes/host_git.h"
#include "overlay/live/compare.h"

/* From the top of the workspace, without "." and spare slashes. */
static char *clean_path(const struct layer *top, const char *operand)
{
	const char *below = path_below(operand, top->inside) ?: path_below(operand, top->source);
	AUTO_FREE char *copy = xstrdup(below ?: operand);
	struct buf path = { 0 };

	if (*operand == '/' && !below)
		return xstrdup(operand);
	for (char *rest = copy, *name; (name = strsep(&rest, "/"));)
		if (*name && strcmp(name, ".") != 0)
			buf_printf(&path, "%s%s", path.len ? "/" : "", name);
	return buf_take(&path);
}

/*
 * A path brings along the new folders on the way to it. But to undo one that took a file's place
 * would take all else in it away.
 */
static int choose(struct selection *s, const char *operand, enum selection_use use,
		  struct error *err)
{
	AUTO_FREE char *path = clean_path(&s->changes.layers.v[0], operand);
	bool any = !*path;

	for (size_t i = 0; i < s->changes.n; i++) {
		const struct change *c = &s->changes.v[i];
		bool within = !*path || path_below(c->path, path);
		bool new_folder = S_ISDIR(c->new_mode) && !S_ISDIR(c->old_mode) &&
				  (use != SELECTION_FOR_UNDO || !c->old_mode);

		any |= within;
		s->chosen[i] |= within || (new_folder && path_below(path, c->path));
	}
	return any ? 0 :
		     fail(err, ENOENT,
			  "run %s changed nothing at '%.400s'; paths start at the workspace's top",
			  s->run.id, operand);
}

static int find_run(struct run *run, const char *what, const char *command, struct error *err)
{
	struct state state = STATE_INIT;
	int r = state_open(&state, false, err);

	if (r == 0 && (r = run_find(run, &state, what, err)) < 0 && r != -ENOTUNIQ &&
	    strcmp(what, "last") != 0) {
		AUTO_FREE char *quoted = text_shell_quote(what);

		r = fail(err, -r,
			 "%s; a run comes first and then any paths, as in: agentrun %s last %s",
			 err->text, command, quoted);
	}
	state_close(&state);
	return r;
}

static int check_kind(struct selection *s, enum selection_use use, bool named, struct error *err)
{
	const char *id = s->run.id;

	if (use == SELECTION_FOR_APPLY && s->changes.live)
		return fail(
			err, EINVAL,
			"run %s had files.live, so there is nothing to apply: its changes are in "
			"%s already. agentrun diff %s lists what was set aside, which --trust brings back",
			id, s->changes.layers.v[0].source, id);
	if (use != SELECTION_FOR_UNDO)
		return 0;
	if (!s->changes.live)
		return fail(
			err, EINVAL,
			"run %s worked on a private copy, and undo is for runs with files.live; "
			"agentrun rm %s drops the copy",
			id, id);
	if (!s->changes.at_rest && !named)
		return fail(
			err, EBUSY,
			"run %s is still running: name the paths to take back, or end it first with agentrun stop %s",
			id, id);
	return s->changes.at_rest ? live_changes_add_losses(&s->changes, err) : 0;
}

int selection_open(struct selection *s, char **operands, enum selection_use use, struct error *err)
{
	static const char *const commands[] = { [SELECTION_FOR_DIFF] = "diff",
						[SELECTION_FOR_APPLY] = "apply",
						[SELECTION_FOR_TRUST] = "apply --trust",
						[SELECTION_FOR_UNDO] = "undo" };
	int r = find_run(&s->run, *operands ?: "last", commands[use], err);

	if (r == 0)
		r = use != SELECTION_FOR_DIFF ?
			    run_changes_lock(&s->changes, &s->run, err) :
			    run_changes_open(&s->changes, s->run.id, NULL, NULL, err);
	r = r ?: check_kind(s, use, operands[0] && operands[1], err);
	if (r < 0 || (use == SELECTION_FOR_TRUST && s->changes.live))
		return r;
	s->chosen = xcalloc(s->changes.n + 1, sizeof(*s->chosen));
	if (!operands[0] || !operands[1])
		return choose(s, ".", use, err);
	while (r == 0 && *++operands)
		r = choose(s, *operands, use, err);
	return r;
}

void selection_find_ignored(struct selection *s, const char *folder, bool skip)
{
	AUTO_HOST_GIT struct host_git git = { 0 };

	host_git_open(&git, &s->changes, folder);
	s->ignored = xcalloc(s->changes.n + 1, sizeof(*s->ignored));
	for (size_t i = 0; i < s->changes.n; i++) {
		s->ignored[i] = s->chosen[i] && !s->changes.live &&
				host_git_ignores(&git, &s->changes.v[i]);
		s->n_ignored += s->ignored[i] && change_counts(&s->changes, &s->changes.v[i]);
		s->chosen[i] &= !(skip && s->ignored[i]);
	}
	if (skip && git.unreadable)
		say("nothing in %s counts as ignored: its repository has another owner, or a format "
		    "that libgit2 cannot read, such as SHA-256 or a split index",
		    git.unreadable);
}

void selection_close(struct selection *s)
{
	changes_close(&s->changes);
	run_close(&s->run);
	free(s->chosen);
	free(s->ignored);
}

void selection_print(const char *word, const struct change *change, const char *remark)
{
	AUTO_FREE char *path = text_escape(change->path, strlen(change->path));

	printf("%-9s %s%s", word, path, S_ISDIR(change->new_mode ?: change->old_mode) ? "/" : "");
	if (remark)
		printf("  (%s)", remark);
	putchar('\n');
}

static json_t *describe_mode(mode_t mode)
{
	return mode ? json_sprintf("%04o", mode & ALLPERMS) : json_null();
}

json_t *selection_describe(const struct change *change)
{
	mode_t mode = change->new_mode ?: change->old_mode;
	const char *type = S_ISREG(mode) ? "file" : "special";

	if (S_ISDIR(mode) || S_ISLNK(mode))
		type = S_ISDIR(mode) ? "directory" : "symlink";
	return json_pack("{so ss ss so so}", "path", json_from_text(change->path), "change",
			 change_kind_names[change_kind(change)], "type", type, "old_mode",
			 describe_mode(change->old_mode), "new_mode",
			 describe_mode(change->new_mode));
}

bool selection_is_branch(const struct change *change)
{
	return change_in_git(change) && strstr(change->path, "/refs/heads/") &&
	       !strstr(change->path, "/logs/refs/");
}

bool selection_has_setid(const struct change *change)
{
	return S_ISREG(change->new_mode) && (change->new_mode & (S_ISUID | S_ISGID));
}
