#include "overlay/changes/origin.h"

#include <fcntl.h>
#include <string.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "overlay/changes/originals.h"
#include "overlay/changes/survey.h"

struct survey_record {
	const char *path;
	uint64_t field[SURVEY_FIELDS];
};

static int compare_records(const void *left, const void *right)
{
	const struct survey_record *a = left, *b = right;

	for (size_t i = SURVEY_LAYER; i <= SURVEY_KIND; i++)
		if (a->field[i] != b->field[i])
			return a->field[i] < b->field[i] ? -1 : 1;
	return strcmp(a->path, b->path);
}

static void load_survey(struct origins *o)
{
	struct survey_record record;

	o->loaded = true;
	if (!o->layers->workspace ||
	    listing_load_growing(&o->listing, o->layers->dir, SURVEY_LIST) < 0)
		return;
	for (char *text; (text = listing_next(&o->listing)) &&
			 listing_numbers(&text, record.field, SURVEY_FIELDS);) {
		record.path = text;
		ARRAY_PUSH(o->records, o->n, record);
	}
	if (o->n)
		qsort(o->records, o->n, sizeof(record), compare_records);
}

/* The numbers of that record, or NULL. */
static const uint64_t *surveyed(struct origins *o, enum survey_kind kind, const char *path)
{
	const struct survey_record key = { path, { (uint64_t)(o->layer - o->layers->v), kind } };
	const struct survey_record *found;

	if (!o->loaded)
		load_survey(o);
	found = o->n ? bsearch(&key, o->records, o->n, sizeof(key), compare_records) : NULL;
	return found ? found->field : NULL;
}

static bool is_late(const struct origins *o, const struct stat *st)
{
	return timespec_ns(&st->st_ctim) > timespec_ns(&o->layers->started);
}

/* The folders above the workspace are often busy, so only the survey can speak against its top. */
static bool top_is_in_place(struct origins *o, const struct stat *top)
{
	const uint64_t *then = is_late(o, top) ? surveyed(o, SURVEY_ENTRY, "") : NULL;

	return !then || then[SURVEY_INO] == top->st_ino;
}

/* Moving a folder changes its ctime and that of its new parent, but not those of its contents. */
static void examine_folder(struct origins *o, char *path)
{
	AUTO_ENTRY struct node folder = ENTRY_INIT;

	o->folder_in_place =
		entry_find(&folder, o->base, "", false) == 0 && top_is_in_place(o, &folder.st);
	o->folder_changed = folder.fd < 0 || is_late(o, &folder.st);
	for (char *name = path, *end; o->folder_in_place && *name; name = end + (*end != '\0')) {
		const char after = *(end = strchrnul(name, '/'));
		struct node next = ENTRY_INIT;
		const uint64_t *then;

		*end = '\0';
		if (entry_find(&next, folder.fd, name, false) < 0 || !S_ISDIR(next.st.st_mode)) {
			*end = after;
			entry_close(&next);
			return;
		}
		if (o->folder_changed && is_late(o, &next.st)) {
			then = surveyed(o, SURVEY_ENTRY, path);
			o->folder_in_place = then && then[SURVEY_INO] == next.st.st_ino;
		}
		*end = after;
		o->folder_changed = is_late(o, &next.st);
		entry_close(&folder);
		folder = next;
	}
}

static void enter_folder_of(struct origins *o, const char *path)
{
	const char *slash = strrchr(path, '/');
	const size_t len = slash ? (size_t)(slash - path) : 0;

	if (o->folder && strlen(o->folder) == len && memcmp(o->folder, path, len) == 0)
		return;
	free(o->folder);
	o->folder = xstrndup(path, len);
	examine_folder(o, o->folder);
}

static struct origin from_host(enum origin_kind kind, const struct stat *now)
{
	if (!now)
		return (struct origin){ .kind = ORIGIN_UNCHANGED };
	return (struct origin){ kind,
				now->st_mode,
				now->st_ino,
				timespec_ns(&now->st_ctim),
				timespec_ns(&now->st_mtim),
				.size = (uint64_t)now->st_size };
}

