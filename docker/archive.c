/* Files into and out of a container. The inner half is a job, so it sees only the sandbox. */
#include <signal.h>
#include <sodium.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/text.h"
#include "docker/container.h"
#include "docker/resource.h"
#include "docker/tar.h"
#include "library/sandbox.h"

struct copy {
	struct container *container;
	struct agentrun_job *job;
	int client;
	bool inward;
};

static void copy_end(struct copy *copy)
{
	if (!copy->container)
		return;
	agentrun_job_close(copy->job);
	copy->container->copies--;
	engine_wake(&copy->container->changed);
}
#define AUTO_COPY __attribute__((cleanup(copy_end)))

static int copy_begin(struct copy *copy, struct request *request, struct container *c,
		      const char *operation, const char *const *argv, struct error *err)
{
	const bool inward = strcmp(operation, "extract") == 0;
	const struct agentrun_command command = { sizeof(command), argv,
						  .flags = inward ? AGENTRUN_STDIN : 0 };
	int r;

	if (c->hold >= 0)
		return fail(err, EBUSY, "container %s is paused, unpause it before copying", c->id);
	if ((r = container_launch(c, err)) < 0)
		return r;
	*copy = (struct copy){ c, NULL, request->fd, inward };
	c->copies++;
	return UNLOCKED(job_begin(c->sandbox, &command, operation, &copy->job, err));
}

/* Waits for the job. Its exit code is an errno, which it explains on standard error. */
static int copy_result(struct copy *copy, struct error *err)
{
	struct pollfd fds[] = { { agentrun_job_fd(copy->job), POLLIN, 0 }, { copy->client, 0, 0 } };
	AUTO_RESULT struct agentrun_result result = { 0 };
	char why[ERROR_TEXT_MAX] = "";
	int r;

	if (!copy->job->over && UNLOCKED(poll(fds, ARRAY_LEN(fds), -1)) > 0 && !fds[0].revents)
		return fail(err, EPIPE, "the client has left");
	r = UNLOCKED(agentrun_job_wait(copy->job, -1, &result, as_public(err)));
	if (r < 0 || result.exit_code == 0)
		return r;
	if (result.outcome != AGENTRUN_EXITED)
		return fail(err, EIO, "the copy failed in the container: %s", result.json);
	(void)!read(agentrun_job_stream(copy->job, 2), why, sizeof(why) - 1);
	r = result.exit_code;
	return fail(err, r == EROFS ? EPERM : r == ENOTDIR || r == EISDIR ? EINVAL : r, "%s", why);
}

static int move(void *bytes, size_t len, void *arg, struct error *err)
{
	struct copy *copy = arg;
	const int fd = agentrun_job_stream(copy->job, !copy->inward);
	struct pollfd fds[] = { { fd, copy->inward ? POLLOUT : POLLIN, 0 },
				{ agentrun_job_fd(copy->job), POLLIN, 0 },
				{ copy->client, 0, 0 } };

	for (size_t done = 0; done < len;) {
		char *at = (char *)bytes + done;
		const ssize_t n =
			copy->inward ? write(fd, at, len - done) : read(fd, at, len - done);

		if (n > 0)
			done += (size_t)n;
		else if (n == 0 || errno != EAGAIN || fds[1].revents || fds[2].revents)
			return copy_result(copy, err) ?: fail(err, EIO, "the copy was cut short");
		else
			(void)UNLOCKED(poll(fds, ARRAY_LEN(fds), -1));
	}
	return 0;
}

/* As Go's os.FileMode has it. */
static json_int_t go_mode(uint32_t mode)
{
	return (mode & ACCESSPERMS) | (json_int_t)S_ISDIR(mode) << 31 | S_ISLNK(mode) << 27 |
	       (S_ISBLK(mode) || S_ISCHR(mode)) << 26 | S_ISFIFO(mode) << 25 |
	       S_ISSOCK(mode) << 24 | !!(mode & S_ISUID) << 23 | !!(mode & S_ISGID) << 22 |
	       S_ISCHR(mode) << 21 | !!(mode & S_ISVTX) << 20;
}

/* The last part of the path, which is "." for a folder's contents. To be freed. */
static char *name_of(const char *path)
{
	size_t end = strlen(path), start;

	while (end > 0 && path[end - 1] == '/')
		end--;
	for (start = end; start > 0 && path[start - 1] != '/';)
		start--;
	if (end == start || (end - start == 2 && text_after(path + start, "..")))
		return xstrdup(".");
	return xstrndup(path + start, end - start);
}

