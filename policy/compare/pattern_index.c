#include "policy/compare/pattern_index.h"

#include <string.h>

#include "base/alloc.h"

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

struct pattern_key {
	const char *text;
	size_t len, position;
};

static int by_text(const struct pattern_key *a, const struct pattern_key *b)
{
	return COMPARE(a->len, b->len) ?: memcmp(a->text, b->text, a->len);
}

static int by_text_and_position(const void *left, const void *right)
{
	const struct pattern_key *a = left, *b = right;

	return by_text(a, b) ?: COMPARE(a->position, b->position);
}

static void sort(struct pattern_keys *keys)
{
	if (keys->n)
		qsort(keys->v, keys->n, sizeof(*keys->v), by_text_and_position);
}

/* The place of the first key that is not below `wanted`. */
static size_t lower_bound(const struct pattern_keys *keys, const struct pattern_key *wanted)
{
	size_t low = 0, high = keys->n;

	while (low < high) {
		size_t mid = low + (high - low) / 2;

		if (by_text_and_position(&keys->v[mid], wanted) < 0)
			low = mid + 1;
		else
			high = mid;
	}
	return low;
}

void pattern_index_add(struct pattern_index *index, const char *pattern)
{
	strv_push(&index->patterns, pattern);
}

/* A run leaves out the slashes at its ends, since a "**" may stand for no segment at all. */
static void add_runs(struct pattern_keys *runs, const char *pattern, size_t position)
{
	ARRAY_PUSH(runs->v, runs->n, (struct pattern_key){ "", 0, position });
	while (*(pattern += strspn(pattern, "*/"))) {
		size_t len = strcspn(pattern, "*");

		while (pattern[len - 1] == '/')
			len--;
		ARRAY_PUSH(runs->v, runs->n, (struct pattern_key){ pattern, len, position });
		pattern += len;
	}
}

/* The empty run is in every text, so it is only for a pattern that has no other. */
static void keep_rarest(struct pattern_keys *runs, size_t n_patterns)
{
	AUTO_FREE struct {
		size_t at, count;
	} *best = xcalloc(n_patterns + 1, sizeof(*best));
	size_t kept = 0;

	for (size_t start = 0, end = 0; start < runs->n; start = end) {
		while (end < runs->n && by_text(&runs->v[start], &runs->v[end]) == 0)
			end++;
		for (size_t i = start; i < end; i++) {
			size_t count = runs->v[i].len ? end - start : SIZE_MAX;
			typeof(best) b = &best[runs->v[i].position];

			if (!b->count || count <= b->count)
				*b = (typeof(*b)){ i, count };
		}
	}
	for (size_t i = 0; i < runs->n; i++)
		if (best[runs->v[i].position].at == i)
			runs->v[kept++] = runs->v[i];
	runs->n = kept;
}

void pattern_index_finish(struct pattern_index *index)
{
	for (size_t i = 0; i < index->patterns.n; i++) {
		const char *pattern = index->patterns.v[i];

		ARRAY_PUSH(index->whole.v, index->whole.n,
			   (struct pattern_key){ pattern, strlen(pattern), i });
		if (strchr(pattern, '*'))
			add_runs(&index->runs, pattern, i);
	}
	sort(&index->whole);
	sort(&index->runs);
	keep_rarest(&index->runs, index->patterns.n);
	for (size_t i = 0; i < index->runs.n; i++)
		if (i == 0 || index->runs.v[i].len != index->runs.v[i - 1].len)
			ARRAY_PUSH(index->lengths, index->n_lengths, index->runs.v[i].len);
}

void pattern_index_free(struct pattern_index *index)
{
	strv_free(&index->patterns);
	free(index->whole.v);
	free(index->runs.v);
	free(index->lengths);
}

struct search {
	pattern_filter *accept;
	void *arg;
	bool earliest;
	size_t found;
};

static bool is_over(const struct search *s)
{
	return s->found != PATTERN_NONE && !s->earliest;
}

static void offer(struct search *s, const struct pattern_keys *keys, const char *text, size_t len)
{
	const struct pattern_key wanted = { text, len, 0 };

	for (size_t i = lower_bound(keys, &wanted);
	     i < keys->n && keys->v[i].position < s->found && by_text(&keys->v[i], &wanted) == 0;
	     i++)
		if (s->accept(keys->v[i].position, s->arg))
			s->found = keys->v[i].position;
}

static size_t search(const struct pattern_index *index, const char *text, struct search s)
{
	size_t total = strlen(text);

	offer(&s, &index->whole, text, total);
	for (size_t i = 0; i < index->n_lengths && index->lengths[i] <= total; i++) {
		size_t len = index->lengths[i];

		for (size_t at = 0; at <= (len ? total - len : 0) && !is_over(&s); at++)
			offer(&s, &index->runs, text + at, len);
	}
	return s.found;
}

size_t pattern_index_any(const struct pattern_index *index, const char *text,
			 pattern_filter *accept, void *arg)
{
	return search(index, text, (struct search){ accept, arg, false, PATTERN_NONE });
}

size_t pattern_index_first(const struct pattern_index *index, const char *text,
			   pattern_filter *accept, void *arg)
{
	return search(index, text, (struct search){ accept, arg, true, PATTERN_NONE });
}
