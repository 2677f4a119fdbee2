/* Trying something in throwaway namespaces. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/mount.h>

#include "base/account.h"
#include "base/subprocess.h"
#include "launcher/doctor/check.h"

/* Shared with the child. It starts as a failure, for a child that dies before it can answer. */
struct answer {
	int code;
	struct error err;
};

/* The folder is entered first: a descriptor would keep pointing into the old mount namespace. */
static int isolate(int folder, struct error *err)
{
	if (folder >= 0 && fchdir(folder) < 0)
		return fail_errno(err, "cannot enter a folder");
	if (unshare(CLONE_NEWNS) < 0)
		return fail_errno(err, "cannot create a mount namespace");
	if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
		return fail_errno(err, "cannot change mounts in a new user namespace");
	return 0;
}

static int ask_child(const struct spawn_request *request, int folder,
		     int (*body)(struct error *err), struct error *err)
{
	struct answer *answer = mmap(NULL, sizeof(*answer), PROT_READ | PROT_WRITE,
				     MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (answer == MAP_FAILED)
		return fail_errno(err, "cannot allocate memory");
	answer->code = fail(&answer->err, ECHILD, "a process died in a new user namespace");

	int r = spawn(request, err);
	if (r == 0) {
		r = isolate(folder, &answer->err);
		answer->code = r < 0 ? r : body(&answer->err);
		_exit(0);
	}
	if (r > 0) {
		(void)spawn_wait(r);
		r = answer->code;
		*err = answer->err;
	}
	munmap(answer, sizeof(*answer));
	return r;
}

int doctor_probe(int flags, const char *folder, int (*body)(struct error *err), struct error *err)
{
	AUTO_CLOSE int dir = -1;
	struct account account;

	int r = account_get(&account, err);
	if (r < 0)
		return r;

	const struct spawn_request request = { .account = &account,
					       .uid = account.uid,
					       .gid = account.gid,
					       .namespaces = CLONE_NEWPID | flags };
	if (folder) {
		dir = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
		if (dir < 0 || account_give(&account, dir) < 0)
			r = fail_errno(err, "cannot give a folder to the sandbox's user");
	}
	if (r == 0)
		r = ask_child(&request, dir, body, err);
	account_free(&account);
	return r;
}
