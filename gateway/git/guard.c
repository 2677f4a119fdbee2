#include "gateway/git/guard.h"

#include <string.h>

#include "base/alloc.h"
#include "base/json.h"

#define NOTED_MAX 32
#define NOTED_BYTES_MAX 256
#define RULE_BYTES_MAX 512

void git_guard_note(struct exchange *x, const char *key, const char *text)
{
	json_t *notes = exchange_notes(x), *list = json_object_get(notes, key);

	if (!list)
		json_object_set_new(notes, key, list = json_array());
	if (json_array_size(list) < NOTED_MAX)
		json_array_append_new(list, json_from_bytes(text, strnlen(text, NOTED_BYTES_MAX)));
	else if (json_array_size(list) == NOTED_MAX)
		json_array_append_new(list, json_string("..."));
}

char *git_guard_rule(const char *key, const struct strv *items)
{
	struct buf rule = { 0 };

	buf_printf(&rule, "%s =", key);
	for (size_t i = 0; i < items->n; i++) {
		const bool fits = rule.len + strlen(items->v[i]) < RULE_BYTES_MAX;

		buf_printf(&rule, "%s %s", i ? "," : "", fits ? items->v[i] : "...");
		if (!fits)
			break;
	}
	return buf_take(&rule);
}

char *git_guard_explain_repository(const struct exchange *x)
{
	const char *repository = x->service->git.repository;

	if (strcmp(repository, REPOSITORY_NONE) == 0)
		return xasprintf("the workspace had no remote on this host when the run began; "
				 "start it with --set service.%s.repository=OWNER/NAME",
				 x->service->name);
	return xasprintf("the policy allows changes only to %s", repository);
}

void git_guard_refuse(struct exchange *x, const char *rule, const char *why)
{
	exchange_refuse(x, 403, &(struct verdict){ .reason = REASON_DENIED, .rule = rule }, why);
}

bool git_guard_only_reads(const struct request *request)
{
	return !request->websocket && !request->has_body &&
	       (strcmp(request->method, "GET") == 0 || strcmp(request->method, "HEAD") == 0);
}
