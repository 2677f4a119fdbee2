/* The start of a push, if the input begins with a digit; else a GraphQL document. */
#include "base/text.h"
#include "gateway/git/graphql.h"
#include "gateway/git/receive_pack.h"
#include "tests/fuzz/fuzz.h"

/* Each packet of a report lies within it, and the last is a flush. */
static void require_packets(const struct buf *report)
{
	size_t at = 0, len = 1;

	for (; at < report->len; at += MAX(len, 4)) {
		AUTO_FREE char *digits = xstrndup(report->data + at, 4);

		require(len > 0);
		len = strtoul(digits, NULL, 16);
	}
	require(at == report->len && len == 0);
}

/* A verdict on the start of a body must hold for the whole of it. */
static void try_push(const char *data, size_t len)
{
	AUTO_PUSH struct push whole = { 0 }, start = { 0 };
	AUTO_STRV struct strv reasons = { 0 };
	AUTO_BUF struct buf report = { 0 };
	const char *why = push_parse(&whole, cursor_of(data, len), true);

	if (!push_parse(&start, cursor_of(data, len / 2), false))
		require(!why && start.n == whole.n && start.options.n == whole.options.n);
	if (why)
		return;
	for (size_t i = 0; i < whole.n; i++) {
		require(text_after(whole.v[i].ref, "refs/") && !strpbrk(whole.v[i].ref, ": \n"));
		strv_push(&reasons, "no");
	}
	push_report(&whole, &reasons, "message\n", &report);
	require_packets(&report);
}

/* Nothing that passes can hide a mutation that follows it. */
static void try_graphql(const char *data, size_t len)
{
	AUTO_FREE char *text = xstrndup(len ? data : "", len);
	AUTO_FREE char *longer = xasprintf("%s\nmutation { last }", text);
	AUTO_GRAPHQL struct graphql_document first = { 0 }, second = { 0 };

	if (graphql_parse(&first, text))
		return;
	require(!graphql_parse(&second, longer) && second.n == first.n + 1);
	require_same_text(second.v[first.n].field, "last");
}

void fuzz(const char *data, size_t len)
{
	if (len > 0 && ascii_is_digit(*data))
		try_push(data, len);
	else
		try_graphql(data, len);
}
