/* The gateway's HTTP/1: what it reads, scrubs and sends on. Each input is tried in both directions.
 */
#include "base/text.h"
#include "gateway/exchange/private.h"
#include "gateway/http1/http1.h"
#include "router/sniff/sniff.h"
#include "tests/fuzz/fuzz.h"

struct relay {
	struct http1_reader reader;
	enum http1_message what;
	struct buf head, body;
	bool chunked;
};

static void on_body(const char *data, size_t len, void *arg)
{
	buf_add(&((struct relay *)arg)->body, data, len);
}

static void add_fields(struct relay *r, const struct fields *fields, bool framed, uint64_t length)
{
	require(!fields_get(fields, "Content-Length") && !fields_get(fields, "Transfer-Encoding"));
	require(!fields_get(fields, "Host") && !fields_get(fields, "Connection"));
	http1_write_fields(&r->head, fields);
	if (framed)
		http1_write_framing(&r->head, length);
	buf_add_str(&r->head, "\r\n");
	r->chunked = framed && length == LENGTH_UNKNOWN;
}

static bool take_request(struct relay *r)
{
	static const struct service service = { .kind = SERVICE_GEMINI };
	struct request in = { 0 };
	bool ok = http1_take_request(&r->reader, &in) && !in.oddity && scrub_request(&in, &service);

	if (ok) {
		require(!fields_get(&in.fields, "Authorization") &&
			!fields_get(&in.fields, "Cookie"));
		require(!text_after(buf_str(&in.query), "?key="));
		require(!strstr(buf_str(&in.query), "&key="));
		buf_printf(&r->head, "%s %s%s HTTP/1.1\r\nHost: a.test\r\n", in.method,
			   buf_str(&in.path.sent), buf_str(&in.query));
		add_fields(r, &in.fields, in.has_body, in.length);
	}
	request_free(&in);
	return ok;
}

static bool take_response(struct relay *r)
{
	struct response in = { 0 };
	bool ok = http1_take_response(&r->reader, &in) && in.status != 101;

	if (ok) {
		http1_write_status(&r->head, in.status);
		add_fields(r, &in.fields, status_has_body(in.status), in.length);
	}
	fields_free(&in.fields);
	return ok;
}

static void pass_on(struct relay *r, struct buf *out)
{
	buf_add(out, r->head.data, r->head.len);
	if (!r->chunked)
		buf_add(out, buf_str(&r->body), r->body.len);
	if (r->chunked && r->body.len > 0)
		http1_write_chunk(out, r->body.data, r->body.len);
	if (r->chunked)
		http1_write_chunk(out, "", 0);
	buf_truncate(&r->head, 0);
	buf_truncate(&r->body, 0);
	http1_expect(&r->reader, r->what);
}

static bool feed(struct relay *r, struct cursor in, struct buf *out)
{
	for (enum http1_status status; (status = http1_read(&r->reader, &in)) != HTTP1_MORE;) {
		if (status == HTTP1_END)
			pass_on(r, out);
		else if (status == HTTP1_ERROR ||
			 !(r->what == HTTP1_REQUEST ? take_request(r) : take_response(r)))
			return false;
	}
	return true;
}

/* Writes each whole message afresh, up to the first that is refused. */
static void relay(enum http1_message what, struct pieces *in, struct buf *out)
{
	struct relay r = { .reader = { .body = on_body, .arg = &r }, .what = what };
	bool ok = true;

	http1_expect(&r.reader, what);
	while (ok && pieces_next(in))
		ok = feed(&r, in->piece, out);
	if (ok && http1_ends_with_stream(&r.reader))
		pass_on(&r, out);
	http1_reader_free(&r.reader);
	buf_free(&r.head);
	buf_free(&r.body);
}

static void relay_requests(struct pieces *in, struct buf *out)
{
	relay(HTTP1_REQUEST, in, out);
}

static void relay_responses(struct pieces *in, struct buf *out)
{
	relay(HTTP1_RESPONSE, in, out);
}

/* The sniffer shares no code with llhttp. It must find whole requests, all for the one host. */
static void require_unambiguous(struct cursor sent)
{
	while (sent.left > 0) {
		struct sniff s = { 0 };

		require(sniff_feed(&s, sent.at, sent.left) == SNIFF_NAME);
		require_same_text(s.name, "a.test");
		require(cursor_skip(&sent, sent.left - s.unread));
		require(http_body_feed(&s.body, &sent) && s.body.state == BODY_OVER);
	}
}

/* A second gateway would change nothing. */
static void require_fixed_point(transcriber *transcribe, const struct buf *sent)
{
	AUTO_PIECES struct pieces in = pieces_of(sent->data, sent->len, false);
	AUTO_BUF struct buf again = { 0 };

	transcribe(&in, &again);
	require_same(&again, sent);
}

void fuzz(const char *data, size_t len)
{
	AUTO_BUF struct buf requests = { 0 }, responses = { 0 };

	require_cuts_do_not_matter(relay_requests, data, len, &requests);
	require_cuts_do_not_matter(relay_responses, data, len, &responses);
	if (requests.len > URL_PATH_MAX) /* escapes may have carried it past a limit */
		return;
	require_unambiguous(cursor_of(requests.data, requests.len));
	require_fixed_point(relay_requests, &requests);
	require_fixed_point(relay_responses, &responses);
}
