/* Who the agent is, inside the sandbox and on the host. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/idmap.h"
#include "base/userns_many.h"

#define ACCOUNT_ROOT_HOME "/root"

struct account {
	uid_t uid; /* inside */
	gid_t gid;
	char *name, *home; /* fit for a line of /etc/passwd; `home` is the caller's path */
	char *caller;	   /* the name of whoever started the run, which no renaming changes */
	struct idmap ids;
	struct userns *userns; /* the sandbox's, if it has many users */
};

MUST_CHECK int account_get(struct account *out, struct error *err);

/* Makes the agent root inside. On the host it stays what it was. */
void account_make_root(struct account *account);

/* Takes another's name, home and ids inside, as far as they are fit for that. */
void account_rename(struct account *account, const char *name, const char *home, uint64_t uid,
		    uint64_t gid);

/* Once the agent's ids are settled: gives the sandbox many users, and begins their namespace. */
MUST_CHECK int account_add_users(struct account *account, struct error *err);

/* Makes the file `fd` the agent's, if the caller's files are not. It sets errno too. */
MUST_CHECK int account_give(const struct account *account, int fd);

void account_free(struct account *account);
