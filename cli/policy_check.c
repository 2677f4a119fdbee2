/* `policy check`. The policy has been read by now; what is left is to warn. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/output.h"
#include "cli/policy.h"
#include "policy/decide/decide.h"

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

static bool is_loopback(const struct host *host)
{
	if (host->kind == HOST_NAME)
		return strcmp(host->name, "localhost") == 0;
	return host->kind == HOST_RANGE && addr_is_loopback(&host->range.addr);
}

static void check_rules(struct strv *warnings, const struct policy *p, const struct rules *rules)
{
	const char *judged = "";
	struct verdict v = { .allow = true };

	for (size_t i = 0; i < rules->n; i++) {
		const struct rule *r = &rules->v[i];

		if (r->host.kind != HOST_NAME) {
			v.allow = true;
		} else if (strcmp(judged, r->host.name) != 0) { /* a host's rules stand together */
			judged = r->host.name;
			v = decide_lookup(p, judged);
		}
		if (is_loopback(&r->host))
			strv_take(
				warnings,
				xasprintf("%s: loopback inside is the sandbox's own; to reach the "
					  "host's, write map = NAME:PORT -> 127.0.0.1:PORT",
					  r->text));
		else if (!v.allow)
			strv_take(warnings,
				  xasprintf("%s: has no effect beside %s", r->text, v.rule));
	}
}

/* API references write a variable segment as {id} or :id. Taken literally, it denies nothing. */
static void check_routes(struct strv *warnings, const struct routes *routes)
{
	for (size_t i = 0; i < routes->n; i++) {
		const char *text = routes->v[i].text;

		if (strstr(text, "/{") || strstr(text, "/:"))
			strv_take(
				warnings,
				xasprintf(
					"%s: matches only that very text; for any segment, write *",
					text));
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
	check_rules(&warnings, p, &p->network.map);
	check_rules(&warnings, p, &p->network.allow);
	for (size_t i = 0; i < p->services.n; i++) {
		const struct service *service = p->services.v[i];

		check_routes(&warnings, &service->allow);
		check_routes(&warnings, &service->deny);
	}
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