static struct origin from_survey(const struct origins *o, const uint64_t *then,
				 const struct stat *now)
{
	struct origin origin = { ORIGIN_CHANGED,     (mode_t)then[SURVEY_MODE],
				 then[SURVEY_INO],   then[SURVEY_CTIME],
				 then[SURVEY_MTIME], .size = then[SURVEY_SIZE] };

	/* A folder's mode may have been set before the survey came, unless an entry changed last.
	 */
	if (origin.ctime_ns > timespec_ns(&o->layers->started) &&
	    origin.ctime_ns != origin.mtime_ns)
		origin.kind = ORIGIN_UNKNOWN;
	else if (now && now->st_mode == origin.mode &&
		 (S_ISDIR(origin.mode) ||
		  (now->st_ino == origin.ino && timespec_ns(&now->st_ctim) == origin.ctime_ns)))
		origin.kind = ORIGIN_UNCHANGED;
	return origin;
}

/* The record of the nearest folder above the path, if that shows the path to be absent; or NULL. */
static const uint64_t *surveyed_without(struct origins *o, const char *path)
{
	AUTO_FREE char *above = xstrdup(path);
	const uint64_t *then = NULL;

	while (!then && *above) {
		if (surveyed(o, SURVEY_LATE, above))
			return NULL;
		*(strrchr(above, '/') ?: above) = '\0';
		then = surveyed(o, SURVEY_ENTRY, above);
	}
	return then && S_ISDIR(then[SURVEY_MODE]) ? surveyed(o, SURVEY_LISTED, above) : then;
}

struct origin origins_find(struct origins *o, const char *path, const struct stat *now)
{
	const uint64_t *then;

	if (o->layer->digest)
		return from_host(ORIGIN_UNCHANGED, now);
	enter_folder_of(o, path);
	if (o->folder_in_place && (now ? !is_late(o, now) : !o->folder_changed))
		return from_host(ORIGIN_UNCHANGED, now);
	then = surveyed(o, SURVEY_ENTRY, path);
	if (then)
		return from_survey(o, then, now);
	if (!now && (then = surveyed(o, SURVEY_LATE, path)))
		return (struct origin){ ORIGIN_UNKNOWN, .mode = (mode_t)then[SURVEY_MODE] };
	then = surveyed_without(o, path);
	if (now)
		return then ? (struct origin){ .kind = ORIGIN_CHANGED } :
			      from_host(ORIGIN_UNKNOWN, now);
	return (struct origin){
		.may_be_removed = !then || then[SURVEY_CTIME] > timespec_ns(&o->layers->started)
	};
}

const char *origins_next_path(struct origins *o, size_t *at)
{
	if (!o->loaded)
		load_survey(o);
	while (*at < o->n) {
		const struct survey_record *record = &o->records[(*at)++];

		if (record->field[SURVEY_KIND] == SURVEY_ENTRY &&
		    record->field[SURVEY_LAYER] == (uint64_t)(o->layer - o->layers->v))
			return record->path;
	}
	return NULL;
}

void origins_restore(struct origins *o, const char *path, const struct change *change)
{
	const uint64_t *then = surveyed(o, SURVEY_CONTENT, path);
	AUTO_FREE char *bytes = NULL;
	AUTO_CLOSE int contents = -1;
	size_t size;

	if (!then || then[SURVEY_SIZE] > ORIGINAL_SIZE_MAX || originals_have(o->layers, change))
		return;
	size = then[SURVEY_SIZE];
	bytes = xcalloc(size + 1, 1);
	contents = kernel_open(o->layers->dir, SURVEY_CONTENTS, O_RDONLY, RESOLVE_NO_SYMLINKS);
	if (size == 0 || pread(contents, bytes, size, (off_t)then[SURVEY_OFFSET]) == (ssize_t)size)
		originals_write(o->layers, change, bytes, size);
}

void origins_enter_layer(struct origins *o, const struct layer *layer, int base)
{
	o->layer = layer;
	o->base = base;
	free(take_ptr(o->folder));
}

void origins_free(struct origins *o)
{
	listing_free(&o->listing);
	free(o->records);
	free(o->folder);
}
