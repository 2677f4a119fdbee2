#include "overlay/changes/listing.h"

#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/text.h"

void listing_start(struct buf *text, const char *kind)
{
	buf_printf(text, "agentrun %s 1\n", kind);
}

int listing_save(int dir, const char *name, const struct buf *text, struct error *err)
{
	AUTO_FREE char *draft = xasprintf("%s.new", name);

	if (write_new(dir, draft, 0600, text->data, text->len) < 0 ||
	    renameat(dir, draft, dir, name) < 0)
		return fail_errno(err, "cannot write the run's files/%s", name);
	return 0;
}

int listing_load(struct listing *listing, int dir, const char *name, const char *kind,
		 struct error *err)
{
	AUTO_BUF struct buf text = { 0 }, heading = { 0 };

	if (read_file(dir, name, LISTING_MAX, &text) < 0)
		return fail_errno(err, "cannot read its files/%s", name);
	listing_start(&heading, kind);
	if (!text_after(buf_str(&text), heading.data) ||
	    (text.len > heading.len && text.data[text.len - 1] != '\0'))
		return fail(err, EBADMSG, "its files/%s is damaged, or from a newer agentrun",
			    name);
	*listing = (struct listing){ .text = text, .at = heading.len };
	text = (struct buf){ 0 };
	return 0;
}

void listing_free(struct listing *listing)
{
	buf_free(&listing->text);
}

char *listing_next(struct listing *listing)
{
	char *record;

	if (listing->at >= listing->text.len)
		return NULL;
	record = listing->text.data + listing->at;
	listing->at += strlen(record) + 1;
	return record;
}

bool listing_numbers(char **record, uint64_t *numbers, size_t n)
{
	for (size_t i = 0; i < n; i++) {
		const char *word = strsep(record, " ");

		if (!*record || !text_to_u64(word, UINT64_MAX, &numbers[i]))
			return false;
	}
	return true;
}
