#include "overlay/changes/survey.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "base/tree.h"
#include "overlay/changes/baseline.h"
#include "overlay/changes/crawl.h"
#include "overlay/changes/originals.h"

/* Work is counted in units of about one stat(). */
#define STEP_UNITS 192
#define COPY_UNITS 4
#define BYTES_PER_UNIT 4096
#define STEP_REST_MS 1
#define SWEEP_REST_MIN_MS 250
#define SWEEP_REST_MAX_MS 4000 /* reached while the agent writes over nothing new */
#define SWEEP_REST_PER_STEP_MS 50

#define LAYERS_MAX 128 /* each takes two descriptors */
#define ENTRIES_MAX 500000
#define RECENT_FILES 256
#define RECENT_SIZE_MAX (512 << 10)
#define RECENT_BYTES_MAX (4 << 20)
#define SWEPT_BYTES_MAX (256 << 20)
#define INDEX_SIZE_MAX (64 << 20)

struct recent {
	size_t layer;
	char *path;
	uint64_t ino, ctime_ns;
};

struct survey {
	struct layers layers;
	int bases[LAYERS_MAX], tops[LAYERS_MAX];
	size_t n_layers;
	void (*stage)(struct survey *survey);
	long units; /* left in this step */
	int rest_ms;
	struct crawl crawl;
	struct buf records, contents; /* not yet written */
	int list_file, contents_file;
	size_t entries;
	struct recent recent[2 * RECENT_FILES];
	size_t n_recent, next_recent;
	uint64_t recent_bytes, swept_bytes;
	bool lacks_contents;
	int sweep_steps, sweep_rest_ms;
};

static bool is_late(const struct survey *s, const struct stat *st)
{
	return timespec_ns(&st->st_ctim) > timespec_ns(&s->layers.started);
}

static void record(struct survey *s, size_t layer, enum survey_kind kind, const char *path,
		   const struct stat *st)
{
	const uint64_t words[SURVEY_FIELDS] = {
		[SURVEY_LAYER] = layer,
		[SURVEY_KIND] = kind,
		[SURVEY_MODE] = st->st_mode,
		[SURVEY_INO] = st->st_ino,
		[SURVEY_CTIME] = timespec_ns(&st->st_ctim),
		[SURVEY_MTIME] = timespec_ns(&st->st_mtim),
		[SURVEY_SIZE] = (uint64_t)st->st_size,
		[SURVEY_OFFSET] = kind == SURVEY_CONTENT ? s->recent_bytes : 0,
	};

	listing_add(&s->records, words, SURVEY_FIELDS, path);
}

static int newest_first(const void *left, const void *right)
{
	const struct recent *a = left, *b = right;

	return (a->ctime_ns < b->ctime_ns) - (a->ctime_ns > b->ctime_ns);
}

static void trim_recent(struct survey *s)
{
	qsort(s->recent, s->n_recent, sizeof(*s->recent), newest_first);
	s->lacks_contents |= s->n_recent > RECENT_FILES;
	while (s->n_recent > RECENT_FILES)
		free(s->recent[--s->n_recent].path);
}

static void note_recent(struct survey *s, const struct crawl_entry *e)
{
	if (text_glob("*hooks/*.sample", e->path))
		return;
	if (e->st.st_size > RECENT_SIZE_MAX) {
		s->lacks_contents = true;
		return;
	}
	if (s->n_recent == ARRAY_LEN(s->recent))
		trim_recent(s);
	s->recent[s->n_recent++] = (struct recent){ e->folder.layer, xstrdup(e->path), e->st.st_ino,
						    timespec_ns(&e->st.st_ctim) };
}

static bool is_unseen(const struct survey *s, const struct crawl_entry *e)
{
	const struct layer *layer = &s->layers.v[e->folder.layer];

	return strv_contains(&layer->hidden, e->path) || strv_contains(&layer->mounts, e->path);
}

/* Git's objects are many, and never change. */
static bool is_worth_entering(const struct survey *s, const struct crawl_entry *e)
{
	return strlen(e->path) <= FOLDER_PATH_MAX &&
	       !(strcmp(e->name, "objects") == 0 &&
		 (s->layers.v[e->folder.layer].repository || strstr(e->path, ".git/")));
}

/* Moving a folder changes its ctime, and that of the folder that it goes into. */
static bool may_have_moved(const struct survey *s, const struct crawl_entry *e)
{
	struct stat parent;

	return is_late(s, &e->st) && (fstat(e->dir, &parent) < 0 || is_late(s, &parent));
}

