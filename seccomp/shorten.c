/*
 * The kernel's time to load a filter goes by its length, and a filter that is put together from
 * parts repeats itself. So each jump is aimed at the last copy in reach of the code that it leads
 * to, and what nothing then reaches is dropped.
 */
#include "seccomp/rules.h"

#include <linux/filter.h>

#include "base/alloc.h"

struct step {
	struct sock_filter op;
	size_t next[2]; /* if a test holds and if it fails; a return's are 0 */
	size_t last;	/* the last step from which the filter does the same */
	bool reached;
	size_t place; /* in the shorter filter */
};

static bool is_goto(const struct sock_filter *op)
{
	return op->code == (BPF_JMP | BPF_JA);
}

static bool is_test(const struct sock_filter *op)
{
	return BPF_CLASS(op->code) == BPF_JMP && !is_goto(op);
}

static struct step decode(struct sock_filter op, size_t at)
{
	const size_t next = at + 1 + (is_goto(&op) ? op.k : 0);

	if (BPF_CLASS(op.code) == BPF_RET)
		return (struct step){ .op = op, .last = at };
	return (struct step){ .op = op, .next = { next + op.jt, next + op.jf }, .last = at };
}

static bool does_the_same(const struct step *steps, const struct step *a, const struct step *b)
{
	return a->op.code == b->op.code && a->op.k == b->op.k &&
	       steps[a->next[0]].last == steps[b->next[0]].last &&
	       steps[a->next[1]].last == steps[b->next[1]].last;
}

static void find_copies(struct step *steps, size_t n)
{
	for (size_t at = n; at-- > 0;)
		for (size_t later = n - 1; later > at && steps[at].last == at; later--)
			if (does_the_same(steps, &steps[at], &steps[later]))
				steps[at].last = steps[later].last;
}

static size_t last_in_reach(const struct step *steps, size_t from, size_t target)
{
	size_t at = MIN(steps[target].last, from + 1 + UINT8_MAX);

	while (steps[at].last != steps[target].last)
		at--;
	return at;
}

/* Jumps only go forward, so one pass finds all that is reached. */
static void aim_jumps(struct step *steps, size_t n)
{
	size_t places = 0;

	steps[0].reached = true;
	for (struct step *step = steps; step < steps + n; step++) {
		if (!step->reached)
			continue;
		step->place = places++;
		for (size_t *next = step->next; next < step->next + 2; next++) {
			if (is_test(&step->op))
				*next = last_in_reach(steps, (size_t)(step - steps), *next);
			steps[*next].reached = true;
		}
	}
}

static struct sock_filter encode(const struct step *steps, const struct step *step)
{
	struct sock_filter op = step->op;

	if (is_goto(&op))
		op.k = (uint32_t)(steps[step->next[0]].place - step->place - 1);
	if (is_test(&op)) {
		op.jt = (uint8_t)(steps[step->next[0]].place - step->place - 1);
		op.jf = (uint8_t)(steps[step->next[1]].place - step->place - 1);
	}
	return op;
}

/* False if nothing was dropped. */
static bool shorten_once(struct buf *code)
{
	struct sock_filter *ops = (void *)code->data;
	const size_t n = code->len / sizeof(*ops);
	AUTO_FREE struct step *steps = xcalloc(n, sizeof(*steps));
	size_t kept = 0;

	for (size_t at = 0; at < n; at++)
		steps[at] = decode(ops[at], at);
	find_copies(steps, n);
	aim_jumps(steps, n);
	for (size_t at = 0; at < n; at++)
		if (steps[at].reached)
			ops[kept++] = encode(steps, &steps[at]);
	buf_truncate(code, kept * sizeof(*ops));
	return kept < n;
}

/* What is dropped brings later copies into reach. */
void shorten_filter(struct buf *code)
{
	while (shorten_once(code))
		continue;
}
