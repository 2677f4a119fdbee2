/* One pass over the text, by recursive descent. Nodes move as they grow, so they go by index. */
#include <string.h>

#include "base/alloc.h"
#include "base/jdoc.h"
#include "base/jdoc_escape.h"
#include "base/text.h"

struct parser {
	const char *start, *at, *end;
	struct jnode *nodes;
	size_t n, room;
	char *keys;
	size_t keys_len;
	const struct jnode **sorted; /* scratch, for the keys of one object */
	size_t sorted_room;
	struct error *err;
};

static int parse_value(struct parser *p, unsigned depth);

static int malformed(const struct parser *p, const char *what)
{
	return fail(p->err, EBADMSG, "%s at byte %zu",
		    p->at < p->end ? what : "the JSON ends early", (size_t)(p->at - p->start));
}

static inline int peek(const struct parser *p)
{
	return p->at < p->end ? (uint8_t)*p->at : -1;
}

static inline bool take(struct parser *p, char c)
{
	if (peek(p) != c)
		return false;
	p->at++;
	return true;
}

static void skip_space(struct parser *p)
{
	while (take(p, ' ') || take(p, '\n') || take(p, '\t') || take(p, '\r'))
		continue;
}

static bool take_digits(struct parser *p)
{
	const char *from = p->at;

	while (ascii_is_digit(peek(p)))
		p->at++;
	return p->at > from;
}

static bool take_number(struct parser *p)
{
	take(p, '-');
	if (!take(p, '0') && !take_digits(p))
		return false;
	if (take(p, '.') && !take_digits(p))
		return false;
	if (!take(p, 'e') && !take(p, 'E'))
		return true;
	if (!take(p, '+'))
		take(p, '-');
	return take_digits(p);
}

static bool take_word(struct parser *p, const char *word)
{
	size_t len = strlen(word);

	if ((size_t)(p->end - p->at) < len || memcmp(p->at, word, len) != 0)
		return false;
	p->at += len;
	return true;
}

/* Adds a node for the text from `from` to here. */
static int push(struct parser *p, enum jtype type, const char *from)
{
	if (p->n == JDOC_NODES_MAX)
		return fail(p->err, E2BIG, "the JSON has more than %u keys and values",
			    JDOC_NODES_MAX);
	if (p->n == p->room) {
		p->room = MAX(64, 2 * p->room);
		p->nodes = xrealloc(p->nodes, p->room * sizeof(*p->nodes));
	}
	p->nodes[p->n++] =
		(struct jnode){ from, (uint32_t)(p->at - from), .size = 1, .type = type };
	return 0;
}

static const char *skip_plain(const char *at, const char *end)
{
	static const bool plain[256] = { [' ' ... '!'] = 1, ['#' ... '['] = 1, [']' ... 0x7f] = 1 };

	while (at < end && plain[(uint8_t)*at])
		at++;
	return at;
}

/* From just after the opening quote. */
static int parse_string(struct parser *p)
{
	const char *from = p->at;
	bool escaped = false;
	int r;

	while (p->at = skip_plain(p->at, p->end), peek(p) != '"') {
		size_t left = (size_t)(p->end - p->at), len;

		if (peek(p) < ' ')
			return malformed(p, "a string has a control character");
		escaped |= *p->at == '\\';
		len = *p->at == '\\' ? jdoc_escape_length(p->at, left) :
				       utf8_decode(p->at, left, NULL);
		if (len == 0)
			return malformed(p, "a string has a bad escape or invalid UTF-8");
		p->at += len;
	}
	r = push(p, J_STRING, from);
	if (r == 0)
		p->nodes[p->n - 1].escaped = escaped;
	p->at++;
	return r;
}

static int unescape_key(struct parser *p, struct jnode *key)
{
	size_t len;

	if (!p->keys)
		p->keys = xmalloc((size_t)(p->end - p->start));
	if (!jdoc_unescape(key->text, key->len, p->keys + p->keys_len, &len))
		return malformed(p, "a key has a NUL or half a surrogate pair");
	key->text = p->keys + p->keys_len;
	key->len = (uint32_t)len;
	key->escaped = false;
	p->keys_len += len;
	return 0;
}

