#include <string.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/json.h"
#include "base/text.h"
#include "gateway/recording/private.h"
#include "gateway/recording/recording.h"
#include "protocol/router.h"
#include "router/audit.h"
#include "router/relay/flow.h"
#include "router/router.h"

#define INTERIM_MAX 8 /* that are kept of one exchange */

struct recorded {
	json_t *entry;
	struct fingerprint fingerprint;
	struct body_writer request, response;
	json_t *turns; /* see dialogue.c; NULL unless the response began before the request ended */
	json_int_t heard, said, last_turn;
};

static void append(json_t *entry)
{
	AUTO_FREE char *line = json_dumps(entry, JSON_COMPACT);
	size_t len;

	if (!line)
		out_of_memory();
	len = strlen(line);
	line[len] = '\n';
	if (write_all(ROUTER_EXCHANGES_FD, line, len + 1) < 0)
		channel_fail("cannot write the recording: %s", strerror(errno));
	json_decref(entry);
}

static bool is_wanted(const struct exchange *x)
{
	return record_mode.mode == RECORDING_RECORD;
}

static void on_recorded(struct exchange *x, void **state)
{
	static json_int_t count;
	char target[AUDIT_TARGET_MAX];
	AUTO_FREE char *line = NULL;
	struct recorded *rec;

	if (x->request.websocket || strcmp(x->request.method, "CONNECT") == 0) {
		record_mode_missed(&x->target, x->request.websocket ? "websocket" : "upgrade");
		return;
	}
	if (count++ == 0)
		append(json_pack("{si}", "format", RECORDING_FORMAT));
	line = fingerprint_line(x);
	*state = rec = xcalloc(1, sizeof(*rec));
	rec->entry = json_pack("{sI ss so}", "number", count, "target",
			       audit_target(&x->target, target), "line", json_from_text(line));
	if (x->request.http2)
		json_object_set_new(rec->entry, "http2", json_true());
	fingerprint_start(&rec->fingerprint, x);
}

static void on_upload(struct exchange *x, void **state, const char *data, size_t len)
{
	struct recorded *rec = *state;

	if (!rec)
		return;
	fingerprint_add(&rec->fingerprint, data, len);
	body_write(&rec->request, data, len);
	rec->heard += (json_int_t)len;
}

/* The response goes on by @len, after all of the request that has come. */
static void note_turn(const struct exchange *x, struct recorded *rec, size_t len)
{
	json_int_t heard = rec->heard + x->upload_done;

	if (rec->said == 0 && is_stream(x) && !x->upload_done)
		rec->turns = json_array();
	if (json_array_size(rec->turns) == 2 * (size_t)DIALOGUE_TURNS_MAX) {
		record_mode_missed(&x->target, "stream");
	} else if (rec->turns && (rec->said == 0 || heard != rec->last_turn)) {
		json_array_append_new(rec->turns, json_integer(heard));
		json_array_append_new(rec->turns, json_integer(rec->said));
	}
	rec->last_turn = heard;
	rec->said += (json_int_t)len;
}

/* A cookie keeps its name and attributes. Nothing is matched by its value. */
static void add_cookie(struct buf *out, const char *text)
{
	const char *attributes = text + strcspn(text, ";\r\n");

	buf_printf(out, "%.*s=recorded%.*s", (int)strcspn(text, "=;\r\n"), text,
		   (int)strcspn(attributes, "\r\n"), attributes);
}

static json_t *stored_value(const struct fields *fields, size_t i)
{
	AUTO_BUF struct buf cookie = { 0 };

	if (!field_is(fields, i, "Set-Cookie"))
		return json_from_text(field_value(fields, i));
	add_cookie(&cookie, field_value(fields, i));
	return json_from_text(cookie.data);
}

static json_t *stored_wire(const struct wire *wire)
{
	AUTO_BUF struct buf heads = { 0 };
	bool in_cookie = false;

	for (const char *line = buf_str(&wire->heads), *next; *line; line = next) {
		next = strchrnul(line, '\n');
		next += *next != '\0';
		if (in_cookie && (*line == ' ' || *line == '\t'))
			continue;
		in_cookie = text_after_nocase(line, "Set-Cookie:");
		if (in_cookie) {
			add_cookie(&heads, line);
			buf_add_str(&heads, "\r\n");
		} else {
			buf_add(&heads, line, (size_t)(next - line));
		}
	}
	return json_pack("{so sb sb sb}", "heads", json_from_text(buf_str(&heads)), "chunked",
			 wire->chunked, "last", wire->last, "reset", wire->reset);
}

