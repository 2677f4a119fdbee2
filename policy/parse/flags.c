#include "policy/parse/flags.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "policy/keys/key.h"

static const struct mirror {
	int opt;
	const char *flag, *key;
} mirrors[] = {
	{ POLICY_OPT_ALLOW, "--allow", "network.allow" },
	{ POLICY_OPT_TIMEOUT, "--timeout", "limits.wall" },
	{ POLICY_OPT_CACHE, "--cache", "files.cache" },
	{ POLICY_OPT_READ, "--read", "files.read" },
	{ POLICY_OPT_WRITE, "--write", "files.write" },
	{ POLICY_OPT_ENV, "--env", "env.pass" }, /* env.set when it has a value */
};

static const struct mirror *find_mirror(int opt)
{
	for (size_t i = 0; i < ARRAY_LEN(mirrors); i++)
		if (mirrors[i].opt == opt)
			return &mirrors[i];
	return NULL;
}

bool policy_flags_take(struct policy_flags *flags, int opt, const char *arg)
{
	const struct policy_flag flag = { opt, arg };

	if (opt != 'p' && opt != POLICY_OPT_SET && !find_mirror(opt))
		return false;
	ARRAY_PUSH(flags->v, flags->n, flag);
	return true;
}

static int apply_mirror(struct policy *p, const struct policy_flag *flag, struct error *err)
{
	const struct mirror *m = find_mirror(flag->opt);
	const struct source source = { p, p->cwd, m->flag, .literal = true };
	bool sets = flag->opt == POLICY_OPT_ENV && strchr(flag->arg, '=');
	int r = key_set(sets ? "env.set" : m->key, flag->arg, &source, err);

	if (r < 0)
		error_prefix(err, "%s", m->flag);
	return r;
}

int policy_flags_apply(const struct policy_flags *flags, struct policy *p, struct error *err)
{
	int r = 0;

	for (size_t i = 0; i < flags->n && r == 0; i++)
		if (flags->v[i].opt == 'p')
			r = policy_load(p, flags->v[i].arg, err);
	for (size_t i = 0; i < flags->n && r == 0; i++) {
		if (flags->v[i].opt == POLICY_OPT_SET)
			r = policy_set(p, flags->v[i].arg, err);
		else if (flags->v[i].opt != 'p')
			r = apply_mirror(p, &flags->v[i], err);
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

void policy_flags_free(struct policy_flags *flags)
{
	free(flags->v);
	*flags = (struct policy_flags){ 0 };
}
