#include "overlay/changes/baseline.h"

#include <inttypes.h>
#include <string.h>
#include <time.h>

#include "base/alloc.h"
#include "base/tree.h"
#include "base/tree_entry.h"

#define KIND "baseline"
#define TICK_WAIT_MAX_MS 20

struct draft {
	struct buf text;
	uint64_t newest_ns;
};

static int note(const struct tree_entry *entry, void *arg)
{
	uint64_t ctime_ns = timespec_ns(&entry->st.st_ctim);
	struct draft *draft = arg;

	buf_printf(&draft->text, "%u %" PRIu64 " %" PRIu64 " %s", entry->st.st_mode,
		   (uint64_t)entry->st.st_ino, ctime_ns, entry->path);
	buf_add_char(&draft->text, '\0');
	if (!S_ISDIR(entry->st.st_mode))
		draft->newest_ns = MAX(draft->newest_ns, ctime_ns);
	if (draft->text.len > LISTING_MAX)
		return -E2BIG;
	return strlen(entry->path) > FOLDER_PATH_MAX ? TREE_SKIP : 0;
}

/* File times move in ticks. A write in the tick of the copy would leave the ctime as it was. */
static void wait_for_next_tick(uint64_t time_ns)
{
	struct timespec now;

	for (int ms = 0; ms < TICK_WAIT_MAX_MS; ms++) {
		if (clock_gettime(CLOCK_REALTIME_COARSE, &now) < 0 || timespec_ns(&now) > time_ns)
			break;
		(void)nanosleep(&(struct timespec){ .tv_nsec = 1000000 }, NULL);
	}
}

int baseline_save(int dir, const char *layer, struct error *err)
{
	static const struct tree_visitor visitor = { .visit = note };
	AUTO_FREE char *name = xasprintf("%s" BASELINE_SUFFIX, layer);
	struct draft draft = { 0 };
	int r;

	listing_start(&draft.text, KIND);
	r = tree_walk(dir, layer, -1, &visitor, &draft, err);
	if (r == 0)
		r = listing_save(dir, name, &draft.text, err);
	buf_free(&draft.text);
	wait_for_next_tick(draft.newest_ns);
	return r;
}

static int compare(const void *left, const void *right)
{
	const struct baseline_entry *a = left, *b = right;

	return strcmp(a->path, b->path);
}

int baseline_load(struct baseline *baseline, int dir, const char *layer, struct error *err)
{
	AUTO_FREE char *name = xasprintf("%s" BASELINE_SUFFIX, layer);
	struct baseline loaded = { 0 };
	int r = listing_load(&loaded.listing, dir, name, KIND, err);

	if (r < 0)
		return r;
	for (char *record; (record = listing_next(&loaded.listing));) {
		uint64_t words[3];

		if (!listing_numbers(&record, words, ARRAY_LEN(words))) {
			baseline_free(&loaded);
			return fail(err, EBADMSG, "its files/%s is damaged", name);
		}
		ARRAY_PUSH(loaded.v, loaded.n,
			   (struct baseline_entry){ record, words[0], words[1], words[2], false });
	}
	if (loaded.n)
		qsort(loaded.v, loaded.n, sizeof(*loaded.v), compare);
	*baseline = loaded;
	return 0;
}

void baseline_free(struct baseline *baseline)
{
	listing_free(&baseline->listing);
	free(baseline->v);
	*baseline = (struct baseline){ 0 };
}

struct baseline_entry *baseline_find(const struct baseline *baseline, const char *path)
{
	const struct baseline_entry key = { .path = path };

	return baseline->n ? bsearch(&key, baseline->v, baseline->n, sizeof(key), compare) : NULL;
}

bool baseline_matches(const struct baseline_entry *entry, const struct stat *st)
{
	return entry->mode == st->st_mode &&
	       (S_ISDIR(st->st_mode) ||
		(entry->ino == st->st_ino && entry->ctime_ns == timespec_ns(&st->st_ctim)));
}
