/* The origin of every request in a replay. */
#include <string.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "gateway/recording/private.h"
#include "gateway/recording/recording.h"
#include "router/audit.h"
#include "router/relay/flow.h"
#include "router/router.h"

#define REASON_DIVERGENCE "divergence"
#define PIECE_SIZE 65536
#define RENUMBERED_MAX (8u << 20)
#define DIVERGENCES_MAX 100 /* later ones are only denials */
#define EXCERPT_BEFORE 60
#define EXCERPT_SIZE 160
#define LINE_SHOWN 1024
/* A streaming client that is silent for so long is taken to be waiting for an answer. */
#define SILENCE_MS 2000
#define LONG_SILENCE_MS 60000 /* if a call with its head was recorded that did not wait */

struct play {
	struct fingerprint fingerprint;
	json_t *entry;
	struct body_reader reader;
	struct buf piece;
	struct wire wire;
	bool over;

	struct dialogue *dialogue; /* while the request is not whole, or an entry agrees with it */
	struct event *silence;
	bool silent, heard_all, responding;
};

static uint64_t request_count;

/* Read at first need, which is after the lockdown. */
static struct index *recording(void)
{
	static struct index *index;
	struct error err;

	if (!index && index_load(ROUTER_EXCHANGES_FD, &index, &err) < 0)
		channel_fail("cannot replay the recording: %s", err.text);
	return index;
}

static json_t *excerpt(const struct buf *text, size_t from)
{
	return json_from_bytes(buf_str(text) + from, MIN(text->len - from, EXCERPT_SIZE));
}

static json_t *shown(const char *line)
{
	return json_from_bytes(line, strnlen(line, LINE_SHOWN));
}

static void compare_with(json_t *event, const json_t *nearest, const struct buf *ours)
{
	const json_int_t number = json_integer_value(json_object_get(nearest, "number"));
	AUTO_BUF struct buf theirs = { 0 };
	size_t same = 0;

	body_read_all(ROUTER_BODIES_FD, json_object_get(nearest, "text"), FINGERPRINT_TEXT_MAX,
		      &theirs);
	while (same < ours->len && same < theirs.len && ours->data[same] == theirs.data[same])
		same++;
	audit_set_number(event, "nearest", (uint64_t)MAX(number, 0));
	json_object_set_new(event, "nearest_line", shown(json_get_text(nearest, "line", "")));
	if (same == ours->len && same == theirs.len)
		return;
	same -= MIN(same, EXCERPT_BEFORE);
	json_object_set_new(event, "sent", excerpt(ours, same));
	json_object_set_new(event, "recorded", excerpt(&theirs, same));
}

static void diverge(struct exchange *x, const struct play *play, uint64_t number)
{
	static unsigned count;
	const struct verdict verdict = router_refusal(REASON_DIVERGENCE);

	if (count < DIVERGENCES_MAX) {
		AUTO_FREE char *line = fingerprint_line(x);
		AUTO_JSON json_t *nearest = index_nearest(recording(), line);
		json_t *event = audit_event("divergence");

		count++;
		audit_set_number(event, "number", number);
		json_object_set_new(event, "line", shown(line));
		if (nearest)
			compare_with(event, nearest, &play->fingerprint.text);
		audit_record(event, NULL);
	}
	exchange_refuse(x, 403, &verdict,
			"this is a replay, and the recording has no such request");
}

static bool renumber_message(const struct play *play, const char *text, size_t len, struct buf *out)
{
	AUTO_JSON json_t *message = json_loadb(text, len, 0, NULL);
	AUTO_FREE char *dumped = NULL;

	if (json_object_get(message, "method") ||
	    !json_equal(json_object_get(message, "id"), json_object_get(play->entry, "rpc_id")))
		return false;
	json_object_set(message, "id", play->fingerprint.rpc_id);
	dumped = json_dumps(message, JSON_COMPACT);
	buf_add_str(out, dumped ?: "");
	return true;
}

