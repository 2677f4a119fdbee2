/* The start of a request to git-receive-pack, as gitprotocol-pack(5) describes it. Pure. */
#pragma once

#include "base/buf.h"
#include "base/cursor.h"
#include "base/strv.h"

struct ref_update {
	char *ref;
	bool deletes;
};

/* Starts as { 0 }. */
struct push {
	struct ref_update *v;
	size_t n;
	struct strv options;
	bool wants_report, wants_bands;
};

/*
 * Reads all before the pack. `whole` says that `in` is the entire body. Returns NULL, or why it
 * cannot be judged, as static text. It takes only what every server reads alike.
 */
MUST_CHECK const char *push_parse(struct push *push, struct cursor in, bool whole);
void push_free(struct push *push);
#define AUTO_PUSH __attribute__((cleanup(push_free)))

/* Adds a server's answer, which refuses each update for its reason, and shows `message`. */
void push_report(const struct push *push, const struct strv *reasons, const char *message,
		 struct buf *out);
