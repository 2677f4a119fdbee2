#include "gateway/http2/session.h"

#include "base/alloc.h"

/* A head with each of its bytes escaped, and a credential, is still below this. */
#define SENT_HEAD_MAX (8 * HTTP2_HEAD_MAX)
/* A head of the largest size, in frames of the usual one, needs half of these. */
#define CONTINUATIONS_MAX 8

static struct inbox *inbox_of(nghttp2_session *ng, int32_t id)
{
	return nghttp2_session_get_stream_user_data(ng, id);
}

static int on_begin_frame(nghttp2_session *ng, const nghttp2_frame_hd *frame, void *arg)
{
	((struct session *)arg)->in_head &= frame->type == NGHTTP2_CONTINUATION;
	return 0;
}

static int on_begin_head(nghttp2_session *ng, const nghttp2_frame *frame, void *arg)
{
	struct session *session = arg;
	int32_t id = frame->hd.stream_id;
	struct inbox *inbox;

	if (frame->hd.type != NGHTTP2_HEADERS || frame->headers.cat != NGHTTP2_HCAT_REQUEST)
		return 0;
	inbox = session->accept(session, id);
	session->in_head = inbox;
	if (inbox)
		return nghttp2_session_set_stream_user_data(ng, id, inbox);
	nghttp2_submit_rst_stream(ng, NGHTTP2_FLAG_NONE, id, NGHTTP2_REFUSED_STREAM);
	return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
}

static int on_field(nghttp2_session *ng, const nghttp2_frame *frame, const uint8_t *name,
		    size_t name_len, const uint8_t *value, size_t value_len, uint8_t flags,
		    void *arg)
{
	struct inbox *inbox = inbox_of(ng, frame->hd.stream_id);

	if (inbox)
		head_add(inbox->has_head ? &inbox->trailers : &inbox->head, name, name_len, value,
			 value_len);
	return 0;
}

static int on_frame(nghttp2_session *ng, const nghttp2_frame *frame, void *arg)
{
	struct session *session = arg;
	struct inbox *inbox = inbox_of(ng, frame->hd.stream_id);

	session->in_head = false;
	session->frames++;
	session->greeted |= frame->hd.type == NGHTTP2_SETTINGS;
	if (!inbox || (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA))
		return 0;
	if (!inbox->has_head && !inbox->head.too_large && head_status(&inbox->head) / 100 == 1) {
		if (inbox->interim)
			inbox->interim(inbox);
		head_clear(&inbox->head);
	} else {
		inbox->has_head = true;
	}
	inbox->ended |= frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
	inbox->wake(inbox);
	return 0;
}

static int on_invalid_frame(nghttp2_session *ng, const nghttp2_frame *frame, int error, void *arg)
{
	struct inbox *inbox = inbox_of(ng, frame->hd.stream_id);

	((struct session *)arg)->in_head = false;
	if (inbox)
		inbox->flaw = nghttp2_strerror(error);
	return 0;
}

static int on_data(nghttp2_session *ng, uint8_t flags, int32_t id, const uint8_t *data, size_t len,
		   void *arg)
{
	struct inbox *inbox = inbox_of(ng, id);

	/* Only streams push back, so that one which is stuck holds up no other. */
	nghttp2_session_consume_connection(ng, len);
	if (!inbox)
		return 0;
	if (evbuffer_add(inbox->body, data, len) < 0)
		out_of_memory();
	inbox->wake(inbox);
	return 0;
}

static int on_close(nghttp2_session *ng, int32_t id, uint32_t code, void *arg)
{
	struct inbox *inbox = inbox_of(ng, id);

	if (!inbox)
		return 0;
	inbox->closed = true;
	inbox->close_code = code;
	inbox->wake(inbox);
	return 0;
}

static int on_sent(nghttp2_session *ng, const nghttp2_frame *frame, void *arg)
{
	struct session *session = arg;

	if (frame->hd.type == NGHTTP2_GOAWAY && frame->goaway.error_code != NGHTTP2_NO_ERROR)
		session->error = "HTTP/2 broke off with a protocol error";
	return 0;
}

static int on_not_sent(nghttp2_session *ng, const nghttp2_frame *frame, int error, void *arg)
{
	if (frame->hd.type == NGHTTP2_HEADERS && frame->headers.cat != NGHTTP2_HCAT_REQUEST &&
	    error == NGHTTP2_ERR_FRAME_SIZE_ERROR)
		nghttp2_submit_rst_stream(ng, NGHTTP2_FLAG_NONE, frame->hd.stream_id,
					  NGHTTP2_INTERNAL_ERROR);
	return 0;
}

static nghttp2_session_callbacks *new_callbacks(void)
{
	nghttp2_session_callbacks *c;

	if (nghttp2_session_callbacks_new(&c) < 0)
		out_of_memory();
	nghttp2_session_callbacks_set_on_begin_frame_callback(c, on_begin_frame);
	nghttp2_session_callbacks_set_on_begin_headers_callback(c, on_begin_head);
	nghttp2_session_callbacks_set_on_header_callback(c, on_field);
	nghttp2_session_callbacks_set_on_frame_recv_callback(c, on_frame);
	nghttp2_session_callbacks_set_on_invalid_frame_recv_callback(c, on_invalid_frame);
	nghttp2_session_callbacks_set_on_data_chunk_recv_callback(c, on_data);
	nghttp2_session_callbacks_set_on_stream_close_callback(c, on_close);
	nghttp2_session_callbacks_set_on_frame_send_callback(c, on_sent);
	nghttp2_session_callbacks_set_on_frame_not_send_callback(c, on_not_sent);
	return c;
}

