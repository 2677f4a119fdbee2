#include "policy/parse/flags.h"

#include <string.h>

#include "base/alloc.h"
#include "policy/keys/key.h"

bool policy_flag_is_file(const struct policy_flag *flag)
{
	return strcmp(flag->name, POLICY_FLAG_FILE) == 0;
}

void policy_flags_prepend(struct policy_flags *flags, const char *file)
{
	flags->v = array_grow(flags->v, flags->n, sizeof(*flags->v));
	memmove(flags->v + 1, flags->v, flags->n++ * sizeof(*flags->v));
	flags->v[0] = (struct policy_flag){ POLICY_FLAG_FILE, NULL, file };
}

static int set_key(struct policy *p, const struct policy_flag *flag, struct error *err)
{
	AUTO_FREE char *origin = xasprintf("--%s", flag->name);
	const struct source source = { p, p->cwd, origin, .literal = true };
	int r = key_set(flag->key, flag->arg, &source, err);

	if (r < 0)
		error_prefix(err, "%s", origin);
	return r;
}

int policy_flags_apply(const struct policy_flags *flags, struct policy *p, struct error *err)
{
	int r = 0;

	for (size_t i = 0; i < flags->n && r == 0; i++)
		if (policy_flag_is_file(&flags->v[i]))
			r = policy_load(p, flags->v[i].arg, err);
	for (size_t i = 0; i < flags->n && r == 0; i++) {
		if (flags->v[i].key)
			r = set_key(p, &flags->v[i], err);
		else if (!policy_flag_is_file(&flags->v[i]))
			r = policy_set(p, flags->v[i].arg, err);
	}
	return r ?: policy_finish(p, err);
}

int policy_flags_resolve(const struct policy_flags *flags, const struct policy_places *places,
			 struct policy **out, struct error *err)
{
	AUTO_POLICY struct policy *p = policy_new(places);
	int r = policy_flags_apply(flags, p, err);

	if (r == 0)
		*out = take_ptr(p);
	return r;
}
