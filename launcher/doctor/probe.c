/* Trying something in throwaway namespaces. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/mount.h>

#include "base/account.h"
#include "base/subprocess.h"
#include "base/userns.h"
#include "launcher/doctor/check.h"

/* Shared with the child. It starts as a failure, for a child that dies before it sets it. */
struct result {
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

static int run_in_child(const struct userns_request *request, int folder,
			int (*body)(struct error *err), struct error *err)
{
	struct result *result = mmap(NULL, sizeof(*result), PROT_READ | PROT_WRITE,
				     MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (result == MAP_FAILED)
		return fail_errno(err, "cannot allocate memory");
	result->code = fail(&result->err, ECHILD, "a process died in a new user namespace");

	int r = userns_fork(request, err);
	if (r == 0) {
		r = isolate(folder, &result->err);
		result->code = r < 0 ? r : body(&result->err);
		_exit(0);
	}
	if (r > 0) {
		(void)subprocess_wait(r);
		r = result->code;
		*err = result->err;
	}
	munmap(result, sizeof(*result));
	return r;
}

int doctor_probe(int flags, const char *folder, int (*body)(struct error *err), struct error *err)
{
	AUTO_CLOSE int dir = -1;
	struct account account;

	int r = account_get(&account, err);
	if (r < 0)
		return r;

	const struct userns_request request = { .account = &account,
						.uid = account.uid,
						.gid = account.gid,
						.namespaces = CLONE_NEWPID | flags };
	if (folder) {
		dir = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
		if (dir < 0 || account_give(&account, dir) < 0)
			r = fail_errno(err, "cannot give a folder to the sandbox's user");
	}
	if (r == 0)
		r = run_in_child(&request, dir, body, err);
	account_free(&account);
	return r;
}
