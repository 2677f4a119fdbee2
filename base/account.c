#include "base/account.h"

#include <fcntl.h>
#include <pwd.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"

#define FALLBACK_NAME "agent"
#define FALLBACK_HOME "/home/" FALLBACK_NAME

static bool is_name(const char *name)
{
	return name && *name && !strpbrk(name, ":\n/ ") && strcmp(name, "root") != 0;
}

static bool is_home(const char *home)
{
	return home && home[0] == '/' && home[strspn(home, "/")] && !strpbrk(home, ":\n") &&
	       !strstr(home, "/../") && !text_ends_with(home, "/..");
}

/* The environment comes first: asking the name service can cost more than a whole launch. */
static void find_names(struct account *account)
{
	const char *name = account->ids.by_root ? FALLBACK_NAME : getenv("USER");
	const char *home = getenv("HOME");
	const struct passwd *entry = is_name(name) && is_home(home) ? NULL : getpwuid(geteuid());

	if (!is_name(name))
		name = entry && is_name(entry->pw_name) ? entry->pw_name : FALLBACK_NAME;
	if (!is_home(home))
		home = entry && is_home(entry->pw_dir) ? entry->pw_dir : FALLBACK_HOME;
	account->name = xstrdup(name);
	account->caller = xstrdup(name);
	account->home = xstrdup(home);
	while (text_ends_with(account->home, "/"))
		*strrchr(account->home, '/') = '\0';
}

int account_get(struct account *out, struct error *err)
{
	struct account account = { 0 };
	int r = idmap_get(&account.ids, err);

	if (r < 0)
		return r;
	/* Not 0 inside unless asked: a program that root executes gets capabilities back. */
	account.uid = account.ids.host_uid ?: IDMAP_RESERVED_ID;
	account.gid = account.ids.host_gid ?: IDMAP_RESERVED_ID;
	find_names(&account);
	*out = account;
	return 0;
}

static void set_names(struct account *account, const char *name, const char *home)
{
	free(account->name);
	free(account->home);
	account->name = xstrdup(name);
	account->home = xstrdup(home);
}

void account_make_root(struct account *account)
{
	account->uid = account->gid = 0;
	set_names(account, "root", ACCOUNT_ROOT_HOME);
}

void account_rename(struct account *account, const char *name, const char *home, uint64_t uid,
		    uint64_t gid)
{
	if (is_name(name) && is_home(home) && !text_ends_with(home, "/"))
		set_names(account, name, home);
	if (uid > 0 && uid < UINT32_MAX && gid > 0 && gid < UINT32_MAX) {
		account->uid = (uid_t)uid;
		account->gid = (gid_t)gid;
	}
}

int account_add_users(struct account *account, struct error *err)
{
	return idmap_add_ranges(&account->ids, account->uid, account->gid, err) ?:
		       userns_begin(&account->userns, &account->ids, ID_VIEW_SANDBOX, err);
}

int account_give(const struct account *account, int fd)
{
	return account->ids.by_root && fchownat(fd, "", idmap_host_uid(&account->ids, account->uid),
						idmap_host_gid(&account->ids, account->gid),
						AT_EMPTY_PATH) < 0 ?
		       -errno :
		       0;
}

void account_free(struct account *account)
{
	free(take_ptr(account->name));
	free(take_ptr(account->home));
	free(take_ptr(account->caller));
	userns_free(take_ptr(account->userns));
}
