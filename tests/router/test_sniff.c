#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <stdlib.h>
#include <string.h>

#include "base/buf.h"
#include "base/cleanup.h"
#include "router/sniff/sniff.h"

/* A literal with its length, since some hold NULs. */
#define BYTES(text) text, sizeof(text) - 1

/* Feeds a first piece, then pieces of `step`. Each is copied, so that ASan sees an overrun. */
static struct sniff feed(const void *data, size_t len, size_t first, size_t step)
{
	struct sniff s = { 0 };

	for (size_t at = 0, n = first; at < len; at += n, n = step) {
		n = n < len - at ? n : len - at;

		void *piece = malloc(n);
		memcpy(piece, (const char *)data + at, n);
		sniff_feed(&s, piece, n);
		free(piece);
	}
	sniff_release(&s);
	return s;
}

static void expect_once(struct sniff s, enum sniff_status status, const char *name)
{
	assert_int_equal(s.status, status);
	assert_string_equal(s.name, name ? name : "");
	assert_int_equal(s.why != NULL, status == SNIFF_MALFORMED);
}

/* The verdict is the same wherever the bytes are cut, and a sound message needs all of them. */
static void expect(const void *data, size_t len, enum sniff_status status, const char *name)
{
	expect_once(feed(data, len, 1, 1), status, name);
	for (size_t cut = 1; cut <= len; cut++) {
		expect_once(feed(data, len, cut, len), status, name);
		if (cut < len && (status == SNIFF_NAME || status == SNIFF_NO_NAME))
			assert_int_equal(feed(data, cut, cut, cut).status, SNIFF_MORE);
	}
}

static void add_number(struct buf *b, size_t value, int width)
{
	while (width--)
		buf_add(b, &(uint8_t){ (uint8_t)(value >> (8 * width)) }, 1);
}

/* A ClientHello with these extensions (NULL: no such block), in records of `record` bytes. */
static struct buf hello(const void *extensions, size_t len, size_t record)
{
	static const char fixed[] = "\3\3"
				    "0123456789abcdef0123456789abcdef"
				    "\4sess"
				    "\0\2\x13\1"
				    "\1\0";
	struct buf message = { 0 }, wire = { 0 };

	add_number(&message, 1, 1);
	add_number(&message, sizeof(fixed) - 1 + (extensions ? 2 + len : 0), 3);
	buf_add(&message, BYTES(fixed));
	if (extensions) {
		add_number(&message, len, 2);
		buf_add(&message, extensions, len);
	}
	for (size_t at = 0; at < message.len; at += record) {
		size_t n = message.len - at < record ? message.len - at : record;

		buf_add(&wire, BYTES("\x16\3\1"));
		add_number(&wire, n, 2);
		buf_add(&wire, message.data + at, n);
	}
	buf_free(&message);
	return wire;
}

#define SNI "\0\0\0\x0b\0\x09\0\0\6Q.test"
#define ALPN "\0\x10\0\5\0\3\2h2"

struct example {
	const char *bytes;
	size_t len;
	enum sniff_status status;
	const char *name;
};

static void hellos(void **state)
{
	static const struct example examples[] = {
		{ BYTES(SNI), SNIFF_NAME, "Q.test" },
		{ BYTES(ALPN SNI ALPN), SNIFF_NAME, "Q.test" },
		{ BYTES(ALPN), SNIFF_NO_NAME, NULL },
		{ BYTES(""), SNIFF_NO_NAME, NULL },
		{ NULL, 0, SNIFF_NO_NAME, NULL },
		{ BYTES(SNI SNI), SNIFF_MALFORMED, NULL },
		{ BYTES(SNI "\0"), SNIFF_MALFORMED, NULL },
		{ BYTES(SNI "\0\x10\0\5h2"), SNIFF_MALFORMED, NULL },
		/* Two names; an empty one; a NUL; another type; a byte after the list. */
		{ BYTES("\0\0\0\x0a\0\x08\0\0\1x\0\0\1y"), SNIFF_MALFORMED, NULL },
		{ BYTES("\0\0\0\5\0\3\0\0\0"), SNIFF_MALFORMED, NULL },
		{ BYTES("\0\0\0\x08\0\6\0\0\3x\0y"), SNIFF_MALFORMED, NULL },
		{ BYTES("\0\0\0\6\0\4\1\0\1x"), SNIFF_MALFORMED, NULL },
		{ BYTES("\0\0\0\7\0\4\0\0\1xy"), SNIFF_MALFORMED, NULL },
	};
	static const size_t records[] = { 1, 3, 50, 16384 };

	for (const struct example *e = examples; e < examples + ARRAY_LEN(examples); e++) {
		for (size_t i = 0; i < ARRAY_LEN(records); i++) {
			struct buf wire = hello(e->bytes, e->len, records[i]);

			expect(wire.data, wire.len, e->status, e->name);
			buf_free(&wire);
		}
	}
}

