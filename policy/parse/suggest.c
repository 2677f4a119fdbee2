#include "policy/parse/suggest.h"

#include <string.h>
#include <strings.h>
#include <sys/param.h>

#define WORD_MAX 64 /* the rest of a word is not compared */

static size_t distance(const char *a, const char *b)
{
	size_t a_len = strnlen(a, WORD_MAX), b_len = strnlen(b, WORD_MAX);
	size_t row[WORD_MAX + 1];

	for (size_t j = 0; j <= WORD_MAX; j++)
		row[j] = j;
	for (size_t i = 0; i < a_len; i++) {
		size_t diagonal = row[0]++;

		for (size_t j = 0; j < b_len; j++) {
			size_t replace = diagonal + (strncasecmp(a + i, b + j, 1) != 0);
			size_t insert = MIN(row[j], row[j + 1]) + 1;

			diagonal = row[j + 1];
			row[j + 1] = MIN(replace, insert);
		}
	}
	return row[b_len];
}

void suggest_offer(struct suggestion *s, const char *name)
{
	/* "allowed_hosts" is nearer to "allow" than its length makes it seem. */
	size_t d = distance(s->word, name);

	if (d > 2 && strlen(name) > 2 && strcasestr(s->word, name))
		d = 2;
	if (!s->best || d < s->distance) {
		s->best = name;
		s->distance = d;
	}
}
