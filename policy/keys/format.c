#include <string.h>

#include "base/buf.h"
#include "policy/keys/key.h"

static void format_key(struct buf *out, const struct key *key, const struct strv *items)
{
	for (size_t i = 0; i < items->n; i++) {
		/* A repeated key would replace its value, unless it is a list. */
		if (i == 0 || key->type->adds)
			buf_printf(out, "%s%s = %s", i ? "\n" : "", key->name, items->v[i]);
		else
			buf_printf(out, ", %s", items->v[i]);
	}
	buf_add_str(out, "\n");
}

/* For a key of one value, in a section that lies within the policy itself. */
static bool is_default(const struct policy *p, const struct part *part, const struct key *key,
		       const char *value)
{
	AUTO_POLICY struct policy *defaults = policy_new(&(struct policy_places){ 0 });
	AUTO_STRV struct strv items = { 0 };

	key_format(key, (char *)defaults + ((const char *)part->base - (const char *)p), &items);
	return items.n == 1 && strcmp(items.v[0], value) == 0;
}

/* A named section starts zeroed, so only a choice has a default there: its first. */
static bool is_omitted(const struct policy *p, const struct part *part, const struct key *key,
		       const char *value)
{
	if (!(key->flags & KEY_OMIT_DEFAULT))
		return false;
	if (!part->name)
		return is_default(p, part, key, value);
	return key->type == &type_choice && strcmp(*(const char *const *)key->arg, value) == 0;
}

char *policy_format(const struct policy *p)
{
	struct buf out = { 0 };

	for (struct part part = { 0 }; part_next(p, &part);) {
		size_t start = out.len;

		for (const struct key *key = part.section->keys; key->name; key++) {
			AUTO_STRV struct strv items = { 0 };

			key_format(key, part.base, &items);
			if (items.n == 0 || is_omitted(p, &part, key, items.v[0]))
				continue;
			if (out.len == start)
				buf_printf(&out, "%s[%s%s%s]\n", start ? "\n" : "",
					   part.section->name, part.name ? " " : "",
					   part.name ?: "");
			format_key(&out, key, &items);
		}
	}
	return buf_take(&out);
}