static void hello_of_several_full_records(void **state)
{
	enum { PADDING = 60000 };
	struct buf extensions = { 0 };

	add_number(&extensions, 21, 2);
	add_number(&extensions, PADDING, 2);
	for (int i = 0; i < PADDING; i++)
		add_number(&extensions, 0, 1);
	buf_add(&extensions, BYTES(SNI));

	struct buf wire = hello(extensions.data, extensions.len, 16384);
	buf_add(&wire, BYTES("\x17\3\3\0\5early"));
	expect_once(feed(wire.data, wire.len, 1, 1), SNIFF_NAME, "Q.test");
	expect_once(feed(wire.data, wire.len, wire.len, 1), SNIFF_NAME, "Q.test");
	buf_free(&wire);
	buf_free(&extensions);
}

/* Whatever one byte is changed to, the cut makes no difference, and nothing is overrun. */
static void damaged_hellos(void **state)
{
	struct buf wire = hello(BYTES(ALPN SNI), 40);

	for (size_t at = 0; at < wire.len; at++) {
		for (int i = 0; i < 256; i++) {
			((uint8_t *)wire.data)[at]++;

			struct sniff whole = feed(wire.data, wire.len, wire.len, 1);
			expect_once(feed(wire.data, wire.len, 1, 1), whole.status, whole.name);
		}
	}
	buf_free(&wire);
}

#define GET "GET / HTTP/1.1\r\n"

static const struct example streams[] = {
	{ BYTES(GET "Host: q.test\r\n\r\n"), SNIFF_NAME, "q.test" },
	{ BYTES(GET "X-Host: z\r\nhOsT:\tQ.test.:8080 \r\nHosts: z\r\n\r\n"), SNIFF_NAME,
	  "Q.test." },
	{ BYTES("\r\n\nM-SEARCH * HTTP/1.0\nHost:q.test:\n\n"), SNIFF_NAME, "q.test" },
	{ BYTES(GET "Host: [2001:db8::1]:80\r\n\r\n"), SNIFF_NAME, "2001:db8::1" },
	{ BYTES("GET http://q.test:80/x HTTP/1.1\r\nHost: Q.test\r\n\r\n"), SNIFF_NAME, "Q.test" },
	{ BYTES("GET hTTp://q.test?x HTTP/1.0\r\n\r\n"), SNIFF_NAME, "q.test" },
	{ BYTES("GET //z.test/http://z.test HTTP/1.1\r\nHost: q\r\n\r\n"), SNIFF_NAME, "q" },
	{ BYTES("CONNECT q.test:443 HTTP/1.1\r\n\r\n"), SNIFF_NAME, "q.test" },
	{ BYTES("GET / HTTP/1.0\r\n\r\n"), SNIFF_NO_NAME, NULL },
	{ BYTES(GET "Host: \r\n\r\n"), SNIFF_NO_NAME, NULL },

	{ BYTES(GET "Host: q\r\nHost: q\r\n\r\n"), SNIFF_MALFORMED, NULL },
	{ BYTES(GET "Host:\r\nHost: z\r\n\r\n"), SNIFF_MALFORMED, NULL },
	{ BYTES(GET "Host : z\r\n\r\n"), SNIFF_MALFORMED, NULL },
	{ BYTES(GET "Host: q\r\n .z\r\n\r\n"), SNIFF_MALFORMED, NULL },
	{ BYTES(GET "X: y\rHost: z\r\n\r\n"), SNIFF_MALFORMED, NULL },
	{ BYTES(GET "Host: q\0.z\r\n\r\n"), SNIFF_MALFORMED, NULL },
	{ BYTES(GET "Host: q z\r\n\r\n"), SNIFF_MALFORMED, NULL },
	{ BYTES(GET "Host: q:80@z\r\n\r\n"), SNIFF_MALFORMED, NULL },
	{ BYTES(GET "Host: [q]\r\n\r\n"), SNIFF_MALFORMED, NULL },
	{ BYTES(GET "Host: [::1\r\n\r\n"), SNIFF_MALFORMED, NULL },
	{ BYTES("GET http://z/ HTTP/1.1\r\nHost: q\r\n\r\n"), SNIFF_MALFORMED, NULL },
	{ BYTES("GET http://q@z/ HTTP/1.0\r\n\r\n"), SNIFF_MALFORMED, NULL },
	{ BYTES("GET http:///z HTTP/1.0\r\n\r\n"), SNIFF_MALFORMED, NULL },
	{ BYTES("GET http:z HTTP/1.0\r\n\r\n"), SNIFF_MALFORMED, NULL },
	/* Some server takes each of these for a request. */
	{ BYTES("GET  /  HTTP/1.1\r\n"), SNIFF_MALFORMED, NULL },
	{ BYTES("GET\t/\tHTTP/1.1\r\n"), SNIFF_MALFORMED, NULL },
	{ BYTES(" GET / HTTP/1.1\r\n"), SNIFF_MALFORMED, NULL },
	{ BYTES("GET / http/1.1\r\n"), SNIFF_MALFORMED, NULL },
	{ BYTES("GET / HTTP/1.1 \r\n"), SNIFF_MALFORMED, NULL },
	{ BYTES("GET /\0 HTTP/1.1\r\n"), SNIFF_MALFORMED, NULL },
	{ BYTES("GET http://z/\r\n"), SNIFF_MALFORMED, NULL },
	/* An alert first; an odd version; an empty record; a long one; no hello; a long hello. */
	{ BYTES("\x15\3\3\0\2\1\x5a"), SNIFF_MALFORMED, NULL },
	{ BYTES("\x16\2\0\0\x40\1"), SNIFF_MALFORMED, NULL },
	{ BYTES("\x16\3\1\0\0"), SNIFF_MALFORMED, NULL },
	{ BYTES("\x16\3\1\x40\1"), SNIFF_MALFORMED, NULL },
	{ BYTES("\x16\3\1\0\4\2\0\0\0"), SNIFF_MALFORMED, NULL },
	{ BYTES("\x16\3\1\0\4\1\1\0\1"), SNIFF_MALFORMED, NULL },
	{ BYTES("\x16\3\1\0\1\1\x17\3\3\0\1"), SNIFF_MALFORMED, NULL },

	{ BYTES("SSH-2.0-OpenSSH_9.2\r\n"), SNIFF_OTHER, NULL },
	{ BYTES("EHLO q.test\r\n"), SNIFF_OTHER, NULL },
	{ BYTES("GET key\r\n"), SNIFF_OTHER, NULL },
	{ BYTES("*1\r\n$4\r\nPING\r\n"), SNIFF_OTHER, NULL },
	{ BYTES("\0\0\0\x08\x04\xd2\x16\x2f"), SNIFF_OTHER, NULL },
	{ BYTES("\x16\0\0\0\0\1"), SNIFF_OTHER, NULL },
	{ BYTES("{\"id\":1}"), SNIFF_OTHER, NULL },
	{ BYTES("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"), SNIFF_OTHER, NULL },
	{ BYTES("hello"), SNIFF_MORE, NULL },
};

