#include "overlay/git/ref_names.h"

#include "base/alloc.h"
#include "base/text.h"

/* In the order in which git tries them. */
static const char *const prefixes[] = { "", "refs/", "refs/tags/", "refs/heads/", "refs/remotes/" };

bool git_ref_hides_another(const json_t *refs, const char *name)
{
	for (size_t i = 0; i < ARRAY_LEN(prefixes); i++) {
		const char *rest = text_after(name, prefixes[i]);

		for (size_t k = i + 1; rest && k < ARRAY_LEN(prefixes); k++) {
			AUTO_FREE char *other = xasprintf("%s%s", prefixes[k], rest);

			if (json_object_get(refs, other))
				return true;
		}
	}
	return false;
}
