#include "evidence/result.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/json.h"
#include "evidence/timestamp.h"
#include "protocol/schema.h"

struct result_copy {
	char *path;
	const char *name; /* within `path`; NULL for a stream */
	int fd;		  /* the directory, or the stream */
	bool own;	  /* the run's own, which is signed */
};

const char *outcome_name(enum outcome outcome)
{
	static const char *const names[] = {
		[OUTCOME_ERROR] = "error",	 [OUTCOME_EXITED] = "exited",
		[OUTCOME_SIGNALED] = "signaled", [OUTCOME_ABORTED] = "aborted",
		[OUTCOME_STOPPED] = "stopped",
	};

	return names[outcome];
}

void result_set_outcome(struct result *result, enum outcome outcome, const char *reason,
			const char *message)
{
	result->outcome = outcome;
	result->reason = reason;
	result->exit_code = 0;
	result->message = message ? result->message_text.text : NULL;
	if (message)
		(void)fail(&result->message_text, 0, "%s", message);
}

void result_free(struct result *result)
{
	signer_close(result->signer);
	free(result->identity);
	json_decref(result->limits);
	json_decref(result->phases);
	json_decref(result->usage);
	json_decref(result->recording.unreplayable);
	json_decref(result->recording.sha256);
}

void result_add_inventory(json_t *to, const json_t *from)
{
	static const char *const keys[] = { "owner", "identity", "class", "attested" };

	for (size_t i = 0; i < ARRAY_LEN(keys); i++)
		if (json_object_get(from, keys[i]))
			json_object_set(to, keys[i], json_object_get(from, keys[i]));
}

int result_exit_status(const struct result *result)
{
	switch (result->outcome) {
	case OUTCOME_EXITED:
		return result->exit_code;
	case OUTCOME_SIGNALED:
		return 128 + result->signal;
	case OUTCOME_STOPPED: /* no success, even if the agent left with 0 when asked to */
		return 128 + (result->signal ? result->signal : SIGTERM);
	case OUTCOME_ABORTED:
		return STATUS_ABORTED;
	case OUTCOME_ERROR:
		if (result->exit_code == STATUS_CANNOT_EXECUTE ||
		    result->exit_code == STATUS_NOT_FOUND)
			return result->exit_code;
	}
	return STATUS_FAILED;
}

static json_t *time_to_json(struct timespec time)
{
	char text[TIMESTAMP_SIZE];

	return time.tv_sec ? json_string(timestamp_format(time, text)) : json_null();
}

static json_t *count(uint64_t n)
{
	return json_integer((json_int_t)n);
}

static json_t *recording_to_json(const struct result_recording *r)
{
	return json_pack("{sb sb sO* sO*}", "terminal", r->terminal, "joined", r->joined,
			 "unreplayable", r->unreplayable, "sha256", r->sha256);
}

static json_t *changes_to_json(const struct result_changes *c)
{
	return json_pack("{so so so so*}", "added", count(c->added), "modified", count(c->modified),
			 "deleted", count(c->deleted), "live", c->live ? json_true() : NULL);
}

