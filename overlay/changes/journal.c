#include "overlay/changes/journal.h"

#include <string.h>

#include "base/alloc.h"
#include "base/sha256.h"
#include "overlay/changes/listing.h"

#define KIND "applied"

static char *name_for(const char *elsewhere)
{
	char hex[SHA256_HEX + 1];

	if (!elsewhere)
		return xstrdup(KIND);
	sha256_hex(elsewhere, strlen(elsewhere), hex);
	return xasprintf(KIND ".%.16s", hex);
}

int journal_load(struct journal *journal, const struct changes *changes, const char *elsewhere,
		 struct error *err)
{
	AUTO_LISTING struct listing listing = { 0 };
	int r;

	*journal = (struct journal){ .name = name_for(elsewhere),
				     .v = xcalloc(changes->n + 1, sizeof(*journal->v)) };
	r = listing_load(&listing, changes->layers.dir, journal->name, KIND, err);
	for (char *record; r == 0 && (record = listing_next(&listing));) {
		const struct change *change;
		uint64_t words[3];

		if (!listing_numbers(&record, words, ARRAY_LEN(words)) || words[0] > JOURNAL_DONE)
			return fail(err, EBADMSG, "its files/%s is damaged", journal->name);
		change = changes_find(changes, record);
		if (change)
			journal->v[change - changes->v] =
				(struct journal_entry){ words[0], words[1], words[2] };
		journal->interrupted |= words[0] == JOURNAL_STARTED;
	}
	return r == -ENOENT ? 0 : r;
}

int journal_save(const struct journal *journal, const struct changes *changes, struct error *err)
{
	AUTO_BUF struct buf text = { 0 };

	listing_start(&text, KIND);
	for (size_t i = 0; i < changes->n; i++) {
		const struct journal_entry *e = &journal->v[i];

		if (e->state != JOURNAL_NONE)
			listing_add(&text, (uint64_t[]){ e->state, e->before, e->after }, 3,
				    changes->v[i].path);
	}
	return listing_save_synced(changes->layers.dir, journal->name, &text, err);
}

void journal_free(struct journal *journal)
{
	free(journal->name);
	free(journal->v);
}
