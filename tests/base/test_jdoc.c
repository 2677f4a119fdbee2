#include <string.h>

#include "base/alloc.h"
#include "base/jdoc.h"
#include "tests/support/unit.h"

static struct jdoc must_parse(const char *text)
{
	struct jdoc doc;
	struct error err;

	if (jdoc_parse(text, strlen(text), &doc, &err) < 0)
		fail_msg("%s in %s", err.text, text);
	return doc;
}

static void expect_written(struct jdoc *doc, const char *expected)
{
	AUTO_BUF struct buf out = { 0 };

	jdoc_write(doc, doc->root, &out);
	assert_string_equal(buf_str(&out), expected);
}

static void expect_refused(const char *text, size_t len, int code, const char *why)
{
	AUTO_FREE char *exact = memcpy(xmalloc(len + !len), text, len); /* for ASan */
	struct jdoc doc;
	struct error err = { "" };

	if (jdoc_parse(exact, len, &doc, &err) != -code || !strstr(err.text, why))
		fail_msg("\"%s\" for %.*s", err.text, (int)MIN(len, 80), text);
}

static void values_go_out_as_they_came(void **state)
{
	AUTO_JDOC struct jdoc doc = must_parse(
		" { \"\\u0061\\n\" : [ 123456789012345678901234567890 , -0.10E+400 , true , null ] ,"
		"\r\n\t\"\" : \"\\ud83d \\u0000 \\/ \xc3\xa9\" , \"o\" : { } } ");

	expect_written(&doc, "{\"a\\u000a\":[123456789012345678901234567890,-0.10E+400,true,null],"
			     "\"\":\"\\ud83d \\u0000 \\/ \xc3\xa9\",\"o\":{}}");
}

static void reads_values(void **state)
{
	AUTO_JDOC struct jdoc doc = must_parse(
		"{\"\\u0074\":\"\\u0061\\u00e9\\u20ac\\ud83d\\ude00\\t\",\"nul\":\"a\\u0000\","
		"\"half\":\"\\ud83dx\",\"n\":42,\"f\":1.5,\"big\":9007199254740993}");
	AUTO_FREE char *text = jnode_string(jnode_get(doc.root, "t"));
	uint64_t n = 0;

	assert_string_equal(text, "a\xc3\xa9\xe2\x82\xac\xf0\x9f\x98\x80\t");
	assert_true(jnode_is(jnode_get(doc.root, "t"), text));
	assert_false(jnode_is(jnode_get(doc.root, "nul"), "a"));
	assert_null(jnode_string(jnode_get(doc.root, "half")));
	assert_null(jnode_get(jnode_get(doc.root, "absent"), "t"));
	assert_true(jnode_u64(jnode_get(doc.root, "n"), &n));
	assert_false(jnode_u64(jnode_get(doc.root, "f"), &n));
	assert_false(jnode_u64(jnode_get(doc.root, "big"), &n));
	assert_int_equal(n, 42);
}

static void edits(void **state)
{
	AUTO_JDOC struct jdoc doc = must_parse("{\"a\":[1,[2],3],\"b\":{},\"c\":0}");
	struct jnode *a = jnode_get(doc.root, "a");

	JNODE_FOREACH(value, a)
		if (jnode_type(value) == J_NUMBER)
			jnode_drop(value);
	jdoc_replace(&doc, jnode_next(jnode_next(a, NULL), NULL), "4");
	jdoc_set(&doc, jnode_get(doc.root, "b"), "x", "true");
	jdoc_set(&doc, doc.root, "c", "[]");
	expect_written(&doc, "{\"a\":[[4]],\"b\":{\"x\":true},\"c\":[]}");
}

static void refuses_what_is_malformed_or_ambiguous(void **state)
{
	static const char *const rows[][2] = {
		{ "{\"a\":1,\"b\":2,\"a\":1}", "duplicate key \"a\"" },
		{ "[{\"x\":{\"a\":1,\"\\u0061\":2}}]", "duplicate key \"a\"" },
		{ "{\"a\\u0000\":1}", "NUL" },
		{ "{\"\\udc00\":1}", "surrogate" },
		{ "\"\xc0\xaf\"", "UTF-8" },
		{ "\"\xed\xa0\x80\"", "UTF-8" },
		{ "\"\\x41\"", "escape" },
		{ "\"\\u12g4\"", "escape" },
		{ "\"a\nb\"", "control" },
		{ "\xef\xbb\xbf{}", "value" },
		{ "{}{}", "follows" },
		{ "01", "follows" },
		{ "[1,]", "value" },
		{ "[,1]", "value" },
		{ "{\"a\":1,}", "key" },
		{ "{\"a\" 1}", "colon" },
		{ "[1 2]", "comma" },
		{ "[1}", "comma" },
		{ "[NaN]", "value" },
		{ "[1.]", "value" },
		{ "[-]", "value" },
		{ "[1e]", "value" },
	};

	for (size_t i = 0; i < ARRAY_LEN(rows); i++)
		expect_refused(rows[i][0], strlen(rows[i][0]), EBADMSG, rows[i][1]);
}

static void refuses_every_cut(void **state)
{
	const char *text =
		"{\"\\u0061\":[-1.5e3,\"\\ud83d\\ude00\xe2\x82\xac\",true,false,null],\"b\":{}}";
	AUTO_JDOC struct jdoc doc = must_parse(text);

	assert_int_equal(jnode_type(doc.root), J_OBJECT);
	for (size_t len = 0; len < strlen(text); len++)
		expect_refused(text, len, EBADMSG, "at byte");
}

static void has_limits(void **state)
{
	char deep[2 * (JDOC_DEPTH_MAX + 1) + 1] = "";
	AUTO_BUF struct buf wide = { 0 };

	memset(deep, '[', JDOC_DEPTH_MAX + 1);
	memset(deep + JDOC_DEPTH_MAX + 1, ']', JDOC_DEPTH_MAX + 1);
	expect_refused(deep, strlen(deep), E2BIG, "256 deep");
	deep[strlen(deep) - 1] = '\0';
	AUTO_JDOC struct jdoc doc = must_parse(deep + 1);

	assert_int_equal(jnode_type(doc.root), J_ARRAY);
	for (size_t i = 0; i < JDOC_NODES_MAX; i++)
		buf_add(&wide, i ? ",0" : "[0", 2);
	expect_refused(wide.data, wide.len, E2BIG, "keys and values");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(values_go_out_as_they_came),
		cmocka_unit_test(reads_values),
		cmocka_unit_test(edits),
		cmocka_unit_test(refuses_what_is_malformed_or_ambiguous),
		cmocka_unit_test(refuses_every_cut),
		cmocka_unit_test(has_limits),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