json_t *result_to_json(const struct result *result)
{
	const struct record_head *head = &result->record;
	const struct {
		const char *key;
		json_t *value; /* NULL leaves the field out */
	} fields[] = {
		{ "format", json_integer(RESULT_FORMAT) },
		{ "run", json_from_text(result->run) },
		{ "outcome", json_string(outcome_name(result->outcome)) },
		{ "reason", json_from_text(result->reason) },
		{ "message", json_from_text(result->message) },
		{ "exit_code", json_integer(result_exit_status(result)) },
		{ "signal", result->signal ? json_integer(result->signal) : json_null() },
		{ "egress_hash", json_from_text(result->egress_hash) },
		{ "denials", count(result->denials) },
		{ "started", time_to_json(result->started) },
		{ "ended", time_to_json(result->ended) },
		{ "resources",
		  json_pack("{so so so so so}", "wall_ms", count(result->wall_ms), "cpu_ms",
			    count(result->cpu_ms), "max_rss_bytes", count(result->max_rss_bytes),
			    "bytes_sent", count(result->bytes_sent), "bytes_received",
			    count(result->bytes_received)) },
		{ "limits", result->limits ? json_incref(result->limits) : json_object() },
		{ "record", head->events ? json_pack("{so ss}", "events", count(head->events),
						     "hash", head->hash) :
					   json_null() },
		{ "users", result->users ? json_string(result->users) : NULL },
		{ "kernel", result->kernel ? json_string(result->kernel) : NULL },
		{ "unguarded", result->egress_hash ? json_boolean(result->unguarded) : NULL },
		{ "parent", result->parent ? json_string(result->parent) : NULL },
		{ "from", *result->from ? json_string(result->from) : NULL },
		{ "phases", json_incref(result->phases) },
		{ "widened", result->phases ? json_boolean(result->widened) : NULL },
		{ "recording",
		  result->recording.made ? recording_to_json(&result->recording) : NULL },
		{ "owner", result->identity ? json_from_text(result->owner) : NULL },
		{ "identity", result->identity ? json_string(result->identity) : NULL },
		{ "class", result->identity ? json_string(boundary_classes[result->class]) : NULL },
		{ "attested", result->identity ? json_boolean(result->attested) : NULL },
		{ "usage", json_incref(result->usage) },
		{ "quarantined", result->quarantined ? json_true() : NULL },
		{ "changes", result->changes.counted ? changes_to_json(&result->changes) : NULL },
	};
	json_t *object = json_object();

	for (size_t i = 0; i < ARRAY_LEN(fields); i++)
		if (fields[i].value)
			json_object_set_new(object, fields[i].key, fields[i].value);
	return object;
}

/* /dev/stderr, a shell's >(command), a FIFO: these are written to, never replaced. */
static int open_stream(const char *path, struct error *err)
{
	/* Non-blocking, or a FIFO that nobody reads would hang the launch. */
	AUTO_CLOSE int fd = open(path, O_WRONLY | O_APPEND | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);

	if (fd < 0 || fcntl(fd, F_SETFL, O_APPEND) < 0)
		return fail_errno(err, "--result: cannot open %s", path);
	return take_fd(&fd);
}

static bool is_stream(const char *path)
{
	static const char *const prefixes[] = { "/dev/std", "/dev/fd/", "/proc/self/fd/" };
	struct stat st;

	for (size_t i = 0; i < ARRAY_LEN(prefixes); i++)
		if (strncmp(path, prefixes[i], strlen(prefixes[i])) == 0)
			return true;
	return lstat(path, &st) == 0 && (S_ISFIFO(st.st_mode) || S_ISCHR(st.st_mode));
}

