/*
 * Variables and headers are where credentials belong, so there a value stays only if its form shows
 * that it is none. Anywhere else, a value goes if its name, the flag before it or its form says so.
 */
#include "cli/pair/scrub.h"

#include <string.h>

#include "base/alloc.h"
#include "base/buf.h"
#include "base/json.h"
#include "base/secret_patterns.h"
#include "base/text.h"

#define STAND_IN "agentrun-placeholder"
#define RANDOM_PIECE_MIN 16 /* letters and digits in a row; a model's name has fewer */
#define RANDOM_WORD_MIN 32  /* with dashes between, as in a UUID */
#define PLAIN_NUMBER_MAX 7
#define WORD_ENDS " \t\n\"'&)"

/* Also for "--api-key" and "accessToken". */
static bool names_a_secret(const char *name, size_t len)
{
	AUTO_FREE char *header = xasprintf("_%.*s: value", (int)len, name);

	return credential_in_header(header) || credential_in_header(header + 1);
}

/* The length of the word at `text`, and whether a machine seems to have made it up. */
static size_t measure_word(const char *text, bool *is_random)
{
	size_t len = 0, piece = 0, digits = 0, piece_digits = 0;

	*is_random = false;
	for (; ascii_is_alnum(text[len]) || text[len] == '-' || text[len] == '_'; len++) {
		piece = ascii_is_alnum(text[len]) ? piece + 1 : 0;
		piece_digits = piece ? piece_digits + ascii_is_digit(text[len]) : 0;
		digits += ascii_is_digit(text[len]);
		*is_random |= piece >= RANDOM_PIECE_MIN && piece_digits > 1;
	}
	*is_random |= len >= RANDOM_WORD_MIN && digits * 3 > len;
	return len;
}

/* How much of `rest` leads to a secret, after the word "Bearer", "--token" or "API_KEY". */
static size_t lead_in(const char *word, size_t len, const char *rest)
{
	size_t gap = strspn(rest, "=: \"'");

	if (text_after(rest + gap, "Bearer ") || text_after(rest + gap, "Basic "))
		return 0;
	if (text_after(word, "Bearer ") || text_after(word, "Basic "))
		return gap;
	if (*rest != '=' && *rest != ':' && *word != '-')
		return 0;
	return names_a_secret(word, len) ? gap : 0;
}

/* A copy of a command line, a URL or the like, with a stand-in for each secret in it. */
static char *mask_words(const char *text)
{
	struct buf out = { 0 };

	while (*text) {
		bool is_random;
		size_t len = measure_word(text, &is_random), gap;
		const char *login;

		if (text_after(text, "://")) {
			login = memrchr(text, '@', 3 + strcspn(text + 3, "/ \t\n"));
			buf_add_str(&out, "://");
			text = login ? login + 1 : text + 3;
		} else if (len == 0) {
			buf_add_char(&out, *text++);
		} else if (is_random) {
			buf_add_str(&out, STAND_IN);
			text += len;
		} else {
			gap = lead_in(text, len, text + len);
			buf_add(&out, text, len + gap);
			text += len + gap;
			if (gap && !strchr("$*{)", *text)) {
				buf_add_str(&out, STAND_IN);
				text += strcspn(text, WORD_ENDS);
			}
		}
	}
	return buf_take(&out);
}

static bool is_plainly_no_secret(const char *text)
{
	size_t digits = strspn(text, "0123456789");

	return (!text[digits] && digits <= PLAIN_NUMBER_MAX) || strcmp(text, "true") == 0 ||
	       strcmp(text, "false") == 0 || strchr("/~", *text) || text_after(text, "./") ||
	       text_glob("${*}", text) || (text_after(text, "http") && strstr(text, "://"));
}

/* `name` is its key, or the flag before it. */
static void scrub_text(json_t *value, const char *name, const char *key, struct strv *keys)
{
	const char *text = json_string_value(value);
	AUTO_FREE char *masked = mask_words(text);

	if (*text &&
	    (names_a_secret(name, strlen(name)) || credential_in_text(masked, strlen(masked))))
		json_string_set(value, STAND_IN);
	else if (strcmp(masked, text) != 0)
		json_string_set(value, masked);
	else
		return;
	strv_push(keys, key);
}

static bool holds_variables(const char *key)
{
	return strcmp(key, "env") == 0 || strcmp(key, "environment") == 0 ||
	       strcmp(key, "set") == 0 || text_ends_with(key, "eaders");
}

static void scrub_value(json_t *value, const char *name, const char *key, struct strv *keys)
{
	const char *inner, *before = name;
	json_t *item;
	void *next;
	size_t i;

	if (json_is_string(value))
		scrub_text(value, name, key, keys);
	json_array_foreach(value, i, item) {
		scrub_value(item, before, key, keys);
		before = json_is_string(item) && *json_string_value(item) == '-' &&
					 !strchr(json_string_value(item), '=') ?
				 json_string_value(item) :
				 name;
	}
	json_object_foreach_safe(value, next, inner, item) {
		if (holds_variables(key) && json_is_string(item) &&
		    !is_plainly_no_secret(json_string_value(item))) {
			strv_push(keys, inner);
			json_object_del(value, inner);
		} else {
			scrub_value(item, inner, inner, keys);
		}
	}
}

void scrub(json_t *document, struct strv *keys)
{
	scrub_value(document, "", "", keys);
}