static int take_path(const struct request *request, char **path, struct error *err)
{
	const char *given = query_text(request, "path", NULL);

	if (!given)
		return fail(err, EINVAL, "bad parameter: path cannot be empty");
	*path = xasprintf("%s%s", *given == '/' ? "" : "/", given);
	return 0;
}

static int add_stat(struct request *request, struct container *c, const char *path,
		    struct error *err)
{
	AUTO_FREE char *name = name_of(path), *text = NULL, *encoded = NULL;
	AUTO_COPY struct copy copy = { 0 };
	AUTO_JSON json_t *facts = NULL;
	struct file_entry entry;
	const struct entry_header *h = &entry.header;
	size_t size;
	int r = copy_begin(&copy, request, c, "stat", (const char *[]){ path, NULL }, err);

	if (r < 0)
		return r;
	r = file_entry_read(&entry, move, &copy, err) ?: copy_result(&copy, err);
	if (r == -ENOENT)
		return fail(err, ENOENT, "Could not find the file %s in container %s",
			    query_text(request, "path", ""), request->name);
	if (r < 0)
		return r;
	facts = json_pack("{so sI sI ss so}", "name", json_from_text(name), "size",
			  (json_int_t)h->size, "mode", go_mode(h->mode), "mtime",
			  TIME_TEXT(MIN(MAX(h->mtime, 0), UINT32_MAX) * 1000000000 +
				    h->mtime_ns % 1000000000),
			  "linkTarget", json_from_text(entry.target));
	text = allocated(json_dumps(facts, JSON_COMPACT));
	encoded = xmalloc(
		size = sodium_base64_ENCODED_LEN(strlen(text), sodium_base64_VARIANT_ORIGINAL));
	reply_header(request, "X-Docker-Container-Path-Stat",
		     sodium_bin2base64(encoded, size, (void *)text, strlen(text),
				       sodium_base64_VARIANT_ORIGINAL));
	return 0;
}

static int head(struct request *request, struct container *c, struct error *err)
{
	AUTO_FREE char *path = NULL;

	return take_path(request, &path, err)	       ?:
		       add_stat(request, c, path, err) ?:
							 reply_empty(request, 200);
}

static int send_tree(struct request *request, struct container *c, const char *path,
		     const char *name, const char *action, struct error *err)
{
	AUTO_COPY struct copy copy = { 0 };
	int r = copy_begin(&copy, request, c, "archive", (const char *[]){ path, name, NULL }, err);

	r = r ?: tar_send(request, move, &copy, err) ?: copy_result(&copy, err);
	if (r == 0)
		container_event(c, action, NULL);
	return r;
}

static int get(struct request *request, struct container *c, struct error *err)
{
	AUTO_FREE char *path = NULL, *name = NULL;
	const int r = take_path(request, &path, err) ?: add_stat(request, c, path, err);

	return r ?: send_tree(request, c, path, name = name_of(path), "archive-path", err);
}

static int export(struct request *request, struct container *c, struct error *err)
{
	return send_tree(request, c, "/", "", "export", err);
}

static int put(struct request *request, struct container *c, struct error *err)
{
	AUTO_FREE char *owner = query_flag(request, "copyUIDGID") ? container_user(c, "") : NULL;
	const char *kinds = query_flag(request, "noOverwriteDirNonDir") ? "keep" : "replace";
	AUTO_COPY struct copy copy = { 0 };
	AUTO_FREE char *path = NULL;
	const void *padding;
	int r = take_path(request, &path, err);

	r = r	  ?:
		    copy_begin(&copy, request, c, "extract",
			       (const char *[]){ path, kinds, owner, NULL }, err);
	if (r < 0 || (r = tar_receive(request, move, &copy, err)) < 0)
		return r;
	agentrun_job_close_input(copy.job);
	if ((r = copy_result(&copy, err)) < 0)
		return r;
	while (request_read(request, &padding, NULL) > 0)
		;
	container_event(c, "extract-to-dir", NULL);
	return reply_empty(request, 200);
}

static const struct api_route routes[] = {
	{ "HEAD", "/containers/*/archive", .on_container = head },
	{ "GET", "/containers/*/archive", .on_container = get },
	{ "PUT", "/containers/*/archive", .on_container = put, .streams = true },
	{ "GET", "/containers/*/export", .on_container = export },
	{ 0 },
};

const struct resource archive_resource = { .routes = routes };
