/* Both relations fill a table: cell (i, j) compares the patterns from segments i and j on. */
#include "policy/compare/pattern.h"

#include <string.h>

#include "base/alloc.h"
#include "base/strv.h"
#include "base/text.h"

#define CELLS_MAX (1u << 16) /* past this, each relation gives its safe answer */
#define FILLER "any"

struct table {
	struct strv a, b;
	bool *cells;
};

static void table_free(struct table *t)
{
	strv_free(&t->a);
	strv_free(&t->b);
	free(t->cells);
}
#define AUTO_TABLE __attribute__((cleanup(table_free)))

static void split(const char *pattern, struct strv *out)
{
	for (const char *end; *pattern; pattern = end) {
		end = strchrnul(++pattern, '/');
		strv_take(out, xstrndup(pattern, (size_t)(end - pattern)));
	}
}

static bool cell(const struct table *t, size_t i, size_t j)
{
	return i <= t->a.n && j <= t->b.n && t->cells[i * (t->b.n + 1) + j];
}

/* `a` and `b` are the segments at i and j, or NULL at the end; not both are. */
typedef bool step_fn(const struct table *t, size_t i, size_t j, const char *a, const char *b);

static bool fill(struct table *t, const char *a, const char *b, step_fn *step)
{
	split(a, &t->a);
	split(b, &t->b);
	if (t->a.n * t->b.n > CELLS_MAX)
		return false;
	t->cells = xcalloc(t->a.n + 1, t->b.n + 1);
	for (size_t i = t->a.n + 1; i-- > 0;)
		for (size_t j = t->b.n + 1; j-- > 0;)
			t->cells[i * (t->b.n + 1) + j] =
				(i == t->a.n && j == t->b.n) || step(t, i, j, t->a.v[i], t->b.v[j]);
	return true;
}

static bool is_deep(const char *segment)
{
	return segment && strcmp(segment, "**") == 0;
}

/* A star in `inner` is taken as text, which only a star in `outer` can match. */
static bool segment_contains(const char *outer, const char *inner)
{
	return *inner ? text_glob(outer, inner) : !*outer;
}

static bool step_contains(const struct table *t, size_t i, size_t j, const char *a, const char *b)
{
	if (is_deep(a))
		return cell(t, i + 1, j) || cell(t, i, j + 1);
	return a && b && !is_deep(b) && cell(t, i + 1, j + 1) && segment_contains(a, b);
}

bool pattern_contains(const char *outer, const char *inner)
{
	AUTO_TABLE struct table t = { 0 };

	if (strcmp(outer, inner) == 0)
		return true;
	return strchr(outer, '*') && fill(&t, outer, inner, step_contains) && cell(&t, 0, 0);
}

static void add_filled(struct buf *out, const char *text, size_t len)
{
	for (size_t i = 0; i < len; i++) {
		if (text[i] == '*')
			buf_add_str(out, FILLER);
		else
			buf_add_char(out, text[i]);
	}
}

/* Two segments with stars meet if their starts agree and their ends do: the rest fits between. */
static bool segments_meet(const char *a, const char *b, struct buf *out)
{
	const char *a_star = strchr(a, '*'), *b_star = strchr(b, '*');

	if (!a_star || !b_star) {
		if (out)
			buf_add_str(out, a_star ? b : a);
		return a_star ? segment_contains(a, b) : segment_contains(b, a);
	}

	const char *a_end = strrchr(a, '*') + 1, *b_end = strrchr(b, '*') + 1;
	if (out) {
		buf_add(out, a_star - a > b_star - b ? a : b, (size_t)MAX(a_star - a, b_star - b));
		add_filled(out, a_star, (size_t)(a_end - a_star));
		add_filled(out, b_star + 1, (size_t)(b_end - b_star - 1));
		buf_add_str(out, strlen(a_end) > strlen(b_end) ? a_end : b_end);
	}
	return strncmp(a, b, (size_t)MIN(a_star - a, b_star - b)) == 0 &&
	       (text_ends_with(a_end, b_end) || text_ends_with(b_end, a_end));
}

static bool step_overlaps(const struct table *t, size_t i, size_t j, const char *a, const char *b)
{
	if (is_deep(a) || is_deep(b))
		return cell(t, i + 1, j) || cell(t, i, j + 1);
	return a && b && cell(t, i + 1, j + 1) && segments_meet(a, b, NULL);
}

static void add_segment(struct buf *out, const char *segment)
{
	buf_add_char(out, '/');
	add_filled(out, segment, strlen(segment));
}

static void trace_overlap(const struct table *t, struct buf *out)
{
	for (size_t i = 0, j = 0; i < t->a.n || j < t->b.n;) {
		const char *a = t->a.v[i], *b = t->b.v[j], *passed;

		if (!is_deep(a) && !is_deep(b)) {
			buf_add_char(out, '/');
			segments_meet(t->a.v[i++], t->b.v[j++], out);
			continue;
		}
		passed = cell(t, i + 1, j) ? t->a.v[i++] : t->b.v[j++];
		if (!is_deep(passed))
			add_segment(out, passed);
	}
}

/* A slash beside a star is passed over, since a "**" may stand for no segment at all. */
bool pattern_may_overlap(const char *a, const char *b)
{
	const char *a_end = strchr(a, '\0'), *b_end = strchr(b, '\0');
	size_t same = 0;

	while (a[same] && a[same] != '*' && a[same] == b[same])
		same++;
	if (!strchr("*/", a[same]) && !strchr("*/", b[same]))
		return false;
	while (a_end > a + 1 && b_end > b + 1 && a_end[-1] != '*' && a_end[-1] == b_end[-1]) {
		a_end--;
		b_end--;
	}
	return strchr("*/", a_end[-1]) || strchr("*/", b_end[-1]);
}

bool pattern_overlaps(const char *a, const char *b, struct buf *example)
{
	AUTO_TABLE struct table t = { 0 };

	if (!fill(&t, a, b, step_overlaps))
		return true;
	if (example && cell(&t, 0, 0))
		trace_overlap(&t, example);
	return cell(&t, 0, 0);
}

void pattern_example(const char *pattern, unsigned depth, struct buf *out)
{
	AUTO_STRV struct strv segments = { 0 };

	split(pattern, &segments);
	for (size_t i = 0; i < segments.n; i++) {
		bool deep = is_deep(segments.v[i]);

		for (unsigned n = deep ? depth : 1; n > 0; n--)
			add_segment(out, deep ? "*" : segments.v[i]);
	}
}
