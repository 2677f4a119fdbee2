#include "cli/pair/opening.h"

#include <string.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "cli/pair/indexes.h"
#include "cli/pair/model.h"
#include "cli/pair/user.h"
#include "policy/parse/dest.h"

#define NAMED_MAX 4

/* "a, b, c, d and 3 more", to be freed. */
static char *list_some(struct strv *names)
{
	struct buf out = { 0 };

	strv_drop_repeats(names);
	for (size_t i = 0; i < MIN(names->n, NAMED_MAX); i++)
		buf_printf(&out, "%s%s", i ? ", " : "", names->v[i]);
	if (names->n > NAMED_MAX)
		buf_printf(&out, " and %zu more", names->n - NAMED_MAX);
	return buf_take(&out);
}

static char *shorten(const char *path)
{
	const char *rest = path_below(path, user_variable("HOME") ?: "/nonexistent");

	return rest ? path_join("~", rest) : xstrdup(path);
}

static void print_writable(const struct session *s)
{
	const struct policy_files *files = &s->resolved->files;
	AUTO_STRV struct strv paths = { 0 };
	AUTO_FREE char *list = NULL;

	if (files->workspace.source) {
		AUTO_FREE char *path = shorten(files->workspace.source);

		strv_take(&paths,
			  xasprintf("%s (%s)", path,
				    files->live ? "live, but not its hooks and tool settings" :
						  "a private copy"));
	}
	for (size_t i = 0; i < files->write.n; i++)
		strv_take(&paths, path_below(files->write.v[i].source, s->folder) ?
					  xstrdup("a HOME for this project") :
					  shorten(files->write.v[i].source));
	say("writes    %s", list = list_some(&paths));
}

static void add_hosts(struct strv *hosts, const struct rules *rules)
{
	for (size_t i = 0; i < rules->n; i++)
		strv_take(hosts, dest_format_host(&rules->v[i].host));
}

static void print_model(const struct session *s, const struct service *service)
{
	AUTO_FREE char *host = dest_format_host(&service->hosts.v[0].host);
	const char *place = service->upstream.url ?: host;

	if (service->secret.kind == SECRET_NONE)
		say("model     %s", place);
	else
		say("model     %s; %s stays outside", place,
		    service->secret.kind == SECRET_ENV ? service->secret.source :
		    s->signed_in		       ? "your sign-in" :
							 "its key");
}

static void print_reachable(const struct session *s)
{
	const struct policy *p = s->resolved;
	AUTO_STRV struct strv indexes = { 0 }, others = { 0 };
	AUTO_FREE char *index_list = NULL, *other_list = NULL;
	const char *rest = p->network.ask == ASK_YES ? "other hosts if you say so" : "nothing else";

	for (size_t i = 0; i < p->services.n; i++) {
		const struct service *service = p->services.v[i];

		if (model_is_service(service))
			print_model(s, service);
		else
			add_hosts(text_after(service->name, INDEX_SERVICE) ? &indexes : &others,
				  &service->hosts);
	}
	add_hosts(&others, &p->network.allow);
	add_hosts(&others, &p->network.map);
	if (indexes.n)
		say("packages  %s, read-only", index_list = list_some(&indexes));
	other_list = list_some(&others);
	say("reaches   %s%s%s", other_list, others.n ? "; " : "", rest);
}

void opening_print(struct session *s)
{
	AUTO_FREE char *left_out = list_some(&s->left_out);

	print_writable(s);
	print_reachable(s);
	if (*left_out)
		say("left out  of your settings, as possible credentials: %s", left_out);
	if (s->resolved->files.live)
		say("to undo   agentrun diff, then agentrun undo");
	else if (s->resolved->files.workspace.source)
		say("to keep   agentrun diff, then agentrun apply");
}