/* Gives a JSON-RPC answer, plain or in an event stream, the id that the call has this time. */
static void renumber(struct exchange *x, struct play *play)
{
	AUTO_BUF struct buf body = { 0 };
	struct buf *out = &play->piece;

	if (!body_read_all(ROUTER_BODIES_FD, play->reader.body, RENUMBERED_MAX, &body) || !body.len)
		return;
	play->reader.body = NULL;
	x->response.wire = NULL;
	x->response.length = LENGTH_UNKNOWN;
	if (renumber_message(play, body.data, body.len, out))
		return;
	for (const char *at = body.data, *end = at + body.len, *next; at < end; at = next) {
		const char *data = text_after(at, "data:"), *newline;

		newline = memchr(at, '\n', (size_t)(end - at));
		next = newline ? newline + 1 : end;
		buf_add(out, at, (size_t)((data ?: next) - at));
		if (data && renumber_message(play, data, (size_t)(next - data), out))
			buf_add_char(out, '\n');
		else if (data)
			buf_add(out, data, (size_t)(next - data));
	}
}

/* If the recorded client hung up before the end, wait for this one to hang up too. */
static void finish(struct exchange *x, struct play *play, const json_t *entry)
{
	const char *error = json_get_text(entry, "error", NULL);
	const json_t *reset = json_object_get(entry, "reset");

	play->over = true;
	x->response.is_reset = reset && x->request.http2;
	x->response.reset_code = (uint32_t)json_integer_value(reset);
	if (!index_trailers(entry, &x->response))
		exchange_fail(x, 502, "the recording of this response is damaged");
	else if (!error)
		origin_end(x);
	else if (json_object_get(entry, "left"))
		return;
	else if (x->response.wire || x->response.is_reset)
		exchange_break_off(x, error);
	else
		exchange_fail(x, 502, error);
}

static void take_wire(struct exchange *x, struct play *play, const json_t *stored)
{
	if (!stored || x->request.http2 || !exchange_is_observed(x))
		return;
	buf_add_str(&play->wire.heads, json_get_text(stored, "heads", ""));
	play->wire.chunked = json_is_true(json_object_get(stored, "chunked"));
	play->wire.last = json_is_true(json_object_get(stored, "last"));
	play->wire.reset = json_is_true(json_object_get(stored, "reset"));
	x->response.wire = &play->wire;
}

/* Fills in the head, and returns whether there is one to be given. */
static bool take_head(struct exchange *x, struct play *play, const json_t *entry)
{
	const json_t *status = json_object_get(entry, "status");

	for (size_t i = 0; index_interim(entry, i, &x->response); i++)
		origin_interim(x);
	take_wire(x, play, json_object_get(entry, "wire"));
	if (!status && json_object_get(entry, "error"))
		finish(x, play, entry);
	else if (json_integer_value(status) == STATUS_WEBSOCKET)
		exchange_fail(x, 502, "what follows an upgrade is not recorded");
	else if (!index_response(entry, &x->response))
		exchange_fail(x, 502, "the recording of this response is damaged");
	else
		play->responding = true;
	return play->responding;
}

static void answer(struct exchange *x, struct play *play)
{
	const char *method = x->request.method;

	request_count += !play->responding;
	fingerprint_finish(&play->fingerprint);
	play->entry = index_take(recording(), &play->fingerprint,
				 strcmp(method, "GET") == 0 || strcmp(method, "HEAD") == 0);
	play->reader = (struct body_reader){ .fd = ROUTER_BODIES_FD,
					     .body = json_object_get(play->entry, "response") };
	if (!play->entry ||
	    (play->responding && !dialogue_leads_to(play->dialogue, play->entry, &play->reader))) {
		diverge(x, play, request_count);
	} else if (!play->responding && take_head(x, play, play->entry)) {
		if (play->fingerprint.rpc_id &&
		    !json_equal(play->fingerprint.rpc_id, json_object_get(play->entry, "rpc_id")))
			renumber(x, play);
		origin_head(x);
	}
	dialogue_free(take_ptr(play->dialogue));
}

static void pass_piece(struct exchange *x, struct play *play)
{
	router_note_traffic(0, play->piece.len);
	origin_data(x, play->piece.data, play->piece.len);
	buf_truncate(&play->piece, 0);
}

static void on_silence(int fd, short what, void *arg)
{
	struct exchange *x = arg;

	((struct play *)x->origin_state)->silent = true;
	exchange_wake(x);
}

