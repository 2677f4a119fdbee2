#include "seccomp/profile.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/install.h"
#include "base/subprocess.h"

/* The filters of our own programs are installed beside these, and are not for agents. */
static const char *const shipped[] = { "default", "strict", "nested" };

static int damaged(const char *name, struct error *err)
{
	return fail(err, EBADMSG, "%s is not a seccomp filter of this version; reinstall agentrun",
		    name);
}

int profile_read(int fd, const char *name, struct profile *out, struct error *err)
{
	AUTO_FREE struct sock_filter *code = NULL;
	struct sock_filter trailer;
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
	trailer = code[length - 1];
	if (trailer.code != TRAILER_CODE || (trailer.k & ~TRAILER_FLAGS) != TRAILER_VERSION)
		return damaged(name, err);
	*out = (struct profile){
		.code = take_ptr(code),
		.length = length,
		.permits_mounts = trailer.k & TRAILER_PERMITS_MOUNTS,
	};
	return 0;
}

static int load_shipped(const char *name, struct profile *out, struct error *err)
{
	AUTO_FREE char *path = xasprintf(INSTALL_SHARE "seccomp/%s.bpf", name);
	AUTO_CLOSE int fd = install_open(path, O_RDONLY, err);

	return fd < 0 ? fd : profile_read(fd, path, out, err);
}

static int compile_file(const char *path, struct profile *out, struct error *err)
{
	AUTO_CLOSE int filter = memfd_create("filter", MFD_CLOEXEC);
	AUTO_CLOSE int errors = memfd_create("complaint", MFD_CLOEXEC);
	AUTO_FREE char *program = NULL;
	char text[ERROR_TEXT_MAX] = "";
	int status, r;

	if (filter < 0 || errors < 0)
		return fail_errno(err, "cannot make a scratch file");
	r = install_path(INSTALL_LIBEXEC "agentrun-seccomp", &program, err);
	if (r < 0)
		return r;

	/* The profile may be /dev/stdin, or /dev/fd/N from a shell's process substitution. */
	const struct subprocess compiler = { .argv = (char *[]){ program, "--", (char *)path, "-",
								 NULL },
					     SUBPROCESS_FDS(STDIN_FILENO, filter, errors),
					     .keep_fds = true,
					     .keep_ignored = true };
	const pid_t pid = subprocess_start(&compiler, err);
	if (pid < 0)
		return pid;
	/* If our caller ignores SIGCHLD there is no status, but the filter's trailer is checked. */
	status = subprocess_wait(pid);
	if (pread(errors, text, sizeof(text) - 1, 0) > 0)
		return fail(err, EINVAL, "%.*s", (int)strcspn(text, "\n"), text);
	if (status > 0)
		return fail(err, EIO, "agentrun-seccomp died while compiling %s", path);
	return profile_read(filter, path, out, err);
}

int profile_load(const char *name_or_path, struct profile *out, struct error *err)
{
	if (strchr(name_or_path, '/'))
		return compile_file(name_or_path, out, err);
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
