#include "policy/warnings.h"

#include <dirent.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/path.h"
#include "policy/decide/decide.h"
#include "policy/decide/rules.h"
#include "policy/parse/suggest.h"
#include "policy/parse/syntax.h"

#define NEAR_EDITS_MAX 2
#define NEAR_ENTRIES_MAX 10000 /* of one folder, so that a warning never holds a launch up */

/* API references write a variable segment as {id}, <id> or :id. Taken literally, it denies nothing.
 */
static void check_routes(struct strv *warnings, const struct routes *routes)
{
	for (size_t i = 0; i < routes->n; i++) {
		const char *text = routes->v[i].text;

		if (strpbrk(text, "{<") || strstr(text, "/:"))
			strv_take(warnings, xasprintf("%s: matches only that very text; for any "
						      "segment, write *",
						      text));
	}
}

/* The service's host or the tripwire that a connection to `to` would meet, or NULL. */
static const char *guard_at(const struct policy *p, const struct host *to, enum proto proto,
			    uint16_t port, const struct service *own)
{
	const struct target t = { proto, to->name, to->range.addr, port };
	const struct verdict v = decide_connect(p, &t, NULL);

	if (v.service)
		return v.service == own ? NULL : v.rule;
	/* An address is always meant, even within a range that is a tripwire. */
	return to->name && strcmp(v.reason, REASON_TRIPWIRE) == 0 ? v.rule : NULL;
}

/* A mapped connection goes where the map says, so no rule on that host is asked. */
static void check_map_target(struct strv *warnings, const struct policy *p, const struct rule *r)
{
	struct ports ranges[2];
	size_t n = ports_expand(r->to_ports.first ? r->to_ports : r->ports, ranges);
	const char *guard = NULL;

	for (size_t i = 0; i < n && !guard; i++)
		guard = guard_at(p, &r->to, r->proto, ranges[i].first, NULL) ?:
				guard_at(p, &r->to, r->proto, ranges[i].last, NULL);
	if (guard)
		strv_take(warnings, xasprintf("%s: leads past %s", r->text, guard));
}

static void check_upstream(struct strv *warnings, const struct policy *p, const struct service *s)
{
	const struct service_upstream *to = &s->upstream;
	const char *guard = to->url ? guard_at(p, &to->host, PROTO_TCP, to->port, s) : NULL;

	if (guard)
		strv_take(warnings,
			  xasprintf("upstream in [service %s]: leads past %s", s->name, guard));
}

static void check_repository(struct strv *warnings, const struct service *service)
{
	if (service->git.push.n && strcmp(service->git.repository ?: "", REPOSITORY_NONE) == 0)
		strv_take(
			warnings,
			xasprintf(
				"the workspace has no remote on the host of [service %s], so every "
				"push is refused; name one with --set service.%s.repository=OWNER/NAME",
				service->name, service->name));
}

void policy_warn_of_void_guards(const struct policy *p, struct strv *warnings)
{
	for (size_t i = 0; i < p->network.map.n; i++)
		check_map_target(warnings, p, &p->network.map.v[i]);
	for (size_t i = 0; i < p->services.n; i++) {
		check_upstream(warnings, p, p->services.v[i]);
		check_routes(warnings, &p->services.v[i]->deny);
		check_repository(warnings, p->services.v[i]);
	}
}

static void check_rules(struct strv *warnings, const struct policy *p, const struct rules *rules,
			const char *reason)
{
	const char *judged = "";
	struct verdict v = { .reason = reason };

	for (size_t i = 0; i < rules->n; i++) {
		const struct rule *r = &rules->v[i];

		if (host_is_loopback(&r->host) &&
		    !(rules == &p->network.map && rule_listens_on_loopback(r)))
			strv_take(
				warnings,
				xasprintf(
					"%s: loopback inside is the sandbox's own; to reach the "
					"host's, write map = NAME:PORT -> 127.0.0.1:PORT, where NAME may be localhost for up to %d TCP ports",
					r->text, LOOPBACK_PORTS_MAX));
		if (host_is_loopback(&r->host) || r->host.kind != HOST_NAME)
			continue;
		if (strcmp(judged, r->host.name) != 0) { /* a host's rules stand together */
			judged = r->host.name;
			v = decide_lookup(p, judged);
		}
		if (strcmp(v.reason, reason) != 0)
			strv_take(warnings,
				  xasprintf("%s: has no effect beside %s", r->text, v.rule));
	}
}

static void check_needs(struct strv *warnings, const struct service *service, bool is_void,
			const char *key, const char *needs)
{
	if (is_void)
		strv_take(warnings, xasprintf("%s in [service %s]: has no effect without %s", key,
					      service->name, needs));
}

static void check_methods(struct strv *warnings, const struct service *service)
{
	for (size_t i = 0; i < service->allow.n; i++) {
		const struct route *r = &service->allow.v[i];
		const char *why = r->method ? service_bars_method(service, r->method) : NULL;

		if (why)
			strv_take(warnings, xasprintf("%s: has no effect, since %s", r->text, why));
	}
}

