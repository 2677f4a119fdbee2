/* The host's system accounts, which programs look up by name. People's stay outside. */
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "overlay/mount/build.h"

#define PEOPLE_FROM 1000
#define PEOPLE_ONCE_FROM 500 /* on old systems, and in virtual machines on macOS */

enum { NAME, PASSWORD, ID, GROUP, COMMENT, HOME, SHELL, FIELDS };

struct entry {
	const char *field[FIELDS];
	uint64_t id;
};

/* Takes the next line with a system id. Root's is left out: the sandbox has its own. */
static bool next_entry(char **rest, struct entry *entry)
{
	for (char *line; (line = strsep(rest, "\n"));) {
		for (size_t i = 0; i < FIELDS; i++)
			entry->field[i] = strsep(&line, ":") ?: "";
		if (text_to_u64(entry->field[ID], PEOPLE_FROM - 1, &entry->id) && entry->id > 0)
			return true;
	}
	return false;
}

static bool may_be_person(const struct entry *user)
{
	return user->id >= PEOPLE_ONCE_FROM && !text_ends_with(user->field[SHELL], "/nologin") &&
	       !text_ends_with(user->field[SHELL], "/false");
}

char *accounts_system_users(const struct account *agent, const char *passwd)
{
	AUTO_FREE char *text = xstrdup(passwd);
	AUTO_BUF struct buf out = { 0 };
	struct entry user;

	for (char *rest = text; next_entry(&rest, &user);)
		if (!may_be_person(&user) && user.id != agent->uid &&
		    strcmp(user.field[NAME], agent->name) != 0)
			buf_printf(&out, "%s:x:%s:%s::%s:%s\n", user.field[NAME], user.field[ID],
				   user.field[GROUP], user.field[HOME], user.field[SHELL]);
	return buf_take(&out);
}

/* Without their members, and without those that are named after a person. */
char *accounts_system_groups(const struct account *agent, const char *passwd, const char *groups)
{
	AUTO_FREE char *users = xstrdup(passwd), *text = xstrdup(groups);
	AUTO_STRV struct strv left_out = { 0 };
	AUTO_BUF struct buf out = { 0 };
	struct entry entry;

	strv_push(&left_out, agent->name);
	for (char *rest = users; next_entry(&rest, &entry);)
		if (may_be_person(&entry))
			strv_push(&left_out, entry.field[NAME]);
	for (char *rest = text; next_entry(&rest, &entry);)
		if (!strv_contains(&left_out, entry.field[NAME]))
			buf_printf(&out, "%s:x:%s:\n", entry.field[NAME], entry.field[ID]);
	return buf_take(&out);
}
