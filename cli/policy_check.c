/* `policy check`. The policy has been read by now; what is left is to warn. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/path.h"
#include "base/text.h"
#include "cli/output.h"
#include "cli/policy.h"
#include "policy/decide/model_hosts.h"
#include "policy/warnings.h"

static void check_path(struct strv *warnings, const char *key, const char *path)
{
	if (path && *path == '/' && access(path, F_OK) < 0)
		strv_take(warnings,
			  xasprintf("%s = %s: %s on this machine", key, path, strerror(errno)));
}

static void check_mounts(struct strv *warnings, const char *key, const struct policy_mounts *list)
{
	for (size_t i = 0; i < list->n; i++)
		if (!list->v[i].optional && !list->v[i].create)
			check_path(warnings, key, list->v[i].source);
}

static void check_paths(struct strv *warnings, const struct policy *p)
{
	check_path(warnings, "root", p->sandbox.root);
	check_path(warnings, "seccomp", p->sandbox.seccomp);
	check_path(warnings, "workspace", p->files.workspace.source);
	check_mounts(warnings, "cache", &p->files.cache);
	check_mounts(warnings, "read", &p->files.read);
	check_mounts(warnings, "write", &p->files.write);
	for (size_t i = 0; i < p->network.ca.n; i++)
		check_path(warnings, "ca", p->network.ca.v[i]);
}

static bool is_there(const char *folder, const char *name)
{
	AUTO_FREE char *path = path_join(folder, name);
	struct stat st;

	return lstat(path, &st) == 0 || (errno != ENOENT && errno != ENOTDIR);
}

/* What a snapshot or an image holds is known only to a launch, which warns in its turn. */
static bool may_hold(const char *source, const char *name)
{
	return source && name && (*source != '/' || is_there(source, name));
}

static bool hides_something(const struct policy *p, const char *name)
{
	const struct policy_mounts lists[] = { { (struct policy_mount *)&p->files.workspace,
						 p->files.workspace.source != NULL },
					       p->files.cache,
					       p->files.read,
					       p->files.write };

	if (*name != '/')
		return may_hold(p->files.workspace.source, name);
	for (size_t i = 0; i < ARRAY_LEN(lists); i++)
		for (size_t j = 0; j < lists[i].n; j++)
			if (may_hold(lists[i].v[j].source, path_below(name, lists[i].v[j].inside)))
				return true;
	return may_hold("/", name + 1) || may_hold(p->sandbox.root, name + 1);
}

static void check_hidden(struct strv *warnings, const struct policy *p)
{
	const char *source = p->files.workspace.source;

	for (size_t i = 0; i < p->files.hide.n; i++) {
		const struct policy_hidden *hidden = &p->files.hide.v[i];
		char *warning =
			hidden->optional ?
				NULL :
				policy_hide_warning(hidden->path, hides_something(p, hidden->path),
						    source && *source == '/' ? source : NULL);

		if (warning)
			strv_take(warnings, warning);
	}
}

int policy_cmd_check(struct invocation *call, struct error *err)
{
	const struct policy *p = policy_settings.policy;
	AUTO_STRV struct strv warnings = { 0 };
	AUTO_FREE char *name =
		text_escape(policy_settings.policy_arg, strlen(policy_settings.policy_arg));
	AUTO_FREE char *unguarded = model_unguarded_warning(p);
	char hash[POLICY_HASH_MAX];

	check_paths(&warnings, p);
	check_hidden(&warnings, p);
	policy_warn_of_void_guards(p, &warnings);
	policy_warn_of_void_grants(p, &warnings);
	if (unguarded)
		strv_push(&warnings, unguarded);
	policy_egress_hash(p, hash);
	if (policy_settings.json) {
		command_print_json_line(json_pack(
			"{sbsssoso}", "ok", true, "egress_hash", hash, "sources",
			p->sources.n ? json_from_argv(p->sources.v) : json_array(), "warnings",
			warnings.n ? json_from_argv(warnings.v) : json_array()));
		return 0;
	}
	for (size_t i = 0; i < warnings.n; i++)
		say("warning: %s", warnings.v[i]);
	printf("%s: ok\n", name);
	return 0;
}
