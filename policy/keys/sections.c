#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/alloc.h"
#include "base/text.h"
#include "policy/keys/key.h"
#include "policy/parse/suggest.h"

#define ENTRIES_MAX 1024
#define ENTRY_NAME_MAX 64
#define ENTRY_NAME_CHARS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_"
#define SEPARATORS " \t."

const struct section *const policy_sections[] = {
	&section_policy,  &section_sandbox, &section_files,   &section_env, &section_limits,
	&section_network, &section_service, &section_monitor, NULL,
};

static void *struct_of(const struct policy *p, const struct section *s)
{
	return (char *)p + s->offset;
}

static struct part entry_part(const struct section *s, void *entry)
{
	return (struct part){ .section = s, .name = *(char **)entry, .base = entry };
}

bool part_next(const struct policy *p, struct part *part)
{
	size_t entry = part->next_entry;

	for (size_t i = part->next_section; policy_sections[i]; i++, entry = 0) {
		const struct section *s = policy_sections[i];
		const struct entries *entries = s->entry_size ? struct_of(p, s) : NULL;

		if (entry >= (entries ? entries->n : 1))
			continue;
		if (entries)
			*part = entry_part(s, entries->v[entry]);
		else
			*part = (struct part){ .section = s, .base = struct_of(p, s) };
		part->next_section = i;
		part->next_entry = entry + 1;
		return true;
	}
	return false;
}

static int open_entry(struct entries *entries, const struct section *s, const char *name,
		      struct part *out, struct error *err)
{
	size_t len = strspn(name, ENTRY_NAME_CHARS);
	void *entry;

	if (len == 0 || len > ENTRY_NAME_MAX || name[len])
		return fail(err, EINVAL,
			    "expected [%s NAME], with up to %d letters, digits, - and _", s->name,
			    ENTRY_NAME_MAX);
	for (size_t i = 0; i < entries->n; i++) {
		if (strcasecmp(*(char **)entries->v[i], name) == 0) {
			*out = entry_part(s, entries->v[i]);
			return 0;
		}
	}
	if (entries->n == ENTRIES_MAX)
		return fail(err, E2BIG, "more than %d [%s] sections", ENTRIES_MAX, s->name);
	entry = xcalloc(1, s->entry_size);
	*(char **)entry = xstrdup(name);
	for (char *c = *(char **)entry; *c; c++)
		*c = (char)ascii_lower(*c);
	ARRAY_PUSH(entries->v, entries->n, entry);
	*out = entry_part(s, entry);
	return 0;
}

int part_open(struct policy *p, const char *header, struct part *out, struct error *err)
{
	struct suggestion nearest = { .word = header };
	size_t len = strcspn(header, SEPARATORS);
	const char *name = header + len + strspn(header + len, SEPARATORS);

	for (size_t i = 0; policy_sections[i]; i++) {
		const struct section *s = policy_sections[i];

		suggest_offer(&nearest, s->name);
		if (strlen(s->name) != len || strncasecmp(s->name, header, len) != 0)
			continue;
		if (s->entry_size)
			return open_entry(struct_of(p, s), s, name, out, err);
		if (!header[len]) {
			*out = (struct part){ .section = s, .base = struct_of(p, s) };
			return 0;
		}
	}
	return fail(err, EINVAL, "unknown section [%.80s]; did you mean [%s]?", header,
		    nearest.best);
}

static void clear_keys(const struct section *s, void *base)
{
	for (const struct key *key = s->keys; key->name; key++)
		if (key->type->clear)
			key->type->clear((char *)base + key->offset);
}

void entries_clear(struct entries *entries, const struct section *s)
{
	for (size_t i = 0; i < entries->n; i++) {
		clear_keys(s, entries->v[i]);
		free(*(char **)entries->v[i]);
		free(entries->v[i]);
	}
	free(entries->v);
	*entries = (struct entries){ 0 };
}

void parts_free(struct policy *p)
{
	for (const struct section *const *s = policy_sections; *s; s++) {
		if ((*s)->entry_size)
			entries_clear(struct_of(p, *s), *s);
		else
			clear_keys(*s, struct_of(p, *s));
	}
}
