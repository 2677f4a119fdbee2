/* base/jdoc against jansson, and the functions that make any bytes safe to show. */
#include "base/base64.h"
#include "base/jdoc.h"
#include "base/json.h"
#include "base/secret_patterns.h"
#include "base/text.h"
#include "tests/fuzz/fuzz.h"

static json_t *load(const char *text, size_t len, json_error_t *error)
{
	const size_t flags =
		JSON_DECODE_ANY | JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL;

	return json_loadb(text, len, flags, error);
}

static void require_equal(const struct jnode *node, const json_t *theirs)
{
	static const enum jtype types[] = {
		[JSON_OBJECT] = J_OBJECT, [JSON_ARRAY] = J_ARRAY, [JSON_STRING] = J_STRING,
		[JSON_REAL] = J_NUMBER,	  [JSON_TRUE] = J_TRUE,	  [JSON_FALSE] = J_FALSE,
		[JSON_NULL] = J_NULL,
	};
	AUTO_FREE char *text = jnode_string(node);
	uint64_t number;
	size_t n = 0;

	require(theirs && jnode_type(node) == types[json_typeof(theirs)]);
	if (text)
		require(jnode_is(node, text) && strcmp(text, json_string_value(theirs)) == 0);
	if (json_is_string(theirs))
		require(!text == (strlen(json_string_value(theirs)) < json_string_length(theirs)));
	if (jnode_u64(node, &number))
		require((double)number == json_real_value(theirs));
	JNODE_FOREACH(value, node) {
		AUTO_FREE char *key =
			json_is_object(theirs) ? jnode_string(jnode_key(value)) : NULL;

		require(!key || jnode_get(node, key) == value);
		require_equal(value,
			      key ? json_object_get(theirs, key) : json_array_get(theirs, n));
		n++;
	}
	require(n == json_object_size(theirs) + json_array_size(theirs));
}

static void require_written_as(struct jdoc *doc, const json_t *wanted)
{
	AUTO_BUF struct buf written = { 0 };
	AUTO_JSON json_t *reread = NULL;

	jdoc_write(doc, doc->root, &written);
	reread = load(written.data, written.len, NULL);
	require(json_equal(reread, wanted));
}

static void edit_both(struct jdoc *doc, json_t *theirs)
{
	struct jnode *first = jnode_next(doc->root, NULL), *second;

	if (json_is_array(theirs) && first) {
		second = jnode_next(doc->root, first);
		jnode_drop(first);
		json_array_remove(theirs, 0);
		if (second) {
			jdoc_replace(doc, second, "true");
			json_array_set_new(theirs, 0, json_true());
		}
	} else if (json_is_object(theirs)) {
		AUTO_FREE char *key = first ? jnode_string(jnode_key(first)) : NULL;

		jnode_drop(first);
		json_object_del(theirs, key);
		jdoc_set(doc, doc->root, "a", "true");
		json_object_set_new(theirs, "a", json_true());
	}
}

static void try_document(const char *data, size_t len)
{
	AUTO_JDOC struct jdoc doc = { 0 };
	json_error_t error;
	AUTO_JSON json_t *theirs = load(data, len, &error);
	int r = jdoc_parse(data, len, &doc, NULL);

	if (r < 0) {
		/* jansson overlooks a NUL after a number or a word. */
		require(!theirs || r == -E2BIG || memchr(data, '\0', len));
	} else if (!theirs) {
		/* Huge numbers and halves of surrogate pairs go on as they came. */
		require(json_error_code(&error) == json_error_numeric_overflow ||
			text_after(error.text, "invalid Unicode"));
	} else {
		require_equal(doc.root, theirs);
		require_written_as(&doc, theirs);
		edit_both(&doc, theirs);
		require_written_as(&doc, theirs);
	}
}

static void try_text(const char *data, size_t len)
{
	AUTO_JSON json_t *valid = json_from_bytes(data, len), *reread = NULL;
	AUTO_FREE char *shown = text_escape(data, len);
	AUTO_BUF struct buf quoted = { 0 }, encoded = { 0 }, decoded = { 0 };

	jdoc_quote(&quoted, json_string_value(valid), json_string_length(valid));
	reread = load(quoted.data, quoted.len, NULL);
	require(json_equal(reread, valid));
	require_plain_text(shown, strlen(shown));
	require(!strchr(shown, '\n'));
	if (base64_decode(&decoded, data, len)) {
		AUTO_BUF struct buf again = { 0 };

		base64url_add(&encoded, buf_str(&decoded), decoded.len);
		require(base64_decode(&again, buf_str(&encoded), encoded.len));
		require_same(&again, &decoded);
	}
	credential_in_text(data, len);
}

void fuzz(const char *data, size_t len)
{
	try_document(data, len);
	try_text(data, len);
}