static json_t *stored_fields(const struct fields *fields)
{
	json_t *pairs = json_array();

	for (size_t i = 0; i < fields->n; i++)
		json_array_append_new(pairs,
				      json_pack("[oo]", json_from_text(field_name(fields, i)),
						stored_value(fields, i)));
	return pairs;
}

static void on_interim(struct exchange *x, void **state)
{
	struct recorded *rec = *state;
	json_t *list = rec ? json_object_get(rec->entry, "interim") : NULL;

	if (!rec || json_array_size(list) == INTERIM_MAX)
		return;
	if (!list)
		json_object_set_new(rec->entry, "interim", list = json_array());
	json_array_append_new(list, json_pack("{si so}", "status", (int)x->response.status,
					      "headers", stored_fields(&x->response.fields)));
}

static void on_response(struct exchange *x, void **state)
{
	struct recorded *rec = *state;

	if (!rec)
		return;
	if (x->response.status == STATUS_WEBSOCKET)
		record_mode_missed(&x->target, "upgrade");
	note_turn(x, rec, 1);
	json_object_set_new(rec->entry, "status", json_integer(x->response.status));
	json_object_set_new(rec->entry, "headers", stored_fields(&x->response.fields));
	if (x->response.length <= INT64_MAX)
		json_object_set_new(rec->entry, "length",
				    json_integer((json_int_t)x->response.length));
}

static void on_data(struct exchange *x, void **state, const char *data, size_t len, struct buf *out)
{
	struct recorded *rec = *state;

	if (rec && len > 0) {
		note_turn(x, rec, len);
		body_write(&rec->response, data, len);
	}
	buf_add(out, data, len);
}

static bool client_left(const char *error)
{
	return strcmp(error, FLOW_AGENT_LEFT) == 0 || strcmp(error, FLOW_RUN_ENDED) == 0 ||
	       strcmp(error, FLOW_CLOSED) == 0;
}

static void finish_stream(const struct exchange *x, struct recorded *rec, const char *error)
{
	if (!error || !client_left(error))
		note_turn(x, rec, 1);
	json_object_set_new(rec->entry, "stream",
			    json_string(rec->fingerprint.digests[FINGERPRINT_HEAD]));
	if (rec->turns)
		json_object_set_new(rec->entry, "turns", rec->turns);
}

static void on_end(struct exchange *x, void **state, const char *error)
{
	AUTO_FREE struct recorded *rec = *state;
	struct body_writer text = { 0 };

	if (!rec)
		return;
	fingerprint_finish(&rec->fingerprint);
	for (size_t i = 0; i < FINGERPRINT_KINDS; i++)
		if (x->upload_done != (i == FINGERPRINT_HEAD))
			json_object_set_new(rec->entry, index_fingerprint_keys[i],
					    json_string(rec->fingerprint.digests[i]));
	if (is_stream(x))
		finish_stream(x, rec, error);
	if (x->response.is_reset)
		json_object_set_new(rec->entry, "reset", json_integer(x->response.reset_code));
	if (x->response.wire)
		json_object_set_new(rec->entry, "wire", stored_wire(x->response.wire));
	if (x->response.trailers.n > 0)
		json_object_set_new(rec->entry, "trailers", stored_fields(&x->response.trailers));
	body_write(&text, rec->fingerprint.text.data, rec->fingerprint.text.len);
	json_object_update_new(rec->entry,
			       json_pack("{so* so* so* sO* so* so*}", "text", body_finish(&text),
					 "request", body_finish(&rec->request), "response",
					 body_finish(&rec->response), "rpc_id",
					 rec->fingerprint.rpc_id, "error",
					 error ? json_from_text(error) : NULL, "left",
					 error && client_left(error) ? json_true() : NULL));
	append(rec->entry);
	fingerprint_free(&rec->fingerprint);
}

const struct exchange_hook recorder_hook = {
	.wanted = is_wanted,
	.recorded = on_recorded,
	.upload = on_upload,
	.interim = on_interim,
	.response = on_response,
	.data = on_data,
	.end = on_end,
};

void recorder_start(void)
{
	record_mode.mode = RECORDING_RECORD;
}
