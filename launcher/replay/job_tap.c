#include "launcher/replay/job_tap.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/queue.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/cursor.h"
#include "base/io.h"
#include "base/json.h"
#include "base/sha256.h"
#include "launcher/replay/job_log.h"
#include "launcher/replay/recipe.h"
#include "protocol/init_list.h"

#define CHUNK 65536
/* Past either of these, an output is only counted and hashed. */
#define OUTPUT_KEPT_MAX (16U << 20)
#define OUTPUT_STEPS_MAX 4096

/* One pipe into another. tee(2) takes only what fits, so nothing waits in our memory. */
struct lane {
	struct job_tap *tap; /* NULL once the job has ended */
	int stream, from, to;
	struct event *readable, *writable;
	size_t owed; /* of what the job had written when it ended */
	LIST_ENTRY(lane) link;
};

struct job_tap {
	struct supervisor *s;
	uint32_t job;
	struct lane *lanes[3];
	struct {
		struct sha256 hash;
		uint64_t bytes;
		unsigned steps;
	} seen[3];
	void (*drained)(void *arg);
	void *arg;
};

static LIST_HEAD(, lane) lanes;

static json_t *new_step(const struct job_tap *tap, const char *kind)
{
	return json_pack("{ss sI}", "step", kind, "job", (json_int_t)tap->job);
}

static void log_number(struct job_tap *tap, const char *kind, const char *key, int number)
{
	json_t *step = new_step(tap, kind);

	json_object_set_new(step, key, json_integer(number));
	job_log_step(tap->s, step, NULL, 0);
}

static bool is_kept(const struct lane *lane)
{
	return lane->tap && supervisor_phase(lane->tap->s) == PHASE_RUNNING;
}

static void keep(struct job_tap *tap, int stream, const char *data, size_t len)
{
	const uint64_t before = tap->seen[stream].bytes;

	tap->seen[stream].bytes += len;
	if (stream == 0) {
		job_log_bytes(tap->s, tap->job, stream, data, len);
		return;
	}
	sha256_add(&tap->seen[stream].hash, data, len);
	if (before < OUTPUT_KEPT_MAX && tap->seen[stream].steps < OUTPUT_STEPS_MAX)
		tap->seen[stream].steps += job_log_bytes(tap->s, tap->job, stream, data,
							 MIN(len, OUTPUT_KEPT_MAX - before));
}

static void release(struct lane *lane)
{
	if (lane->tap)
		lane->tap->lanes[lane->stream] = NULL;
	event_free(lane->readable);
	event_free(lane->writable);
	close(lane->from);
	close(lane->to);
	LIST_REMOVE(lane, link);
	free(lane);
}

static bool is_full(int fd)
{
	return poll(&(struct pollfd){ fd, POLLOUT, 0 }, 1, 0) == 0;
}

/* Returns whether bytes moved. If not, the lane may be gone. */
static bool move(struct lane *lane)
{
	static char chunk[CHUNK];
	ssize_t n = tee(lane->from, lane->to, CHUNK, SPLICE_F_NONBLOCK);

	if (n > 0)
		n = read(lane->from, chunk, (size_t)n);
	if (n == 0 || (n < 0 && errno != EAGAIN)) {
		/* Input that ended, or output that lost its reader, was the client's doing. */
		if (is_kept(lane) && (n == 0) == (lane->stream == 0))
			log_number(lane->tap, "close", "stream", lane->stream);
		release(lane);
		return false;
	}
	if (n > 0 && is_kept(lane))
		keep(lane->tap, lane->stream, chunk, (size_t)n);
	if (n > 0)
		lane->owed -= MIN(lane->owed, (size_t)n);
	event_add(n < 0 && is_full(lane->to) ? lane->writable : lane->readable, NULL);
	return n > 0;
}

static void check_drained(struct job_tap *tap)
{
	for (int n = 1; n < 3; n++)
		if (tap->lanes[n] && tap->lanes[n]->owed)
			return;
	if (tap->drained)
		tap->drained(tap->arg);
}

static void on_ready(int fd, short what, void *arg)
{
	struct job_tap *tap = ((struct lane *)arg)->tap;

	move(arg);
	if (tap)
		check_drained(tap);
}

/* Puts a new pipe's end in the place of the client's. */
static int add_lane(struct job_tap *tap, int stream, int *fd, struct error *err)
{
	struct lane *lane;
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return fail_errno(err, "cannot make a pipe");
	lane = tap->lanes[stream] = xcalloc(1, sizeof(*lane));
	lane->tap = tap;
	lane->stream = stream;
	lane->from = stream ? ends[0] : *fd;
	lane->to = stream ? *fd : ends[1];
	lane->readable = supervisor_watch(tap->s, lane->from, EV_READ, on_ready, lane);
	lane->writable = supervisor_watch(tap->s, lane->to, EV_WRITE, on_ready, lane);
	LIST_INSERT_HEAD(&lanes, lane, link);
	*fd = ends[stream != 0];
	if (set_nonblocking(ends[stream == 0]) < 0 ||
	    account_give(&supervisor_plan(tap->s)->account, *fd) < 0)
		return fail_errno(err, "cannot prepare a pipe for the job");
	return 0;
}

static bool is_same_pipe(int a, int b)
{
	struct stat first, second;

	return fstat(a, &first) == 0 && fstat(b, &second) == 0 && first.st_dev == second.st_dev &&
	       first.st_ino == second.st_ino;
}

