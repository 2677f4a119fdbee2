/*
 * The canonical form is a sorted set of lines "SECTION.KEY ITEM". What a policy does not use adds
 * no line, so keys and sections can join without changing any hash that has been published.
 */
#include <string.h>

#include "base/alloc.h"
#include "base/buf.h"
#include "base/sha256.h"
#include "policy/keys/key.h"

#define VERSION "v1"

static void add_part(struct strv *lines, const struct part *part)
{
	for (const struct key *key = part->section->keys; key->name; key++) {
		const void *field = (const char *)part->base + key->offset;
		AUTO_STRV struct strv items = { 0 };

		if (!(key->flags & KEY_EGRESS))
			continue;
		(key->type->canonical ?: key->type->format)(key, field, &items);
		for (size_t i = 0; i < items.n; i++)
			strv_take(lines, xasprintf("%s%s%s.%s %s", part->section->name,
						   part->name ? "." : "", part->name ?: "",
						   key->name, items.v[i]));
	}
}

char *policy_canonical(const struct policy *p)
{
	AUTO_STRV struct strv lines = { 0 };
	struct buf out = { 0 };

	for (struct part part = { 0 }; part_next(p, &part);)
		add_part(&lines, &part);
	strv_sort_unique(&lines);
	buf_add_str(&out, "agentrun egress " VERSION "\n");
	for (size_t i = 0; i < lines.n; i++)
		buf_printf(&out, "%s\n", lines.v[i]);
	return buf_take(&out);
}

void policy_egress_hash(const struct policy *p, char out[static POLICY_HASH_MAX])
{
	AUTO_FREE char *text = policy_canonical(p);

	sha256_hex(text, strlen(text), stpcpy(out, VERSION ":"));
}
