#include "policy/decide/git.h"

#include <string.h>

#include "base/alloc.h"
#include "base/text.h"

bool git_rules_match(const struct strv *patterns, const char *prefix, const char *name)
{
	AUTO_FREE char *text = xasprintf("%s%s", prefix, name);

	for (size_t i = 0; i < patterns->n; i++)
		if (text_glob(patterns->v[i], text))
			return true;
	return false;
}

bool git_rules_name_repository(const struct git_rules *rules, const char *path)
{
	const char *rest = text_after_nocase(path, rules->repository);

	return rest && strcmp(rules->repository, REPOSITORY_NONE) != 0 &&
	       (!*rest || strcmp(rest, ".git") == 0);
}
