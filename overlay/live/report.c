/* Setting paths aside, and telling the supervisor and the user of it. */
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/io.h"
#include "base/msg.h"
#include "base/path.h"
#include "base/text.h"
#include "base/tree_entry.h"
#include "overlay/live/guard.h"
#include "overlay/live/protocol.h"
#include "overlay/live/trust.h"

#define SET_ASIDE_MAX 1000
#define REPEATS_MAX 10
#define STRAGGLERS_MAX 64

/* A file that was moved to another filesystem while an editor was still writing it. */
struct straggler {
	int original, copy;
};

void guard_fail(struct guard *guard, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	AUTO_FREE char *text = xvasprintf(format, args);
	va_end(args);

	if (!guard->failed &&
	    msg_send(LIVE_CHANNEL_FD, LIVE_FAILED, text, strlen(text), NULL, 0) < 0)
		(void)syscall(SYS_pidfd_send_signal, LIVE_INIT_FD, SIGKILL, NULL, 0);
	guard->failed = true;
}

static char *shown_path(const struct layer *layer, const char *path)
{
	return *layer->prefix ? path_join(layer->prefix, path) : xstrdup(path);
}

/* The channel never blocks, so a supervisor that is stopped cannot hold up the guard. */
void guard_note(struct guard *guard, const struct layer *layer, enum note_kind kind,
		const char *path)
{
	AUTO_FREE char *shown = shown_path(layer, path);
	AUTO_FREE char *text = xasprintf("%s %s", note_forms[kind].action, shown);
	const int r = live_notes_add(guard->live, kind, guard->set_aside.n, shown);

	if (r < 0)
		guard_fail(guard, "cannot note %.400s: %s", text, strerror(-r));
	if (!guard->failed)
		(void)!msg_send(LIVE_CHANNEL_FD, LIVE_NOTE, text, strlen(text), NULL, 0);
}

bool guard_take_trust(const struct guarded_tree *tree, const char *path, ino_t ino)
{
	AUTO_FREE char *shown = shown_path(tree->rules.layer, path);

	return live_trust_take(tree->guard->live, shown, ino);
}

/* An agent that keeps putting a path back could have it there when the host's git looks. */
static void count(struct guard *guard, const char *shown)
{
	size_t repeats = 0;

	strv_push(&guard->set_aside, shown);
	if (guard->failed)
		return;
	for (size_t i = 0; strcasestr(shown, ".git") && i < guard->set_aside.n; i++)
		repeats += strcmp(guard->set_aside.v[i], shown) == 0;
	if (guard->phase == GUARD_RUNNING &&
	    (repeats >= REPEATS_MAX || guard->set_aside.n >= SET_ASIDE_MAX))
		guard_fail(guard, "paths that must be set aside keep coming, lastly %.400s", shown);
}

static int keep_text(int kept, const char *shown, const struct buf *text, struct error *err)
{
	AUTO_CLOSE int dir = aside_make_way(kept, shown);

	if (dir < 0 || write_new(dir, basename(shown), 0600, text->data, text->len) < 0)
		return fail_errno(err, "cannot keep %.400s", shown);
	return 0;
}

int guard_next_place(const struct guard *guard)
{
	AUTO_FREE char *place = xasprintf(ASIDE_FOLDER "/%zu/", guard->set_aside.n + 1);

	return aside_make_way(guard->live, place);
}

bool guard_catch_up(struct guard *guard)
{
	for (size_t i = guard->n_stragglers; i-- > 0;) {
		struct straggler *s = &guard->stragglers[i];
		AUTO_CLOSE int copy = -1;
		AUTO_BUF struct buf text = { 0 };

		if (guard->phase != GUARD_ENDING && guard_has_writer(s->original))
			continue;
		if (read_all(s->original, KNOWN_TOTAL_MAX, &text) == 0 &&
		    (copy = open(FD_PATH(s->copy), O_WRONLY | O_TRUNC | O_NONBLOCK | O_CLOEXEC)) >=
			    0)
			(void)!write_all(copy, buf_str(&text), text.len);
		close(s->original);
		close(s->copy);
		*s = guard->stragglers[--guard->n_stragglers];
	}
	return guard->n_stragglers;
}

int guard_move(struct guard *guard, int from, const char *path, int to, const char *new_path,
	       struct error *err)
{
	const char *name = basename(path);
	AUTO_FREE char *folder = xstrndup(path, (size_t)(name - path));
	AUTO_ENTRY struct node dir = ENTRY_INIT, old = ENTRY_INIT, new = ENTRY_INIT;
	AUTO_CLOSE int original = -1;
	bool written;
	int r;

	if (entry_find(&dir, from, folder, false) < 0 || entry_find(&old, dir.fd, name, false) < 0)
		return -ENOENT;
	original = guard_open_entry(&old);
	written = original >= 0 && guard_has_writer(original);
	r = aside_move(dir.fd, name, to, new_path, err);
	if (r == 0 && written && guard->n_stragglers < STRAGGLERS_MAX &&
	    entry_find(&new, to, new_path, false) == 0 &&
	    (new.st.st_ino != old.st.st_ino || new.st.st_dev != old.st.st_dev))
		ARRAY_PUSH(guard->stragglers, guard->n_stragglers,
			   (struct straggler){ take_fd(&original), take_fd(&new.fd) });
	return r;
}

void guard_tell_set_aside(struct guarded_tree *tree, const char *path, enum note_kind kind, int r,
			  const struct error *err)
{
	AUTO_FREE char *shown = shown_path(tree->rules.layer, path);

	if (r == -ENOENT)
		return;
	count(tree->guard, shown);
	if (r < 0)
		guard_fail(tree->guard, "%s; remove it before you use the workspace", err->text);
	else
		guard_note(tree->guard, tree->rules.layer, kind, path);
}

void guard_set_aside(struct guarded_tree *tree, const char *path, const struct buf *text)
{
	AUTO_FREE char *shown = shown_path(tree->rules.layer, path);
	AUTO_CLOSE int kept = guard_next_place(tree->guard);
	struct error err;
	const int r = text ? keep_text(kept, shown, text, &err) :
			     guard_move(tree->guard, tree->rules.top, path, kept, shown, &err);

	guard_tell_set_aside(tree, path, text ? NOTE_PRIVATE : NOTE_SET_ASIDE, r, &err);
}