static void first_bytes(void **state)
{
	for (const struct example *e = streams; e < streams + ARRAY_LEN(streams); e++) {
		if (feed(e->bytes, e->len, e->len, 1).status != e->status)
			print_error("example %td: %s\n", e - streams, e->bytes);
		expect(e->bytes, e->len, e->status, e->name);
	}
}

static enum sniff_status padded(const char *before, char pad, size_t len, const char *after)
{
	struct buf b = { 0 };

	buf_add(&b, before, strlen(before));
	while (len--)
		buf_add(&b, &pad, 1);
	buf_add(&b, after, strlen(after));

	enum sniff_status status = feed(b.data, b.len, 1, 1).status;
	buf_free(&b);
	return status;
}

static void limits(void **state)
{
	assert_int_equal(padded(GET "Host: ", 'q', SNIFF_NAME_MAX, "\r\n\r\n"), SNIFF_NAME);
	assert_int_equal(padded(GET "Host: ", 'q', SNIFF_NAME_MAX + 1, "\r\n"), SNIFF_MALFORMED);
	assert_int_equal(padded(GET "X: ", 'x', SNIFF_MAX - 100, "\r\nHost: q\r\n\r\n"),
			 SNIFF_NAME);
	assert_int_equal(padded(GET "X: ", 'x', SNIFF_MAX, ""), SNIFF_MALFORMED);
	assert_int_equal(padded("GET /", 'x', SNIFF_MAX, ""), SNIFF_MALFORMED);
	assert_int_equal(padded("GET", ' ', SNIFF_MAX, ""), SNIFF_MALFORMED);
	assert_int_equal(padded("", '\n', SNIFF_MAX, GET), SNIFF_MALFORMED);
	assert_int_equal(padded("", 'x', SNIFF_MAX, "x"), SNIFF_OTHER);
	assert_int_equal(padded("SET key ", 'x', SNIFF_MAX, ""), SNIFF_OTHER);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(hellos),	  cmocka_unit_test(hello_of_several_full_records),
		cmocka_unit_test(damaged_hellos), cmocka_unit_test(first_bytes),
		cmocka_unit_test(limits),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