static int open_parent(const char *path, size_t name_at, struct error *err)
{
	AUTO_FREE char *parent = xasprintf("%.*s.", (int)name_at, path);
	AUTO_CLOSE int fd = open(parent, O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (!path[name_at])
		return fail(err, EISDIR, "--result: '%s' does not name a file", path);
	if (fd < 0 || faccessat(fd, ".", W_OK | X_OK, 0) < 0)
		return fail_errno(err, "--result: cannot write to the directory of %s", path);
	if (unlinkat(fd, path + name_at, 0) < 0 && errno != ENOENT)
		return fail_errno(err, "--result: cannot replace %s", path);
	return take_fd(&fd);
}

int result_copy_open(struct result_copy **out, const char *path, struct error *err)
{
	const char *slash = strrchr(path, '/');
	size_t name_at = slash ? (size_t)(slash - path) + 1 : 0;
	bool stream = is_stream(path);

	int fd = stream ? open_stream(path, err) : open_parent(path, name_at, err);
	if (fd < 0)
		return fd;

	struct result_copy *copy = xmalloc(sizeof(*copy));
	copy->path = xstrdup(path);
	copy->name = stream ? NULL : copy->path + name_at;
	copy->fd = fd;
	copy->own = false;
	*out = copy;
	return 0;
}

void result_copy_close(struct result_copy *copy)
{
	if (!copy)
		return;
	close(copy->fd);
	free(copy->path);
	free(copy);
}

/* The agent may have written to the directory: the temporary name is one that it cannot guess. */
static int replace_file(int dir, const char *name, const char *text)
{
	uint64_t bits;

	if (getrandom(&bits, sizeof(bits), 0) < 0)
		return -errno;

	AUTO_FREE char *temporary = xasprintf(".result-%016" PRIx64, bits);
	int fd = openat(dir, temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
	if (fd < 0)
		return -errno;

	int r = write_all(fd, text, strlen(text));
	if (close(fd) < 0 && r == 0) /* where NFS reports a failed write */
		r = -errno;
	if (r == 0 && renameat(dir, temporary, dir, name) < 0)
		r = -errno;
	if (r < 0)
		(void)unlinkat(dir, temporary, 0);
	return r;
}

static int put_text(const struct result_copy *to, const char *text, struct error *err)
{
	int r = to->name ? replace_file(to->fd, to->name, text) :
			   write_all(to->fd, text, strlen(text));

	return r < 0 ? fail(err, -r, "cannot write %s: %s", to->path, strerror(-r)) : 0;
}

int result_copy_write(const struct result_copy *to, const json_t *object, struct error *err)
{
	AUTO_FREE char *dump = json_dumps(object, JSON_INDENT(2) | JSON_ENSURE_ASCII);
	AUTO_FREE char *text = dump ? xasprintf("%s\n", dump) : NULL;

	return text ? put_text(to, text, err) : fail(err, ENOMEM, "out of memory for %s", to->path);
}

static int deliver(const struct result *result, const struct result_copy *to, struct error *err)
{
	AUTO_JSON json_t *object = result_to_json(result);
	AUTO_FREE char *dump = json_dumps(object, JSON_INDENT(2) | JSON_ENSURE_ASCII);

	if (schema_check_result(object, err) < 0)
		return -EBADMSG;
	if (!dump)
		return fail(err, EINVAL, "cannot write %s: the result is not valid JSON", to->path);

	AUTO_FREE char *text = xasprintf("%s\n", dump);
	AUTO_FREE char *signature = to->own && result->signer ?
					    signer_sign(result->signer, text, result->record) :
					    NULL;
	int r = signature ? replace_file(to->fd, SIGNATURE_FILE, signature) : 0;

	if (r < 0)
		return fail(err, -r, "cannot write the signature of %s: %s", to->path,
			    strerror(-r));
	return put_text(to, text, err);
}

int result_write(const struct result *result, const struct run *run, const struct result_copy *copy,
		 struct error *err)
{
	AUTO_FREE char *path = run ? xasprintf("%s/" RESULT_FILE, run->path) : NULL;
	const struct result_copy own = { path, RESULT_FILE, run ? run->fd : -1, true };
	const struct result_copy *other = copy;
	struct error ignored;

	int r = run ? deliver(result, &own, err) : 0;
	if (r == -ENOSPC || r == -EDQUOT) {
		run_free_reserve(run);
		r = deliver(result, &own, err);
	}
	if (r == 0 && copy) {
		r = deliver(result, copy, err);
		other = run ? &own : NULL;
	}
	if (r < 0 && other) {
		struct result failed = *result;

		failed.outcome = OUTCOME_ERROR;
		failed.exit_code = 0;
		failed.reason = "result";
		failed.message = err->text;
		if (deliver(&failed, other, &ignored) < 0 && other->name)
			(void)unlinkat(other->fd, other->name, 0);
	}
	if (run && run_status(run) == RUN_FINISHED)
		run_mark_finished(run);
	return r;
}