/* Returns whether the two outputs are one pipe, which they must stay to keep their order. */
static int add_lanes(struct job_tap *tap, uint32_t streams, int *fds, struct error *err)
{
	for (int n = 0; n < 3; n++) {
		if (!(streams & 1U << n))
			continue;
		if (n == 2 && tap->lanes[1] && is_same_pipe(tap->lanes[1]->to, *fds))
			return dup3(fds[-1], *fds, O_CLOEXEC) < 0 ?
				       fail_errno(err, "cannot share a pipe") :
				       true;
		if (add_lane(tap, n, fds++, err) < 0)
			return -EIO;
	}
	return false;
}

static void withhold_secrets(const struct buf *list, struct buf *out, json_t *withheld)
{
	struct cursor in = cursor_of(list->data, list->len);
	const char *text;
	uint8_t tag;

	while (cursor_u8(&in, &tag) && cursor_string(&in, &text)) {
		AUTO_FREE char *masked =
			tag == JOB_VARIABLE ? recipe_withhold(text, withheld) : NULL;

		init_list_add(out, tag, masked ?: text);
	}
}

static void log_start(struct job_tap *tap, const struct job_tap_request *request, bool joined)
{
	const struct init_start *start = request->start;
	AUTO_JSON json_t *withheld = json_array();
	AUTO_BUF struct buf list = { 0 };
	json_t *step = new_step(tap, "exec");

	withhold_secrets(request->list, &list, withheld);
	json_object_update_new(step, json_pack("{si sb sI ss* sO*}", "streams", (int)start->streams,
					       "joined", joined, "timeout_ms",
					       (json_int_t)request->timeout_ms, "operation",
					       request->operation, "withheld",
					       json_array_size(withheld) ? withheld : NULL));
	if (start->terminal)
		json_object_update_new(step, json_pack("{sb si si}", "terminal", true, "rows",
						       start->rows, "columns", start->columns));
	job_log_step(tap->s, step, list.data, list.len);
}

int job_tap_open(struct supervisor *s, const struct job_tap_request *request, struct job_tap **out,
		 struct error *err)
{
	AUTO_FREE struct job_tap *tap = NULL;
	int joined;

	if (!recording_get())
		return 0;
	tap = xcalloc(1, sizeof(*tap));
	tap->s = s;
	tap->job = request->job;
	joined = add_lanes(tap, request->start->streams, request->streams, err);
	for (int n = 0; n < 3; n++) {
		sha256_init(&tap->seen[n].hash);
		if (joined < 0 && tap->lanes[n])
			release(tap->lanes[n]);
	}
	if (joined < 0)
		return joined;
	log_start(tap, request, joined);
	*out = take_ptr(tap);
	return 0;
}

void job_tap_signal(struct job_tap *tap, int signal, bool leader)
{
	json_t *step;

	if (!tap || tap->drained)
		return;
	step = new_step(tap, "signal");
	json_object_set_new(step, "signal", json_integer(signal));
	if (leader)
		json_object_set_new(step, "leader", json_true());
	job_log_step(tap->s, step, NULL, 0);
}

/* A client need not read before it has the result, so its pipe grows to hold ours too. */
static void flush(struct job_tap *tap, int stream)
{
	struct lane *lane = tap->lanes[stream];
	int unread = 0;

	if (!lane || ioctl(lane->from, FIONREAD, &unread) < 0)
		return;
	lane->owed = (size_t)unread;
	while (lane->owed && move(lane))
		continue;
	if (tap->lanes[stream] && lane->owed)
		(void)fcntl(lane->to, F_SETPIPE_SZ,
			    fcntl(lane->to, F_GETPIPE_SZ) + fcntl(lane->from, F_GETPIPE_SZ));
	/* The last turn finds the end of the file, unless a process in the background has it. */
	for (bool more = true; more && tap->lanes[stream];) {
		more = lane->owed > 0;
		more &= move(lane);
	}
}

void job_tap_drain(struct job_tap *tap, void (*done)(void *arg), void *arg)
{
	flush(tap, 1);
	flush(tap, 2);
	tap->drained = done;
	tap->arg = arg;
	check_drained(tap);
}

static json_t *describe_output(struct job_tap *tap, int stream)
{
	char hex[SHA256_HEX + 1];

	sha256_finish_hex(&tap->seen[stream].hash, hex);
	return json_pack("{sI ss}", "bytes", (json_int_t)tap->seen[stream].bytes, "sha256", hex);
}

void job_tap_close(struct job_tap *tap, const json_t *result)
{
	json_t *step;

	if (!tap)
		return;
	if (!tap->drained) {
		flush(tap, 1);
		flush(tap, 2);
	}
	step = new_step(tap, "exit");
	json_object_update(step, (json_t *)result);
	json_object_set_new(step, "stdout", describe_output(tap, 1));
	json_object_set_new(step, "stderr", describe_output(tap, 2));
	job_log_step(tap->s, step, NULL, 0);
	if (supervisor_phase(tap->s) == PHASE_RUNNING)
		job_log_check_idle(tap->s);
	for (int n = 0; n < 3; n++)
		if (tap->lanes[n])
			tap->lanes[n]->tap = NULL;
	free(tap);
}

void job_taps_stop(void)
{
	for (struct lane *lane = LIST_FIRST(&lanes), *next; lane; lane = next) {
		next = LIST_NEXT(lane, link);
		release(lane);
	}
}
