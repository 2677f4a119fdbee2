#include "policy/policy.h"

#include <pwd.h>
#include <string.h>

#include "base/alloc.h"
#include "policy/keys/key.h"
#include "policy/parse/load.h"
#include "policy/parse/syntax.h"

static const struct policy_limits default_limits = {
	.wall_ms = 3600000,
	.idle_ms = LIMIT_NONE,
	.cpu_time_ms = LIMIT_NONE,
	.grace_ms = 5000,
	.denials = LIMIT_NONE,
	.memory = LIMIT_NONE,
	.processes = LIMIT_NONE,
	.disk = LIMIT_NONE,
	.output = LIMIT_NONE,
	.upload = LIMIT_NONE,
	.record = UINT64_C(2) << 30,
};

static char *copy_or_null(const char *text)
{
	return text ? xstrdup(text) : NULL;
}

static const char *caller_home(void)
{
	const char *home = getenv("HOME");
	const struct passwd *entry;

	if (home && *home == '/')
		return home;
	entry = getpwuid(getuid());
	return entry ? entry->pw_dir : NULL;
}

struct policy *policy_new(const struct policy_places *places)
{
	struct policy *p = xmalloc(sizeof(*p));

	*p = (struct policy){ .sandbox.seccomp = xstrdup("default"),
			      .monitor.timeout_ms = MONITOR_TIMEOUT_MS,
			      .network.ask_timeout_ms = ASK_TIMEOUT_MS,
			      .limits = default_limits };
	p->cwd = places ? copy_or_null(places->cwd) : getcwd(NULL, 0);
	p->home = copy_or_null(places ? places->home : caller_home());
	p->home_inside =
		copy_or_null(places && places->home_inside ? places->home_inside : p->home);
	return p;
}

struct policy *policy_hold(struct policy *p)
{
	p->holds++;
	return p;
}

void policy_free(struct policy *p)
{
	if (!p || p->holds-- > 0)
		return;
	free(p->service_hosts.v);
	parts_free(p);
	strv_free(&p->sources);
	free(p->cwd);
	free(p->home);
	free(p->home_inside);
	free(p);
}

int policy_load(struct policy *p, const char *arg, struct error *err)
{
	return load_policy(arg, &(struct source){ .policy = p, .dir = p->cwd }, err);
}

int policy_set(struct policy *p, const char *assignment, struct error *err)
{
	AUTO_FREE char *copy = xstrdup(assignment);
	char *value = copy;
	const char *name = syntax_trim(strsep(&value, "="));
	AUTO_FREE char *origin = xasprintf("--set %.80s", name);
	const struct source source = { .policy = p, .dir = p->cwd, .origin = origin };
	int r = value ? key_set(name, syntax_trim(value), &source, err) :
			fail(err, EINVAL, "expected SECTION.KEY=VALUE, such as limits.wall=30m");

	if (r < 0)
		error_prefix(err, "%s", origin);
	return r;
}

int policy_finish(struct policy *p, struct error *err)
{
	int r = 0;

	for (struct part part = { 0 }; part_next(p, &part);)
		for (const struct key *key = part.section->keys; key->name; key++)
			if (key->type->format == type_format_strv)
				strv_drop_repeats((void *)((char *)part.base + key->offset));
	for (const struct section *const *s = policy_sections; *s && r == 0; s++)
		if ((*s)->finish)
			r = (*s)->finish(p, err);
	return r;
}

int policy_from_text(const char *text, size_t len, struct policy **out, struct error *err)
{
	AUTO_POLICY struct policy *p = policy_new(&(struct policy_places){ 0 });
	const struct source source = { .policy = p, .resolved = true };
	int r;

	p->files.workspace_named = true; /* there is no working directory to default to */
	r = load_text("policy", text, len, &source, err) ?: policy_finish(p, err);
	if (r == 0)
		*out = take_ptr(p);
	return r;
}
