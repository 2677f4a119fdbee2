#include "seccomp/profile.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/install.h"
#include "seccomp/stamp.h"

/* The router's filter is installed beside these, and is not for agents. */
static const char *const shipped[] = { "default", "strict", "nested" };

static int damaged(const char *name, struct error *err)
{
	return fail(err, EBADMSG, "%s is not a seccomp filter of this version; reinstall agentrun",
		    name);
}

int profile_read(int fd, const char *name, struct profile *out, struct error *err)
{
	AUTO_FREE struct sock_filter *code = NULL;
	struct sock_filter stamp;
	struct stat st;
	size_t length;
	ssize_t got;

	if (fstat(fd, &st) < 0)
		return fail_errno(err, "cannot examine %s", name);
	length = (size_t)st.st_size / sizeof(*code);
	if (length < 2 || length > BPF_MAXINSNS || (size_t)st.st_size % sizeof(*code))
		return damaged(name, err);
	code = xmalloc((size_t)st.st_size);
	got = pread(fd, code, (size_t)st.st_size, 0);
	if (got < 0)
		return fail_errno(err, "cannot read %s", name);
	if (got != st.st_size)
		return damaged(name, err);
	stamp = code[length - 1];
	if (stamp.code != STAMP_CODE || (stamp.k & ~STAMP_FLAGS) != STAMP_VERSION)
		return damaged(name, err);
	*out = (struct profile){
		.code = take_ptr(code),
		.length = length,
		.permits_mounts = stamp.k & STAMP_PERMITS_MOUNTS,
	};
	return 0;
}

static int load_shipped(const char *name, struct profile *out, struct error *err)
{
	AUTO_FREE char *path = xasprintf(INSTALL_SHARE "seccomp/%s.bpf", name);
	AUTO_CLOSE int fd = install_open(path, O_RDONLY, err);

	return fd < 0 ? fd : profile_read(fd, path, out, err);
}

static int run_compiler(char *program, const char *path, int filter, int complaint, int *status,
			struct error *err)
{
	char *const argv[] = { program, "--", (char *)path, "-", NULL };
	posix_spawn_file_actions_t actions;
	pid_t child;
	int error = posix_spawn_file_actions_init(&actions);

	if (error)
		return fail(err, error, "cannot run %s: %s", program, strerror(error));
	error = posix_spawn_file_actions_adddup2(&actions, filter, STDOUT_FILENO);
	if (!error)
		error = posix_spawn_file_actions_adddup2(&actions, complaint, STDERR_FILENO);
	if (!error)
		error = posix_spawn(&child, program, &actions, NULL, argv, environ);
	posix_spawn_file_actions_destroy(&actions);
	if (error)
		return fail(err, error, "cannot run %s: %s", program, strerror(error));
	/* If our caller ignores SIGCHLD there is no status, and the filter's stamp has to tell. */
	if (TEMP_FAILURE_RETRY(waitpid(child, status, 0)) < 0 && errno != ECHILD)
		return fail_errno(err, "cannot wait for %s", program);
	return 0;
}

static int compile_own(const char *path, struct profile *out, struct error *err)
{
	AUTO_CLOSE int filter = memfd_create("filter", MFD_CLOEXEC);
	AUTO_CLOSE int complaint = memfd_create("complaint", MFD_CLOEXEC);
	AUTO_FREE char *program = NULL;
	char text[ERROR_TEXT_MAX] = "";
	int status = 0, r;

	if (filter < 0 || complaint < 0)
		return fail_errno(err, "cannot make a scratch file");
	r = install_path(INSTALL_LIBEXEC "agentrun-seccomp", &program, err);
	if (r == 0)
		r = run_compiler(program, path, filter, complaint, &status, err);
	if (r < 0)
		return r;
	if (pread(complaint, text, sizeof(text) - 1, 0) > 0)
		return fail(err, EINVAL, "%.*s", (int)strcspn(text, "\n"), text);
	if (status)
		return fail(err, EIO, "agentrun-seccomp died while compiling %s", path);
	return profile_read(filter, path, out, err);
}

int profile_load(const char *name_or_path, struct profile *out, struct error *err)
{
	if (strchr(name_or_path, '/'))
		return compile_own(name_or_path, out, err);
	for (size_t i = 0; i < ARRAY_LEN(shipped); i++)
		if (strcmp(name_or_path, shipped[i]) == 0)
			return load_shipped(shipped[i], out, err);
	return fail(err, ENOENT,
		    "no seccomp profile is named \"%s\"; use default, strict, nested or ./FILE",
		    name_or_path);
}

void profile_free(struct profile *profile)
{
	free(profile->code);
	*profile = (struct profile){ 0 };
}