static int parse_key(struct parser *p)
{
	int r;

	skip_space(p);
	r = take(p, '"') ? parse_string(p) : malformed(p, "a key is expected");
	if (r == 0 && p->nodes[p->n - 1].escaped)
		r = unescape_key(p, &p->nodes[p->n - 1]);
	if (r < 0)
		return r;
	skip_space(p);
	return take(p, ':') ? 0 : malformed(p, "a colon is expected");
}

static int compare_keys(const void *left, const void *right)
{
	const struct jnode *a = *(const struct jnode *const *)left;
	const struct jnode *b = *(const struct jnode *const *)right;

	if (a->len != b->len)
		return a->len < b->len ? -1 : 1;
	return memcmp(a->text, b->text, a->len);
}

/* By sorting, since whoever writes the keys could make them collide in a hash table. */
static int check_unique(struct parser *p, const struct jnode *object, size_t members)
{
	size_t n = 0;

	if (members > p->sorted_room) {
		p->sorted_room = 2 * members;
		p->sorted = xrealloc(p->sorted, p->sorted_room * sizeof(const struct jnode *));
	}
	JNODE_FOREACH(value, object)
		p->sorted[n++] = jnode_key(value);
	qsort(p->sorted, n, sizeof(const struct jnode *), compare_keys);
	for (size_t i = 1; i < n; i++)
		if (compare_keys(&p->sorted[i - 1], &p->sorted[i]) == 0)
			return fail(p->err, EBADMSG, "duplicate key \"%.*s\"",
				    (int)MIN(p->sorted[i]->len, 80), p->sorted[i]->text);
	return 0;
}

/* From just after the opening bracket. */
static int parse_container(struct parser *p, enum jtype type, unsigned depth)
{
	const char close = type == J_OBJECT ? '}' : ']';
	size_t index = p->n, members = 0;
	int r = push(p, type, p->at - 1);

	if (depth > JDOC_DEPTH_MAX)
		return fail(p->err, E2BIG, "the JSON is nested more than %d deep", JDOC_DEPTH_MAX);
	for (skip_space(p); r == 0 && !take(p, close); skip_space(p)) {
		if (members++ > 0 && !take(p, ','))
			return malformed(p, "a comma or a closing bracket is expected");
		if (type == J_OBJECT)
			r = parse_key(p);
		r = r ?: parse_value(p, depth);
	}
	if (r < 0)
		return r;

	struct jnode *node = &p->nodes[index];
	node->len = (uint32_t)(p->at - node->text);
	node->size = p->n - index;
	return type == J_OBJECT && members > 1 ? check_unique(p, node, members) : 0;
}

static int parse_value(struct parser *p, unsigned depth)
{
	skip_space(p);

	const char *from = p->at;
	if (take(p, '"'))
		return parse_string(p);
	if (take(p, '{'))
		return parse_container(p, J_OBJECT, depth + 1);
	if (take(p, '['))
		return parse_container(p, J_ARRAY, depth + 1);
	if (take_word(p, "null"))
		return push(p, J_NULL, from);
	if (take_word(p, "true"))
		return push(p, J_TRUE, from);
	if (take_word(p, "false"))
		return push(p, J_FALSE, from);
	return take_number(p) ? push(p, J_NUMBER, from) : malformed(p, "a value is expected");
}

int jdoc_parse(const char *text, size_t len, struct jdoc *doc, struct error *err)
{
	struct parser p = { .start = text, .at = text, .end = text + len, .err = err };
	int r;

	if (len > JDOC_BYTES_MAX)
		return fail(err, E2BIG, "the JSON is larger than %u MiB", JDOC_BYTES_MAX >> 20);
	r = parse_value(&p, 0);
	skip_space(&p);
	if (r == 0 && p.at < p.end)
		r = malformed(&p, "something follows the JSON");
	free(p.sorted);
	if (r < 0) {
		free(p.nodes);
		free(p.keys);
		return r;
	}
	*doc = (struct jdoc){ .root = p.nodes, .keys = p.keys };
	return 0;
}