static nghttp2_option *new_options(bool to_client)
{
	nghttp2_option *o;

	if (nghttp2_option_new(&o) < 0)
		out_of_memory();
	nghttp2_option_set_no_auto_window_update(o, 1);
	nghttp2_option_set_max_send_header_block_length(o, SENT_HEAD_MAX);
	nghttp2_option_set_max_continuations(o, CONTINUATIONS_MAX);
	nghttp2_option_set_stream_reset_rate_limit(o, HTTP2_RESETS_BURST, HTTP2_RESETS_PER_SECOND);
	nghttp2_option_set_no_rfc9113_leading_and_trailing_ws_validation(o, 1);
	/* In a table shared with the agent's fields, sizes would confirm a guess at a credential.
	 */
	if (!to_client)
		nghttp2_option_set_max_deflate_dynamic_table_size(o, 0);
	return o;
}

void session_open(struct session *session)
{
	const nghttp2_settings_entry settings[] = {
		{ NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, HTTP2_WINDOW },
		{ NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, HTTP2_HEAD_MAX },
		{ NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, HTTP2_STREAMS_MAX },
		{ NGHTTP2_SETTINGS_ENABLE_PUSH, 0 },
	};
	nghttp2_session_callbacks *callbacks = new_callbacks();
	nghttp2_option *options = new_options(session->accept);

	if ((session->accept ? nghttp2_session_server_new2 : nghttp2_session_client_new2)(
		    &session->ng, callbacks, session, options) < 0 ||
	    nghttp2_submit_settings(session->ng, NGHTTP2_FLAG_NONE, settings,
				    ARRAY_LEN(settings) - (session->accept != NULL)) < 0 ||
	    nghttp2_session_set_local_window_size(session->ng, NGHTTP2_FLAG_NONE, 0,
						  HTTP2_STREAMS_MAX * HTTP2_WINDOW) < 0)
		out_of_memory();
	nghttp2_session_callbacks_del(callbacks);
	nghttp2_option_del(options);
}

bool session_receive(struct session *session)
{
	struct connection *conn = session->conn;
	ssize_t result;
	size_t len;

	if (session->error ||
	    nghttp2_session_get_outbound_queue_size(session->ng) > HTTP2_QUEUED_MAX)
		return false;
	if (!connection_fill(conn) && cursor_left(&conn->in) == 0)
		return false;
	len = cursor_left(&conn->in);
	result = len > 0 ? nghttp2_session_mem_recv(session->ng, conn->in.at, len) : 0;
	if (result < 0)
		session->error = nghttp2_strerror((int)result);
	return cursor_skip(&conn->in, len);
}

bool session_send(struct session *session)
{
	bool progress = false;
	const uint8_t *frame;
	ssize_t len = 0;

	while (!session->error && !connection_congested(session->conn) &&
	       (len = nghttp2_session_mem_send(session->ng, &frame)) > 0) {
		buf_add(&session->conn->out, frame, (size_t)len);
		progress = true;
	}
	if (len < 0)
		session->error = nghttp2_strerror((int)len);
	return progress;
}

bool session_is_over(const struct session *session)
{
	return session->error || session->conn->ended ||
	       (!nghttp2_session_want_read(session->ng) &&
		!nghttp2_session_want_write(session->ng));
}

size_t session_pass_body(struct session *session, int32_t id, struct inbox *inbox,
			 void (*take)(struct exchange *x, const char *data, size_t len),
			 struct exchange *x)
{
	size_t len = MIN(evbuffer_get_length(inbox->body), CONNECTION_BACKLOG);

	if (len == 0)
		return 0;
	len = MIN(len, evbuffer_get_contiguous_space(inbox->body) ?: len);
	take(x, allocated(evbuffer_pullup(inbox->body, (ssize_t)len)), len);
	evbuffer_drain(inbox->body, len);
	if (!inbox->ended && !inbox->closed)
		nghttp2_session_consume_stream(session->ng, id, len);
	return len;
}

struct block *session_block(void)
{
	static struct block block;

	fields_clear(&block.fields);
	return &block;
}

void session_end_body(nghttp2_session *ng, int32_t id, const struct fields *trailers,
		      uint32_t *flags)
{
	struct block *block = session_block();

	*flags |= NGHTTP2_DATA_FLAG_EOF;
	if (trailers->n == 0)
		return;
	*flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
	fields_add_all(&block->fields, trailers);
	if (nghttp2_submit_trailer(ng, id, block_pairs(block), trailers->n) < 0)
		out_of_memory();
}

void inbox_init(struct inbox *inbox, void (*wake)(struct inbox *inbox))
{
	*inbox = (struct inbox){ .body = allocated(evbuffer_new()), .wake = wake };
}

void inbox_free(struct inbox *inbox)
{
	head_free(&inbox->head);
	head_free(&inbox->trailers);
	evbuffer_free(inbox->body);
}