static void note_entry(struct survey *s, const struct crawl_entry *e)
{
	const bool folder = S_ISDIR(e->st.st_mode);
	const bool late = folder ? may_have_moved(s, e) : is_late(s, &e->st);

	record(s, e->folder.layer, late ? SURVEY_LATE : SURVEY_ENTRY, e->path, &e->st);
	if (late)
		return;
	if (folder && is_worth_entering(s, e))
		crawl_add(&s->crawl, e->folder.layer, e->folder.top, e->path, e->st.st_ino);
	else if (S_ISREG(e->st.st_mode) || S_ISLNK(e->st.st_mode))
		note_recent(s, e);
}

static void charge_for_copy(struct survey *s, const struct stat *st)
{
	s->units -= COPY_UNITS + st->st_size / BYTES_PER_UNIT;
}

static void keep_if_overwritten(struct survey *s, const struct crawl_entry *e,
				const struct node *old)
{
	const struct change change = { .layer = (unsigned int)e->folder.layer,
				       .old_mode = old->st.st_mode,
				       .old_ino = old->st.st_ino,
				       .old_ctime_ns = timespec_ns(&old->st.st_ctim),
				       .old_size = (uint64_t)old->st.st_size };

	if (!S_ISREG(old->st.st_mode) || is_late(s, &old->st) ||
	    timespec_ns(&old->st.st_mtim) == timespec_ns(&e->st.st_mtim) ||
	    change.old_size > ORIGINAL_SIZE_MAX || s->swept_bytes > SWEPT_BYTES_MAX ||
	    originals_have(&s->layers, &change))
		return;
	originals_copy(&s->layers, &change, old);
	s->swept_bytes += MAX(change.old_size, BYTES_PER_UNIT);
	s->sweep_rest_ms = 0;
	s->units -= 4L * COPY_UNITS;
	charge_for_copy(s, &old->st);
}

/* One entry of what the agent wrote. Folders that the host lacks hold nothing to keep. */
static void sweep(struct survey *s)
{
	AUTO_ENTRY struct node old = ENTRY_INIT;
	struct crawl_entry e;
	enum crawl_event event = crawl_next(&s->crawl, &e);

	if (event == CRAWL_DONE) {
		crawl_free(&s->crawl);
		for (size_t i = 0; i < s->n_layers; i++)
			if (s->bases[i] >= 0)
				crawl_add(&s->crawl, i, s->tops[i], "", 0);
		s->sweep_rest_ms =
			MIN(MAX(2 * s->sweep_rest_ms, SWEEP_REST_MIN_MS), SWEEP_REST_MAX_MS);
		s->rest_ms = MAX(s->sweep_rest_ms, s->sweep_steps * SWEEP_REST_PER_STEP_MS);
		s->units = s->sweep_steps = 0;
	}
	if (event != CRAWL_ENTRY || is_unseen(s, &e) || S_ISCHR(e.st.st_mode))
		return;
	s->units--;
	if (entry_find(&old, s->bases[e.folder.layer], e.path, false) < 0)
		return;
	if (S_ISDIR(e.st.st_mode) && S_ISDIR(old.st.st_mode) && is_worth_entering(s, &e))
		crawl_add(&s->crawl, e.folder.layer, e.folder.top, e.path, 0);
	else if (S_ISREG(e.st.st_mode))
		keep_if_overwritten(s, &e, &old);
}

/* The path of the index of the repository that `folder` lies in, or NULL. */
static char *find_index(const char *folder)
{
	AUTO_FREE char *at = xstrdup(folder);

	for (char *end = strchr(at, '\0'); end; end = strrchr(at, '/')) {
		AUTO_BUF struct buf link = { 0 };
		AUTO_FREE char *git = NULL;
		const char *target;
		struct stat st;

		*end = '\0';
		git = xasprintf("%s/.git", at);
		if (stat(git, &st) < 0)
			continue;
		if (!S_ISREG(st.st_mode) || read_file(AT_FDCWD, git, PATH_MAX, &link) < 0 ||
		    !(target = text_after(buf_str(&link), "gitdir: ")))
			return path_join(git, "index");
		return xasprintf("%s/%.*s/index", *target == '/' ? "" : at,
				 (int)strcspn(target, "\r\n"), target);
	}
	return NULL;
}

static void keep_index(struct survey *s)
{
	AUTO_FREE char *path = find_index(s->layers.v[0].source);
	AUTO_CLOSE int index = path ? open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC) : -1;
	struct stat st;

	s->stage = sweep;
	s->units = s->sweep_steps = 0;
	if (index >= 0 && fstat(index, &st) == 0 && S_ISREG(st.st_mode) &&
	    st.st_size <= INDEX_SIZE_MAX)
		(void)!tree_copy(index, s->layers.dir, SURVEY_INDEX,
				 &(struct tree_copy_options){ 0 }, NULL);
}