static void await_client(struct exchange *x, struct play *play, uint64_t ms)
{
	play->silence = play->silence ?: router_timer(on_silence, x);
	if (!play->silent && !evtimer_pending(play->silence, NULL))
		router_timer_set(play->silence, ms);
}

/* The whole request may yet match loosely, but this client may never finish it unanswered. */
static bool step_lost(struct exchange *x, struct play *play)
{
	if (x->upload_done) {
		answer(x, play);
	} else if (play->silent) {
		fingerprint_finish(&play->fingerprint);
		diverge(x, play, request_count += !play->responding);
	} else {
		if (play->responding || fields_are_grpc(&x->request.fields))
			await_client(x, play,
				     dialogue_may_be_plain(play->dialogue) ? LONG_SILENCE_MS :
									     SILENCE_MS);
		return false;
	}
	return true;
}

static bool step_dialogue(struct exchange *x, struct play *play)
{
	const json_t *entry = NULL;

	if (play->over || origin_congested(x))
		return false;
	switch (dialogue_next(play->dialogue, play->silent, &entry, &play->piece)) {
	case DIALOGUE_WAIT:
		await_client(x, play, SILENCE_MS);
		return false;
	case DIALOGUE_HEAD:
		request_count++;
		if (take_head(x, play, entry))
			origin_head(x);
		return true;
	case DIALOGUE_DATA:
		pass_piece(x, play);
		return true;
	case DIALOGUE_END:
		finish(x, play, entry);
		return true;
	default:
		return step_lost(x, play);
	}
}

static void hear(struct play *play, const char *data, size_t len)
{
	if (len > 0)
		fingerprint_add(&play->fingerprint, data, len);
	if (play->dialogue)
		dialogue_hear(play->dialogue, data, len);
	play->heard_all = len == 0;
	play->silent = false;
	router_unwatch(&play->silence);
}

static bool step_request(struct exchange *x, struct play *play)
{
	size_t len = x->upload.len;

	if (len > 0 || (x->upload_done && !play->heard_all)) {
		hear(play, buf_str(&x->upload), len);
		router_note_traffic(MIN(len, router_upload_left()), 0);
		buf_truncate(&x->upload, 0);
		return true;
	}
	if (play->dialogue && (play->responding || play->over || !x->upload_done))
		return step_dialogue(x, play);
	if (x->upload_done)
		answer(x, play);
	return x->upload_done;
}

static bool step(struct exchange *x)
{
	struct play *play = x->origin_state;

	if (!play) {
		x->origin_state = play = xcalloc(1, sizeof(*play));
		fingerprint_start(&play->fingerprint, x);
		if (is_stream(x) && !x->upload_done)
			play->dialogue =
				dialogue_new(recording(), &play->fingerprint, ROUTER_BODIES_FD);
	}
	if (!play->entry)
		return step_request(x, play);
	if (play->over || origin_congested(x))
		return false;
	if (play->piece.len == 0 && body_read(&play->reader, PIECE_SIZE, &play->piece) < 0)
		exchange_fail(x, 502, "the recording of this response is cut short");
	else if (play->piece.len == 0)
		finish(x, play, play->entry);
	else
		pass_piece(x, play);
	return true;
}

static void release(struct exchange *x)
{
	AUTO_FREE struct play *play = x->origin_state;

	if (!play)
		return;
	fingerprint_free(&play->fingerprint);
	dialogue_free(play->dialogue);
	router_unwatch(&play->silence);
	json_decref(play->entry);
	buf_free(&play->piece);
	buf_free(&play->wire.heads);
}

static bool is_wanted(const struct exchange *x)
{
	return record_mode.mode == RECORDING_REPLAY;
}

static void on_request(struct exchange *x, void **state)
{
	static const struct exchange_origin origin = { step, release, .remote = false };

	x->origin = &origin;
}

const struct exchange_hook player_hook = { .wanted = is_wanted, .request = on_request };

static bool holds(const struct target *target)
{
	char text[AUDIT_TARGET_MAX];

	return index_has_target(recording(), audit_target(target, text));
}

bool player_spoke_http2(const struct target *target)
{
	char text[AUDIT_TARGET_MAX];

	return index_has_http2(recording(), audit_target(target, text));
}

void player_start(void)
{
	record_mode = (struct record_mode){ RECORDING_REPLAY, holds };
}
