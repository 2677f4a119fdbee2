#include "library/sandbox.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>

#include "base/transfer.h"

#define AUTO_RESULT __attribute__((cleanup(agentrun_result_free)))

/* An operation's exit code is an errno, and `stderr_text` is what it wrote to standard error. */
static int operation_status(const struct agentrun_result *result, const char *stderr_text,
			    struct error *err)
{
	AUTO_JSON json_t *facts = NULL;

	if (result->outcome == AGENTRUN_EXITED && result->exit_code == 0)
		return 0;
	if (result->outcome == AGENTRUN_EXITED)
		return fail(err, result->exit_code == ESHUTDOWN ? EIO : result->exit_code, "%s",
			    stderr_text);
	if (result->outcome != AGENTRUN_ERROR)
		return fail(err, EIO, "the copy was killed inside the sandbox");
	facts = json_loads(result->json, 0, NULL);
	return fail(err, result->error, "%s", answer_text(facts, "message"));
}

int agentrun_read_file(struct agentrun_sandbox *sandbox, const char *path, size_t max, char **bytes,
		       size_t *len, struct agentrun_error *error)
{
	const struct agentrun_command command = { .size = sizeof(command),
						  .argv = (const char *[]){ path, NULL },
						  .output_max = MAX(max, ERROR_TEXT_MAX) };
	AUTO_RESULT struct agentrun_result result = { 0 };
	struct error *err = as_error(error);
	int r = job_collect(sandbox, &command, "read", &result, err);

	if (r == -EFBIG || (r == 0 && (result.truncated || result.out_len > max)))
		return fail(err, EFBIG, "%s is larger than %zu bytes", path, max);
	r = r ?: operation_status(&result, result.err, err);
	if (r == 0) {
		*bytes = take_ptr(result.out);
		*len = result.out_len;
	}
	return r;
}

int agentrun_write_file(struct agentrun_sandbox *sandbox, const char *path, const void *bytes,
			size_t len, struct agentrun_error *error)
{
	const struct agentrun_command command = { .size = sizeof(command),
						  .argv = (const char *[]){ path, NULL },
						  .input = bytes,
						  .input_len = len };
	AUTO_RESULT struct agentrun_result result = { 0 };
	int r = job_collect(sandbox, &command, "write", &result, as_error(error));

	return r ?: operation_status(&result, result.err, as_error(error));
}

static int move_bytes(int stream, const struct copy_request *request, struct error *err)
{
	if (fcntl(stream, F_SETFL, 0) < 0)
		return fail_errno(err, "cannot use a pipe");
	if (request->inward)
		return request->host_path ? transfer_pack(stream, request->host_path, err) :
					    transfer_copy(STDIN_FILENO, stream, "-", err);
	return request->host_path ?
		       transfer_unpack(stream, request->path, request->host_path, err) :
		       transfer_copy(stream, STDOUT_FILENO, "-", err);
}

/* The sandbox's side may close the pipe first, so SIGPIPE is blocked in this thread and dropped. */
static int copy_host_side(struct agentrun_job *job, const struct copy_request *request,
			  struct error *err)
{
	sigset_t broken_pipe, old;
	int r;

	sigemptyset(&broken_pipe);
	sigaddset(&broken_pipe, SIGPIPE);
	pthread_sigmask(SIG_BLOCK, &broken_pipe, &old);
	close_fd(&job->input_reader);
	r = move_bytes(job->streams[!request->inward], request, err);
	if (r == -EPIPE)
		(void)sigtimedwait(&broken_pipe, NULL, &(struct timespec){ 0 });
	pthread_sigmask(SIG_SETMASK, &old, NULL);
	close_fd(&job->streams[!request->inward]);
	return r;
}

static int await_sandbox_side(struct agentrun_job *job, struct error *err)
{
	AUTO_RESULT struct agentrun_result result = { 0 };
	char stderr_text[ERROR_TEXT_MAX] = "";
	int r = agentrun_job_wait(job, -1, &result, as_public(err));

	(void)!read(job->streams[2], stderr_text, sizeof(stderr_text) - 1);
	return r ?: operation_status(&result, stderr_text, err);
}

/* Refuses a destination that is a symlink, or lies behind one that an earlier copy made. */
static int check_destination(const struct copy_request *request, struct error *err)
{
	const char *path = request->inward ? NULL : request->host_path;

	for (size_t len = 1; path && path[len - 1] && len < PATH_MAX; len++) {
		char part[PATH_MAX];
		struct stat st;

		if (path[len] && path[len] != '/')
			continue;
		memcpy(part, path, len);
		part[len] = '\0';
		if (lstat(part, &st) == 0 && S_ISLNK(st.st_mode) &&
		    (!path[len] || st.st_mtime == TRANSFER_LINK_TIME))
			return fail(err, ELOOP,
				    "%s is a symlink, which an earlier copy may have left; "
				    "remove it, or name its target",
				    part);
	}
	return 0;
}

int files_copy(struct agentrun_sandbox *sandbox, const struct copy_request *request,
	       struct error *err)
{
	static const char *const operations[2][2] = { { "read", "write" }, { "pack", "unpack" } };
	const char *argv[] = { request->host_path, request->path, NULL };
	const struct agentrun_command command = {
		.size = sizeof(command),
		.argv = request->inward && request->host_path ? argv : argv + 1,
		.user = request->user,
		.flags = request->inward ? AGENTRUN_STDIN : 0,
	};
	struct agentrun_job *job;
	int r = check_destination(request, err) ?:
						  job_begin(sandbox, &command,
							    operations[request->host_path != NULL][request->inward], &job,
							    err);

	if (r < 0)
		return r;
	r = copy_host_side(job, request, err);
	/* If the stream broke, the cause is at its other end. */
	if (r == 0 || r == -EPIPE)
		r = await_sandbox_side(job, err) ?: r;
	agentrun_job_close(job);
	return r;
}

int agentrun_copy_in(struct agentrun_sandbox *sandbox, const char *host_path, const char *path,
		     struct agentrun_error *error)
{
	return files_copy(sandbox, &(struct copy_request){ true, host_path, path, NULL },
			  as_error(error));
}

int agentrun_copy_out(struct agentrun_sandbox *sandbox, const char *path, const char *host_path,
		      struct agentrun_error *error)
{
	return files_copy(sandbox, &(struct copy_request){ false, host_path, path, NULL },
			  as_error(error));
}
