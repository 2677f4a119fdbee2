#include "cli/replay/job_verdict.h"

#include <string.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/sha256.h"
#include "base/volatile.h"
#include "cli/replay/packed_tree.h"
#include "evidence/event.h"

#define EXCERPT_MAX 120
#define OUTPUT_MAX (32U << 20)

/* One job in one of the two runs. */
struct side {
	json_t *ending;	 /* NULL if it has none */
	struct buf text; /* what was kept of its standard output */
};

static void side_free(struct side *side)
{
	json_decref(side->ending);
	buf_free(&side->text);
}
#define AUTO_SIDE __attribute__((cleanup(side_free)))

static void gather(const struct steps *steps, size_t job, struct buf *out)
{
	for (uint32_t i = steps->v[steps->jobs[job].first].next; i; i = steps->v[i].next)
		if (steps->v[i].kind == STEP_OUTPUT && steps->v[i].number == STDOUT_FILENO)
			buf_add(out, steps->v[i].data.at,
				MIN(cursor_left(&steps->v[i].data), OUTPUT_MAX - out->len));
}

static const json_t *output_of(const struct side *side)
{
	return json_object_get(side->ending, "stdout");
}

static bool is_whole(const struct side *side)
{
	return side->text.len >= event_number(output_of(side), "bytes");
}

static json_t *describe_ending(const json_t *ending)
{
	if (!ending)
		return json_string("it did not run");
	if (event_is(ending, "reason", "sandbox-ended"))
		return json_string("it ended with the sandbox");
	if (event_is(ending, "reason", "timeout"))
		return json_string("it timed out");
	if (event_is(ending, "outcome", "error"))
		return json_sprintf("it could not start (%ju)",
				    (uintmax_t)event_number(ending, "exit_code"));
	return json_sprintf("%ju", (uintmax_t)event_number(ending, "exit_code"));
}

static json_t *compare_endings(const json_t *old, const json_t *new)
{
	AUTO_JSON json_t *recorded = describe_ending(old), *replayed = describe_ending(new);

	if (json_equal(recorded, replayed))
		return NULL;
	return json_pack("{ss sO sO}", "what", "exit status", "recorded", recorded, "replayed",
			 replayed);
}

static void make_steady(const struct buf *text, struct buf *out)
{
	struct volatile_filter filter = { .keep_digests = true };

	volatile_filter_feed(&filter, buf_str(text), text->len, out);
	volatile_filter_feed(&filter, "", 0, out);
}

static json_t *excerpt(const struct buf *text, size_t start)
{
	const size_t len = MIN(text->len - start, EXCERPT_MAX);
	const char *at = buf_str(text) + start, *end = memchr(at, '\n', len);

	return len ? json_from_bytes(at, end ? (size_t)(end - at) : len) : json_string("(the end)");
}

/* With `cut`, how far each got is chance, and so only their whole lines in common count. */
static json_t *compare_texts(const struct buf *first, const struct buf *second, bool cut)
{
	AUTO_BUF struct buf old = { 0 }, new = { 0 };
	size_t same = 0, start = 0;
	json_int_t line = 1;

	make_steady(first, &old);
	make_steady(second, &new);
	for (; same < MIN(old.len, new.len) && old.data[same] == new.data[same]; same++) {
		line += old.data[same] == '\n';
		if (old.data[same] == '\n')
			start = same + 1;
		else if (same - start >= EXCERPT_MAX / 2)
			start++;
	}
	if (same == old.len && same == new.len)
		return NULL;
	if (cut && !(memchr(buf_str(&old) + same, '\n', old.len - same) &&
		     memchr(buf_str(&new) + same, '\n', new.len - same)))
		return NULL;
	return json_pack("{ss sI so so}", "what", "output", "line", line, "recorded",
			 excerpt(&old, start), "replayed", excerpt(&new, start));
}

static json_t *describe_bytes(const struct side *side, const char *digest)
{
	digest = digest ?: json_get_text(output_of(side), "sha256", "");
	return json_sprintf("%ju bytes, with the digest %.*s",
			    (uintmax_t)event_number(output_of(side), "bytes"),
			    (int)MIN(strspn(digest, "0123456789abcdef"), 16), digest);
}

static json_t *differ_in(const char *what, json_t *recorded, json_t *replayed)
{
	return json_pack("{ss so so}", "what", what, "recorded", recorded, "replayed", replayed);
}

/* Past what was kept of a copy, only its size can be compared: its digest covers the times. */
static json_t *compare_trees(const struct side *old, const struct side *new,
			     void (*digest)(struct cursor stream, char out[static SHA256_HEX + 1]))
{
	char first[SHA256_HEX + 1] = "", second[SHA256_HEX + 1] = "";

	if (is_whole(old) && is_whole(new)) {
		digest(cursor_of(old->text.data, old->text.len), first);
		digest(cursor_of(new->text.data, new->text.len), second);
	}
	if (strcmp(first, second) == 0 &&
	    event_number(output_of(old), "bytes") == event_number(output_of(new), "bytes"))
		return NULL;
	return differ_in("copied files", describe_bytes(old, *first ? first : NULL),
			 describe_bytes(new, *second ? second : NULL));
}

/* NULL if the job did the same. */
static json_t *compare_job(const struct steps *recorded, const struct steps *replayed, size_t job)
{
	AUTO_SIDE struct side old = { .ending = steps_exit_of(recorded, job) },
			      new = { .ending = steps_exit_of(replayed, job) };
	AUTO_JSON json_t *start = step_fields(&recorded->v[recorded->jobs[job].first]);
	const bool cut = recorded->jobs[job].disturbed || json_object_get(old.ending, "reason");
	/* A copy's client closes the stream once it has the last entry, which cuts nothing off. */
	const bool cut_copy = cut && event_number(old.ending, "exit_code") != 0;
	json_t *difference = old.ending ? compare_endings(old.ending, new.ending) : NULL;

	if (difference || !old.ending || json_equal(output_of(&old), output_of(&new)))
		return difference;
	gather(recorded, job, &old.text);
	gather(replayed, job, &new.text);
	if (event_is(start, "operation", "pack"))
		return cut_copy ? NULL : compare_trees(&old, &new, packed_tree_digest);
	if (event_is(start, "operation", "archive") || event_is(start, "operation", "stat"))
		return cut_copy ? NULL : compare_trees(&old, &new, packed_entries_digest);
	if (event_is(start, "operation", "processes")) /* it is all times and addresses */
		return NULL;
	if (is_whole(&old) && is_whole(&new))
		return compare_texts(&old.text, &new.text, cut);
	difference = compare_texts(&old.text, &new.text, true);
	if (difference || cut)
		return difference;
	return differ_in("output", describe_bytes(&old, NULL), describe_bytes(&new, NULL));
}

json_t *job_verdict_build(const struct steps *recorded, const struct steps *replayed)
{
	json_t *numbers = json_array(), *first = NULL;

	for (size_t job = 0; job < recorded->n_jobs; job++) {
		AUTO_JSON json_t *difference = compare_job(recorded, replayed, job);
		AUTO_FREE char *command = NULL;

		if (difference)
			json_array_append_new(numbers, json_integer((json_int_t)job + 1));
		if (!difference || first)
			continue;
		command = steps_describe(recorded, job);
		first = json_pack("{sI so}", "job", (json_int_t)job + 1, "command",
				  json_from_text(command));
		json_object_update(first, difference);
	}
	return json_pack("{sb sI so so*}", "same", !first, "count", (json_int_t)recorded->n_jobs,
			 "differ", numbers, "first", first);
}
