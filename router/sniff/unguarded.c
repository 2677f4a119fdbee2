#include "router/sniff/unguarded.h"

#include <string.h>

#include "base/json.h"
#include "policy/decide/provider.h"
#include "router/audit.h"

#define POST "POST "
#define PATH_SEEN_MAX 512
#define EVENTS_MAX 16 /* one is enough to mark the run */

json_t *unguarded_event(const struct target *target, const char *kind, const char *path, size_t len)
{
	static unsigned recorded;
	char text[AUDIT_TARGET_MAX];
	json_t *event;

	if (recorded == EVENTS_MAX)
		return NULL;
	recorded++;
	event = audit_event("unguarded");
	audit_set_text(event, "target", audit_target(target, text));
	json_object_set_new(event, "path", json_from_bytes(path, MIN(len, PATH_SEEN_MAX)));
	audit_set_text(event, "kind", kind);
	return event;
}

bool unguarded_note(const struct target *target, const char *path, size_t len)
{
	const char *kind = provider_kind_of_path(path, len);
	json_t *event = kind ? unguarded_event(target, kind, path, len) : NULL;

	if (event)
		audit_record(event, NULL);
	return kind;
}

bool unguarded_watch(const struct target *target, const char *data, size_t len)
{
	size_t end = strlen(POST);

	if (len < end || memcmp(data, POST, end) != 0)
		return false;
	while (end < MIN(len, PATH_SEEN_MAX) && data[end] != ' ' && data[end] != '?')
		end++;
	return unguarded_note(target, data + strlen(POST), end - strlen(POST));
}
