#include "router/sniff/unguarded.h"

#include <string.h>

#include "base/json.h"
#include "policy/decide/provider.h"
#include "router/audit.h"

#define POST "POST "
#define PATH_SEEN_MAX 512

bool unguarded_note(const struct target *target, const char *path, size_t len)
{
	static unsigned recorded;
	const char *kind = provider_kind_of_path(path, len);
	char text[AUDIT_TARGET_MAX];

	if (kind && recorded < UNGUARDED_EVENTS_MAX) {
		json_t *event = audit_event("unguarded");

		audit_set_text(event, "target", audit_target(target, text));
		json_object_set_new(event, "path", json_from_bytes(path, MIN(len, PATH_SEEN_MAX)));
		audit_set_text(event, "kind", kind);
		audit_record(event, NULL);
		recorded++;
	}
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
