#include "cli/pair/user.h"

#include <string.h>

#include "base/alloc.h"
#include "base/buf.h"
#include "base/path.h"
#include "base/text.h"

const char *user_variable(const char *name)
{
	const char *value = getenv(name);

	return value && *value ? value : NULL;
}

char *user_path(const char *path)
{
	const char *rest = text_after(path, "~/");

	return rest ? path_join(user_variable("HOME") ?: "/nonexistent", rest) : xstrdup(path);
}

char *user_path_in(const char *variable, const char *otherwise, const char *name)
{
	const char *chosen = user_variable(variable);
	AUTO_FREE char *folder = user_path(chosen && *chosen == '/' ? chosen : otherwise);

	return path_join(folder, name);
}

char *user_expand(const char *text, const char *opening)
{
	struct buf out = { 0 };

	for (const char *start, *end; (start = strstr(text, opening)) && (end = strchr(start, '}'));
	     text = end + 1) {
		const char *from = start + strlen(opening);
		AUTO_FREE char *name = xstrndup(from, strcspn(from, "?}"));

		buf_add(&out, text, (size_t)(start - text));
		buf_add_str(&out, getenv(name) ?: "");
	}
	buf_add_str(&out, text);
	return buf_take(&out);
}