void policy_warn_of_void_grants(const struct policy *p, struct strv *warnings)
{
	check_rules(warnings, p, &p->network.map, REASON_MAPPED);
	check_rules(warnings, p, &p->network.allow, REASON_ALLOWED);
	if (p->network.proxy_secret.kind != SECRET_NONE && !p->network.proxy.port)
		strv_push(warnings, "proxy_secret: has no effect without a proxy");
	if (p->limits.on_memory != ON_MEMORY_ABORT && p->limits.memory == LIMIT_NONE)
		strv_push(warnings, "on_memory: has no effect without a limit on memory");
	if (p->monitor.timeout_ms != MONITOR_TIMEOUT_MS && !p->monitor.command)
		strv_push(warnings, "timeout in [monitor]: has no effect without a command");
	for (size_t i = 0; i < p->services.n; i++) {
		const struct service *s = p->services.v[i];

		check_rules(warnings, p, &s->hosts, REASON_SERVICE);
		check_routes(warnings, &s->allow);
		check_methods(warnings, s);
		check_needs(warnings, s, s->refresh_ms && s->secret.kind == SECRET_NONE, "refresh",
			    "a secret");
		check_needs(warnings, s, s->audience && !service_has_identity(s), "audience",
			    "a header that uses " SERVICE_IDENTITY);
	}
}

static bool exists_in(const char *folder, const char *name)
{
	AUTO_FREE char *path = path_join(folder, name);
	struct stat st;

	return lstat(path, &st) == 0;
}

/* The entry of `folder` that is spelled most like `name`, to be freed; or NULL. */
static char *near_entry(const char *folder, const char *name)
{
	AUTO_STRV struct strv entries = { 0 };
	struct suggestion nearest = { .word = name };
	DIR *dir = exists_in(folder, name) ? NULL : opendir(folder);

	if (!dir)
		return exists_in(folder, name) ? xstrdup(name) : NULL;
	for (const struct dirent *e; entries.n < NEAR_ENTRIES_MAX && (e = readdir(dir));)
		if (strcmp(e->d_name, ".") != 0 && strcmp(e->d_name, "..") != 0)
			strv_push(&entries, e->d_name);
	closedir(dir);
	strv_sort_unique(&entries);
	for (size_t i = 0; i < entries.n; i++)
		suggest_offer(&nearest, entries.v[i]);
	if (!nearest.best || nearest.distance > MIN(NEAR_EDITS_MAX, (strlen(name) + 1) / 2))
		return NULL;
	return xstrdup(nearest.best);
}

/* A path below `top` that exists, and is `name` but for misspellings. To be freed; or NULL. */
static char *near_path(const char *top, const char *name)
{
	AUTO_FREE char *parts = xstrdup(name), *path = xstrdup(top);

	for (char *rest = parts, *part; (part = strsep(&rest, "/"));) {
		AUTO_FREE char *folder = take_ptr(path), *entry = near_entry(folder, part);

		if (!entry)
			return NULL;
		path = path_join(folder, entry);
	}
	return xstrdup(path_below(path, top));
}

static char *hide_hint(const char *name, const char *workspace)
{
	const char *top = *name == '/' ? "/" : workspace;
	AUTO_FREE char *near = NULL, *meant = NULL, *quoted = NULL;

	if (!top)
		return xstrdup("a relative path starts from the workspace, and there is none");
	if (strpbrk(name, ",;"))
		return xstrdup("if it is a list, quote each path by itself");
	near = near_path(top, name + (*name == '/'));
	if (near) {
		meant = xasprintf("%s%s", *name == '/' ? "/" : "", near);
		quoted = syntax_quote(meant);
		return xasprintf("did you mean %s?", quoted);
	}
	if (strchr(name, ' '))
		return xstrdup("if it is a list, put commas between the paths");
	if (strpbrk(name, "[{!\\"))
		return xstrdup("it is taken as a name, and not as a pattern");
	return xstrdup("if it may be absent, put " POLICY_OPTIONAL " before it");
}

char *policy_hide_warning(const char *name, bool matched, const char *workspace)
{
	AUTO_FREE char *quoted = syntax_quote(name), *hint = NULL;

	/* The host may well have a /data of its own, so this is said even if the path matched. */
	if (*name == '/' && name[1] && workspace && exists_in(workspace, name + 1) &&
	    (!matched || !path_below(name, workspace)))
		return xasprintf("hide = %s leaves the workspace's %s in sight: unlike in "
				 ".gitignore, a leading / is the root of the machine; leave it out",
				 quoted, name + 1);
	if (matched)
		return NULL;
	hint = hide_hint(name, workspace);
	return xasprintf("hide = %s matches nothing; %s", quoted, hint);
}
