#include "init/landlock.h"

#include <fcntl.h>
#include <linux/landlock.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/path.h"

/* Newer than the oldest kernel headers we build with. */
#define FS_REFER (UINT64_C(1) << 13)
#define FS_TRUNCATE (UINT64_C(1) << 14)
#define FS_RESOLVE_UNIX (UINT64_C(1) << 16) /* needed only for a socket that was bound outside */
#define SCOPE_ABSTRACT_UNIX_SOCKET (UINT64_C(1) << 0)
#define SCOPE_SIGNAL (UINT64_C(1) << 1)

/* An older kernel accepts the longer structure as long as the fields it lacks are zero. */
struct ruleset_attr {
	uint64_t handled_access_fs;
	uint64_t handled_access_net;
	uint64_t scoped;
};

#define FS_READ                                                                                    \
	(LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR)
#define FS_WRITE_FILE (LANDLOCK_ACCESS_FS_WRITE_FILE | FS_TRUNCATE)
#define FS_WRITE_DIR                                                                               \
	(FS_WRITE_FILE | FS_REFER | LANDLOCK_ACCESS_FS_REMOVE_DIR |                                \
	 LANDLOCK_ACCESS_FS_REMOVE_FILE | LANDLOCK_ACCESS_FS_MAKE_DIR |                            \
	 LANDLOCK_ACCESS_FS_MAKE_REG | LANDLOCK_ACCESS_FS_MAKE_SOCK |                              \
	 LANDLOCK_ACCESS_FS_MAKE_FIFO | LANDLOCK_ACCESS_FS_MAKE_SYM |                              \
	 LANDLOCK_ACCESS_FS_MAKE_CHAR | LANDLOCK_ACCESS_FS_MAKE_BLOCK)

enum { ABI_REFER = 2, ABI_TRUNCATE = 3, ABI_SCOPES = 6, ABI_RESOLVE_UNIX = 9 };

static struct ruleset_attr choose_restrictions(int abi, const struct landlock_request *request)
{
	struct ruleset_attr attr = { 0 };

	/* Under version 1, any file rule makes every rename between two directories fail. */
	if (abi >= ABI_REFER && !request->permit_mounts)
		attr.handled_access_fs = FS_READ | FS_WRITE_DIR;
	if (abi < ABI_TRUNCATE)
		attr.handled_access_fs &= ~FS_TRUNCATE;
	if (abi >= ABI_RESOLVE_UNIX && request->live)
		attr.handled_access_fs |= FS_RESOLVE_UNIX;
	if (abi >= ABI_SCOPES)
		attr.scoped = SCOPE_ABSTRACT_UNIX_SOCKET | SCOPE_SIGNAL;
	return attr;
}

static int add_path_rule(int ruleset, const char *path, uint64_t access, struct error *err)
{
	AUTO_CLOSE int fd = open(path, O_PATH | O_CLOEXEC);
	struct landlock_path_beneath_attr rule = { .allowed_access = access, .parent_fd = fd };
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0)
		return fail_errno(err, "cannot open %s for Landlock", path);
	if (!S_ISDIR(st.st_mode))
		rule.allowed_access &= FS_WRITE_FILE | FS_RESOLVE_UNIX;
	if (syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) < 0)
		return fail_errno(err, "cannot add a Landlock rule for %s", path);
	return 0;
}

/* A rule holds for all beneath its path, so the folders above a live workspace go without too. */
static uint64_t writing_in(const char *path, const struct landlock_request *request)
{
	return request->live && path_below(request->live, path) ? FS_WRITE_DIR :
								  FS_WRITE_DIR | FS_RESOLVE_UNIX;
}

static int enforce(const struct ruleset_attr *attr, const struct landlock_request *request,
		   struct error *err)
{
	AUTO_CLOSE int ruleset = (int)syscall(SYS_landlock_create_ruleset, attr, sizeof(*attr), 0);

	if (ruleset < 0)
		return fail_errno(err, "cannot make a Landlock ruleset");
	if (attr->handled_access_fs) {
		int r = add_path_rule(ruleset, "/", FS_READ, err);

		/* mq_open() goes through a mount of the kernel's own, which is not beneath /. */
		if (r == 0 && access("/dev/mqueue", F_OK) == 0)
			r = add_path_rule(ruleset, "/dev/mqueue", attr->handled_access_fs, err);
		for (size_t i = 0; r == 0 && i < request->n_writable; i++)
			r = add_path_rule(ruleset, request->writable[i],
					  attr->handled_access_fs &
						  writing_in(request->writable[i], request),
					  err);
		if (r < 0)
			return r;
	}
	if (syscall(SYS_landlock_restrict_self, ruleset, 0) < 0)
		return fail_errno(err, "cannot enforce the Landlock ruleset");
	return 0;
}

int landlock_restrict(const struct landlock_request *request, int *abi, struct error *err)
{
	int version =
		(int)syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
	struct ruleset_attr attr;
	int r;

	/* Not built in, not enabled at boot, or unknown to the seccomp filter of a container. */
	if (version < 0 && errno != ENOSYS && errno != EOPNOTSUPP && errno != EPERM)
		return fail_errno(err, "cannot ask for Landlock's version");
	attr = choose_restrictions(version, request);
	if (!attr.handled_access_fs && !attr.scoped) {
		*abi = 0;
		return 0;
	}
	r = enforce(&attr, request, err);
	if (r == 0)
		*abi = version;
	return r;
}