static bool read_recent(struct survey *s, const struct recent *file)
{
	AUTO_ENTRY struct node node = ENTRY_INIT;
	const size_t before = s->contents.len;
	struct stat after;

	if (entry_find(&node, s->bases[file->layer], file->path, false) < 0 ||
	    s->recent_bytes + (uint64_t)node.st.st_size > RECENT_BYTES_MAX)
		return false;
	charge_for_copy(s, &node.st);
	if (entry_read(&node, RECENT_SIZE_MAX, &s->contents) < 0 || fstat(node.fd, &after) < 0 ||
	    after.st_ino != file->ino || timespec_ns(&after.st_ctim) != file->ctime_ns ||
	    s->contents.len - before != (size_t)after.st_size) {
		buf_truncate(&s->contents, before);
		return false;
	}
	record(s, file->layer, SURVEY_CONTENT, file->path, &after);
	s->recent_bytes += (uint64_t)after.st_size;
	return true;
}

static void keep_recent(struct survey *s)
{
	if (s->next_recent == s->n_recent)
		s->stage = s->lacks_contents ? keep_index : NULL;
	else if (!read_recent(s, &s->recent[s->next_recent++]))
		s->lacks_contents = true;
}

static void list_bases(struct survey *s)
{
	struct crawl_entry e;
	enum crawl_event event = s->entries < ENTRIES_MAX ? crawl_next(&s->crawl, &e) : CRAWL_DONE;

	if (event == CRAWL_ENTRY && !is_unseen(s, &e)) {
		s->entries++;
		note_entry(s, &e);
	} else if (event == CRAWL_LISTED) {
		record(s, e.folder.layer, SURVEY_LISTED, e.folder.path, &e.st);
	} else if (event == CRAWL_DONE) {
		crawl_free(&s->crawl);
		trim_recent(s);
		s->stage = keep_recent;
	}
}

static int append(const struct survey *s, int *file, const char *name, struct buf *bytes)
{
	int r;

	if (bytes->len == 0)
		return 0;
	if (*file < 0)
		*file = openat(s->layers.dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	r = *file < 0 ? -errno : write_all(*file, bytes->data, bytes->len);
	buf_free(bytes);
	return r;
}

int survey_step(struct survey *s)
{
	s->rest_ms = STEP_REST_MS;
	s->sweep_steps++;
	for (s->units = STEP_UNITS; s->stage && s->units > 0; s->units--)
		s->stage(s);
	/* A content is written before the record that points to it. */
	if (append(s, &s->contents_file, SURVEY_CONTENTS, &s->contents) < 0 ||
	    append(s, &s->list_file, SURVEY_LIST, &s->records) < 0)
		s->stage = NULL;
	return s->stage ? s->rest_ms : -1;
}

struct survey *survey_start(const char *run_dir)
{
	struct survey *s = xcalloc(1, sizeof(*s));
	struct stat st;

	s->layers = (struct layers)LAYERS_INIT;
	s->list_file = s->contents_file = -1;
	s->stage = list_bases;
	listing_start(&s->records, SURVEY_LIST);
	if (layers_open(&s->layers, run_dir, NULL, NULL) == 0 && !s->layers.live)
		s->n_layers = MIN(s->layers.n, LAYERS_MAX);
	for (size_t i = 0; i < s->n_layers; i++) {
		s->tops[i] = layer_open(&s->layers, &s->layers.v[i]);
		s->bases[i] = s->layers.v[i].digest ? -1 : layer_open_base(&s->layers.v[i]);
		if (s->bases[i] >= 0 && fstat(s->bases[i], &st) == 0) {
			record(s, i, SURVEY_ENTRY, "", &st);
			crawl_add(&s->crawl, i, s->bases[i], "", 0);
		}
	}
	if (s->crawl.n)
		return s;
	survey_free(s);
	return NULL;
}

void survey_free(struct survey *s)
{
	if (!s)
		return;
	for (size_t i = 0; i < s->n_layers; i++) {
		close_fd(&s->bases[i]);
		close_fd(&s->tops[i]);
	}
	for (size_t i = 0; i < s->n_recent; i++)
		free(s->recent[i].path);
	crawl_free(&s->crawl);
	buf_free(&s->records);
	buf_free(&s->contents);
	close_fd(&s->list_file);
	close_fd(&s->contents_file);
	layers_close(&s->layers);
	free(s);
}

void survey_discard(int dir, bool keep)
{
	(void)unlinkat(dir, SURVEY_LIST, 0);
	(void)unlinkat(dir, SURVEY_CONTENTS, 0);
	if (!keep)
		(void)unlinkat(dir, SURVEY_INDEX, 0);
}

void survey_bequeath_index(int from_dir, int to_dir)
{
	if (linkat(from_dir, SURVEY_EARLIER_INDEX, to_dir, SURVEY_EARLIER_INDEX, 0) < 0)
		(void)!linkat(from_dir, SURVEY_INDEX, to_dir, SURVEY_EARLIER_INDEX, 0);
}
