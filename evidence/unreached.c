#include "evidence/unreached.h"

#include <inttypes.h>
#include <string.h>

#include "base/alloc.h"
#include "base/json.h"

#define BAD_GATEWAY 502
#define GATEWAY_TIMEOUT 504

static const char *cause_of(const json_t *event)
{
	const char *kind = json_get_text(event, "event", "");
	const json_int_t status = json_integer_value(json_object_get(event, "status"));

	if (strcmp(kind, "close") == 0)
		return json_get_text(event, "unreached", NULL);
	if (strcmp(kind, "failure") == 0 && (status == BAD_GATEWAY || status == GATEWAY_TIMEOUT))
		return json_get_text(event, "error", NULL);
	return NULL;
}

void unreached_add(struct unreached *u, const json_t *event)
{
	const char *cause = cause_of(event), *target = json_get_text(event, "target", "");
	size_t i = 0;

	if (!u->withheld[0])
		(void)snprintf(u->withheld, UNREACHED_TEXT_MAX, "%s",
			       json_get_text(event, "withheld", ""));
	if (!cause)
		return;
	while (i < u->used && strncmp(u->shown[i].target, target, UNREACHED_TEXT_MAX - 1) != 0)
		i++;
	if (i == UNREACHED_SHOWN) {
		u->others++;
		return;
	}
	if (i == u->used) {
		(void)snprintf(u->shown[i].target, UNREACHED_TEXT_MAX, "%s", target);
		(void)snprintf(u->shown[i].cause, UNREACHED_TEXT_MAX, "%s", cause);
		u->used++;
	}
	u->shown[i].count++;
}

void unreached_describe(const struct unreached *u, const char *run, struct strv *lines)
{
	for (const struct unreached_target *t = u->shown; t < u->shown + u->used; t++) {
		AUTO_FREE char *times =
			t->count > 1 ? xasprintf(" (%" PRIu64 " times)", t->count) : xstrdup("");

		strv_take(lines,
			  xasprintf("%s is allowed, but failed%s: %s", t->target, times, t->cause));
	}
	if (u->others > 0)
		strv_take(lines, xasprintf("and %" PRIu64 " more failed: see agentrun log %s",
					   u->others, run));
	if (u->withheld[0])
		strv_take(lines,
			  xasprintf("* shows no TXT or SRV records; to show those of %s, add "
				    "--allow %s",
				    u->withheld, u->withheld));
	if (u->used > 0 && u->unused_proxy)
		strv_take(lines, xasprintf("your %s was not used; if this host needs it, add "
					   "--set network.proxy=env",
					   u->unused_proxy));
}
