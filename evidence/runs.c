/*
 * Making and opening a run.
 *
 * A run is live while its supervisor holds a POSIX record lock on runs/ID/lock. Unlike flock() and
 * open-file-description locks, that kind belongs to the process: forks of the supervisor do not
 * keep it, and the kernel drops it however the supervisor dies. The price is that closing any
 * descriptor of the file drops it too, so nothing but this file opens it, and never twice.
 *
 * The file is not empty until the result is in place. That keeps room for the result on a disk that
 * the agent fills, and tells a run that could not finish from one whose files were taken away.
 */
#include "evidence/runs.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/json.h"
#include "evidence/result.h"
#include "evidence/timestamp.h"

#define LOCK_FILE "lock"
#define RUN_FILE_MAX (64u << 20)
#define RESERVE_BYTES 32768

/* The run whose lock this process holds. A fork inherits this variable, not the lock. */
static struct {
	char id[RUN_ID_LEN + 1];
	pid_t pid;
} held;

int run_open(struct run *run, const struct state *state, const char *id, struct error *err)
{
	if (!index_valid_id(id))
		return fail(err, ENOENT, "'%s' is not the id of a run", id);

	AUTO_FREE char *relative = xasprintf("runs/%s", id);
	int fd = openat(state->fd, relative, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (fd < 0)
		return fail_errno(err, "cannot open %s/%s", state->path, relative);
	*run = (struct run){ .path = xasprintf("%s/%s", state->path, relative),
			     .fd = fd,
			     .lock = -1 };
	memcpy(run->id, id, sizeof(run->id));
	return 0;
}

int run_open_named(struct run *run, const struct state *state, const char *group, const char *name,
		   struct error *err)
{
	char id[RUN_ID_LEN + 1];

	if (!index_get_name(state, group, name, id))
		return fail(err, ENOENT, "no run is named '%s%s%s'", group ? group : "",
			    group ? "/" : "", name);
	return run_open(run, state, id, err);
}

void run_close(struct run *run)
{
	if (run->lock >= 0) {
		close(run->lock);
		held.pid = 0;
	}
	close_fd(&run->fd);
	free(run->path);
	*run = (struct run)RUN_INIT;
}

static bool is_locked(const struct run *run)
{
	struct flock lock = { .l_type = F_RDLCK };

	if (held.pid == getpid() && strcmp(held.id, run->id) == 0)
		return true;

	AUTO_CLOSE int fd = openat(run->fd, LOCK_FILE, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	return fd >= 0 && fcntl(fd, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

enum run_status run_status(const struct run *run)
{
	/* In this order, a run that finishes between the two looks is not taken for a crash. */
	bool locked = is_locked(run);

	if (faccessat(run->fd, RESULT_FILE, F_OK, 0) == 0)
		return RUN_FINISHED;
	return locked ? RUN_LIVE : RUN_CRASHED;
}

void run_free_reserve(const struct run *run)
{
	(void)!ftruncate(run->lock, 1);
}

void run_mark_finished(const struct run *run)
{
	(void)!ftruncate(run->lock, 0);
}

bool run_is_unfinished(const struct run *run)
{
	struct stat st;

	return fstatat(run->fd, LOCK_FILE, &st, 0) == 0 && st.st_size > 0;
}

/* A copied run may hold a FIFO, which must not make us wait. */
static int open_file(const struct run *run, const char *file)
{
	return openat(run->fd, file, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
}

int run_read(const struct run *run, const char *file, struct buf *text, struct error *err)
{
	AUTO_CLOSE int fd = open_file(run, file);

	if (fd < 0 || read_all(fd, RUN_FILE_MAX, text) < 0)
		return fail_errno(err, "cannot read %s/%s", run->path, file);
	return 0;
}

int run_load(const struct run *run, const char *file, int format, json_t **object,
	     struct error *err)
{
	AUTO_CLOSE int fd = open_file(run, file);
	FILE *stream = fd < 0 ? NULL : fdopen(fd, "r"); /* json_loadfd() reads a byte at a time */
	json_error_t why;

	if (!stream)
		return fail_errno(err, "cannot open %s/%s", run->path, file);
	(void)take_fd(&fd);
	AUTO_JSON json_t *loaded = json_loadf(stream, JSON_REJECT_DUPLICATES, &why);
	(void)fclose(stream);
	if (!loaded)
		return fail(err, EBADMSG, "%s/%s is damaged: %s", run->path, file, why.text);
	if (json_integer_value(json_object_get(loaded, "format")) != format)
		return fail(err, EPROTO, "%s/%s is not in format %d: a newer agentrun may read it",
			    run->path, file, format);
	*object = json_incref(loaded);
	return 0;
}

static int check_name(const char *flag, const char *name, struct error *err)
{
	if (name && !index_valid_name(name))
		return fail(err, EINVAL,
			    "%s '%s': use up to %d letters, digits, '.', '_' and '-', "
			    "starting with a letter or digit",
			    flag, name, RUN_NAME_MAX);
	return 0;
}

/* Returns the descriptor that keeps others from taking the name until it is ours. */
static int reserve_name(const struct state *state, const struct run_request *request,
			struct error *err)
{
	struct run other = RUN_INIT;
	struct error why;

	if (strcmp(request->name, "last") == 0)
		return fail(err, EINVAL, "--name 'last': that word already means the newest run");

	AUTO_CLOSE int locked = index_lock_name(state, request->name, err);
	if (locked < 0)
		return locked;

	int r = run_open_named(&other, state, request->group, request->name, &why);
	if (r == 0 && run_status(&other) == RUN_LIVE)
		r = fail(err, EEXIST,
			 "run %s is live and already named '%s': choose another --name or --group",
			 other.id, request->name);
	else if (r < 0 && r != -ENOENT)
		*err = why;
	else
		r = take_fd(&locked);
	run_close(&other);
	return r;
}

static int make_directory(struct run *run, const struct state *state, struct error *err)
{
	char id[RUN_ID_LEN + 1];
	uint64_t bits;
	int r;

	do {
		if (getrandom(&bits, sizeof(bits), 0) != sizeof(bits))
			return fail_errno(err, "cannot get random bytes for the run's id");
		(void)snprintf(id, sizeof(id), "%012" PRIx64, bits >> (64 - 4 * RUN_ID_LEN));
		r = index_mkdir(state, "runs", id);
	} while (r < 0 && errno == EEXIST);
	if (r < 0)
		return fail_errno(err, "cannot make a directory in %s/runs", state->path);

	r = run_open(run, state, id, err);
	if (r < 0) {
		AUTO_FREE char *relative = xasprintf("runs/%s", id);
		(void)unlinkat(state->fd, relative, AT_REMOVEDIR);
	}
	return r;
}

/*
 * ext4 sets room aside for a write, but picks blocks only later, so a short run has none to free.
 * Other filesystems may compress the zeros away.
 */
static bool reserve_room(int fd)
{
	static const char zeros[RESERVE_BYTES];
	struct statfs fs;

	if (fstatfs(fd, &fs) == 0 && fs.f_type == EXT4_SUPER_MAGIC)
		return pwrite(fd, zeros, sizeof(zeros), 0) > 0;
	return fallocate(fd, 0, 0, RESERVE_BYTES) == 0;
}

static int take_lock(struct run *run, struct error *err)
{
	struct flock lock = { .l_type = F_WRLCK };

	run->lock = openat(run->fd, LOCK_FILE, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (run->lock < 0 || fcntl(run->lock, F_SETLK, &lock) < 0)
		return fail_errno(err, "cannot lock %s/" LOCK_FILE, run->path);
	if (!reserve_room(run->lock) && ftruncate(run->lock, 1) < 0)
		return fail_errno(err, "cannot write %s/" LOCK_FILE, run->path);
	memcpy(held.id, run->id, sizeof(held.id));
	held.pid = getpid();
	return 0;
}

static int store(const struct run *run, const char *file, const char *text, struct error *err)
{
	if (write_new(run->fd, file, 0600, text, strlen(text)) < 0)
		return fail_errno(err, "cannot write %s/%s", run->path, file);
	return 0;
}

static int write_description(const struct run *run, const struct run_request *request,
			     struct error *err)
{
	char started[TIMESTAMP_SIZE];

	AUTO_JSON json_t *object = json_pack(
		"{si ss so so ss? ss? ss}", "format", RUN_FORMAT, "run", run->id, "command",
		json_from_argv(request->command), "cwd", json_from_text(request->cwd), "name",
		request->name, "group", request->group, "started", timestamp_now(started));
	AUTO_FREE char *text = json_dumps(object, JSON_INDENT(2));
	if (!text)
		return fail(err, ENOMEM, "out of memory for run.json");

	AUTO_FREE char *line = xasprintf("%s\n", text);
	return store(run, "run.json", line, err);
}

/* The indexes are written last, so that a run found through one is complete and locked. */
static int fill(struct run *run, const struct state *state, const struct run_request *request,
		int name_lock, struct error *err)
{
	int r = take_lock(run, err);

	if (r == 0)
		r = store(run, "policy.ini", request->policy, err);
	if (r == 0)
		r = write_description(run, request, err);
	if (r == 0)
		r = index_set_last(state, request->cwd, run->id, err);
	if (r == 0 && request->name)
		r = index_set_name(name_lock, request->group, run->id, err);
	return r;
}

static void discard(struct run *run)
{
	static const char *const files[] = { "run.json", "policy.ini", LOCK_FILE };

	for (size_t i = 0; i < ARRAY_LEN(files); i++)
		(void)unlinkat(run->fd, files[i], 0);
	(void)rmdir(run->path);
	run_close(run);
}

int run_create(struct run *run, const struct state *state, const struct run_request *request,
	       struct error *err)
{
	AUTO_CLOSE int name_lock = -1;
	struct run made = RUN_INIT;
	int r;

	if (check_name("--name", request->name, err) < 0 ||
	    check_name("--group", request->group, err) < 0)
		return -EINVAL;
	if (request->name) {
		name_lock = reserve_name(state, request, err);
		if (name_lock < 0)
			return name_lock;
	}
	r = make_directory(&made, state, err);
	if (r < 0)
		return r;
	r = fill(&made, state, request, name_lock, err);
	if (r < 0) {
		discard(&made);
		return r;
	}
	*run = made;
	return 0;
}
