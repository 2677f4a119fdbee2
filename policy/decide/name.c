#include "policy/decide/name.h"

#include <string.h>

#include "base/text.h"

#define LABEL_MAX 63

/* Whether inet_aton() or a URL parser would take the label for a number. */
static bool is_number(const char *label)
{
	if (strncmp(label, "0x", 2) == 0)
		return label[2 + strspn(label + 2, "0123456789abcdef")] == '\0';
	return label[strspn(label, "0123456789")] == '\0';
}

bool name_normalise(const char *text, size_t len, char out[static NAME_TEXT_MAX])
{
	char name[NAME_TEXT_MAX];
	size_t label = 0; /* where the current one starts */

	if (len > 0 && text[len - 1] == '.')
		len--;
	if (len >= NAME_TEXT_MAX)
		return false;
	for (size_t i = 0; i < len; i++) {
		char c = (char)ascii_lower(text[i]);

		if (c == '.' && i > label)
			label = i + 1;
		else if (!(ascii_is_alnum(c) || c == '-' || c == '_') || i - label >= LABEL_MAX)
			return false;
		name[i] = c;
	}
	name[len] = '\0';
	if (label == len || is_number(name + label))
		return false;
	memcpy(out, name, len + 1);
	return true;
}

bool name_is_localhost(const char *name)
{
	const char *dot = strrchr(name, '.');

	return strcmp(dot ? dot + 1 : name, "localhost") == 0;
}
