#include "router/upstream/private.h"

#include <string.h>

#include "policy/decide/name.h"

struct span {
	const char *at, *end;
};

static bool is_blank(char c)
{
	return c == ' ' || c == '\t' || c == '\r';
}

/* Takes the next word off @line. It is empty at the end, and at a comment. */
static struct span next_word(struct span *line)
{
	struct span word;

	while (line->at < line->end && is_blank(*line->at))
		line->at++;
	word.at = line->at;
	while (line->at < line->end && !is_blank(*line->at) && *line->at != '#')
		line->at++;
	word.end = line->at;
	return word;
}

static bool line_gives(struct span line, const char *name, struct addr *out)
{
	struct span address = next_word(&line), word;
	size_t len = (size_t)(address.end - address.at);
	char text[ADDR_TEXT_MAX], alias[NAME_TEXT_MAX];

	if (len >= sizeof(text))
		return false;
	memcpy(text, address.at, len);
	text[len] = '\0';

	while (word = next_word(&line), word.at < word.end)
		if (name_normalise(word.at, (size_t)(word.end - word.at), alias) &&
		    strcmp(alias, name) == 0)
			return addr_parse(text, out);
	return false;
}

size_t hosts_find(const char *text, size_t len, const char *name, struct addr *out, size_t max)
{
	size_t found = 0;

	for (size_t at = 0; at < len && found < max;) {
		const char *newline = memchr(text + at, '\n', len - at);
		struct span line = { text + at, newline ? newline : text + len };

		found += line_gives(line, name, &out[found]);
		at = (size_t)(line.end - text) + 1;
	}
	return found;
}
