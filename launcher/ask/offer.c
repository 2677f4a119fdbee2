/* The agent may have written the file, so one key brings it back only if all of it is shown. */
#include "launcher/ask/offer.h"

#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/text.h"
#include "launcher/streams/terminal.h"
#include "overlay/live/aside.h"
#include "overlay/live/trust.h"

#define COLUMNS_MIN 40
#define OTHER_ROWS 11 /* of the prompt, at most */

static struct {
	char *path, *kept; /* of the one that is shown, or NULL */
	bool whole;
	struct strv answered; /* where those are kept */
} offer;

void offer_withdraw(void)
{
	free(take_ptr(offer.path));
	free(take_ptr(offer.kept));
}

/* An answer holds for the earlier saves of that path too. */
static const struct live_note *find_newest(const struct live_notes *notes)
{
	AUTO_STRV struct strv done = { 0 };
	struct stat st;

	for (size_t i = notes->n; i-- > 0;) {
		const struct live_note *note = &notes->v[i];

		if (note->kind != NOTE_SET_ASIDE || strv_contains(&done, note->path))
			continue;
		if (!strv_contains(&offer.answered, note->kept) && lstat(note->kept, &st) == 0)
			return note;
		strv_push(&done, note->path);
	}
	return NULL;
}

/* The prompt would cut off a long line. Returns how many rows it took. */
static size_t add_wrapped(struct buf *text, const char *margin, const char *line, size_t len)
{
	const size_t width = MAX(terminal_size().ws_col, COLUMNS_MIN) - 1 - strlen(margin);
	AUTO_FREE char *safe = text_escape(line, len);
	size_t rows = 0;

	for (const char *at = safe; !rows || *at; at += strnlen(at, width), rows++)
		buf_printf(text, "%s%.*s\n", margin, (int)width, at);
	return rows;
}

static bool add_content(struct buf *text, struct buf *content)
{
	const struct winsize size = terminal_size();
	AUTO_BUF struct buf shown = { 0 };
	size_t rows = OTHER_ROWS;

	for (size_t i = 0; i < content->len; i++)
		if (content->data[i] == '\t')
			content->data[i] = ' ';
	for (const char *line = buf_str(content), *end; *line; line = end + (*end == '\n')) {
		end = strchrnul(line, '\n');
		rows += add_wrapped(&shown, "  | ", line, (size_t)(end - line));
	}
	if (rows > size.ws_row || size.ws_col < COLUMNS_MIN)
		return false;
	buf_printf(text, "%s\n  %c    it is mine: bring it back\n", buf_str(&shown), OFFER_TAKE);
	return true;
}

static void add_command(struct buf *text, const char *run, const char *kept)
{
	AUTO_FREE char *quoted = text_shell_quote(kept);
	AUTO_FREE char *command = xasprintf("agentrun apply %s --trust %s", run, quoted);

	buf_add_str(text, "It is too long to show. If it is yours:\n");
	(void)add_wrapped(text, "", command, strlen(command));
	buf_add_char(text, '\n');
}

static bool is_only(const struct live_notes *notes, const struct live_note *note)
{
	for (const struct live_note *other = notes->v; other < note; other++)
		if (other->kind == NOTE_SET_ASIDE && strcmp(other->path, note->path) == 0)
			return false;
	return true;
}

bool offer_add(struct supervisor *s, struct buf *text)
{
	const struct launch_plan *plan = supervisor_plan(s);
	__attribute__((cleanup(layers_close))) struct layers layers = LAYERS_INIT;
	AUTO_LIVE_NOTES struct live_notes notes = { 0 };
	AUTO_BUF struct buf content = { 0 };
	AUTO_FREE char *path = NULL;
	const struct live_note *note;
	struct error err;

	live_notes_load(&notes, plan->run.path);
	if (!(note = find_newest(&notes)) || layers_open(&layers, plan->run.path, NULL, &err) < 0)
		return false;
	offer.path = xstrdup(note->path);
	offer.kept = xstrdup(note->kept);
	path = text_escape(note->path, strlen(note->path));
	buf_printf(text, "Set aside, since the agent may have written it:\n    %s\n", path);
	offer.whole = live_trust_show(&layers, plan->run.path, note->kept, &content) &&
		      add_content(text, &content);
	if (!offer.whole)
		add_command(text, plan->run.id, is_only(&notes, note) ? note->path : note->kept);
	buf_printf(text, "  %c    leave it aside\n", OFFER_LEAVE);
	return true;
}

bool offer_takes_key(int key)
{
	return offer.kept && (key == OFFER_LEAVE || (key == OFFER_TAKE && offer.whole));
}

int offer_answer(struct supervisor *s, int key, struct error *err)
{
	const char *run_dir = supervisor_plan(s)->run.path;
	__attribute__((cleanup(layers_close))) struct layers layers = LAYERS_INIT;
	AUTO_BUF struct buf settings = { 0 };
	int r = 0;

	if (key == OFFER_TAKE)
		r = layers_open(&layers, run_dir, NULL, err) ?:
			    live_trust(&layers, run_dir, offer.kept, &settings, err);
	if (r < 0)
		return r;
	strv_push(&offer.answered, offer.kept);
	(void)fail(err, 0, "%.200s %s", offer.path,
		   key == OFFER_TAKE ? "is back." : "stays aside.");
	return 0;
}
