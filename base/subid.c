#include "base/subid.h"

#include <fcntl.h>
#include <inttypes.h>
#include <pwd.h>
#include <string.h>

#include "base/alloc.h"
#include "base/idmap.h"
#include "base/io.h"
#include "base/text.h"

#define FILE_MAX (64U << 20)
#define USUAL_FIRST 100000 /* where useradd starts to hand ranges out */
/* Above the ranges of useradd and of systemd's containers, and below 2^31. */
#define ROOT_FIRST 0x70000000U

struct entry {
	const char *owner;
	uint64_t first, count;
};

static bool parse_entry(char *line, struct entry *out)
{
	const char *owner = strsep(&line, ":"), *first = strsep(&line, ":");

	out->owner = owner;
	return line && text_to_u64(first, UINT32_MAX - IDMAP_COUNT, &out->first) &&
	       text_to_u64(line, UINT32_MAX, &out->count);
}

static bool is_usable(const struct entry *entry, uint32_t own)
{
	return entry->count >= IDMAP_COUNT && entry->first > 0 &&
	       (own < entry->first || own >= entry->first + IDMAP_COUNT);
}

int subid_find(const char *file, uint32_t own, uint32_t *first, struct error *err)
{
	const struct passwd *user = getpwuid(geteuid());
	AUTO_FREE char *number = xasprintf("%u", geteuid());
	const char *name = user ? user->pw_name : number;
	uint64_t unused = MAX(USUAL_FIRST, (uint64_t)own + 1);
	AUTO_BUF struct buf text = { 0 };
	bool listed = false;
	struct entry entry;

	if (read_file(AT_FDCWD, file, FILE_MAX, &text) < 0 && errno != ENOENT)
		return fail_errno(err, "cannot read %s", file);
	for (char *rest = text.data; rest;) {
		if (!parse_entry(strsep(&rest, "\n"), &entry))
			continue;
		unused = MAX(unused, entry.first + entry.count);
		if (strcmp(entry.owner, name) != 0 && strcmp(entry.owner, number) != 0)
			continue;
		listed = true;
		if (is_usable(&entry, own)) {
			*first = (uint32_t)entry.first;
			return 0;
		}
	}
	if (geteuid() == 0 && is_usable(&(struct entry){ name, ROOT_FIRST, IDMAP_COUNT }, own)) {
		*first = ROOT_FIRST;
		return 0;
	}
	return fail(err, ENOENT,
		    "%s gives %s no %s; as root, add the line %s:%" PRIu64
		    ":%u to /etc/subuid and /etc/subgid",
		    file, name,
		    listed ? "range of 65536 ids that leaves out 0 and their own" : "ids", name,
		    unused, IDMAP_COUNT);
}
