/* The SNI and Host check, on ClientHellos and on HTTP/1 requests with their bodies. */
#include <llhttp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>

#include "router/sniff/name_check.h"
#include "tests/fuzz/fuzz.h"

#define ALLOWED "a.test"

static void sniff_all(struct pieces *in, struct buf *out)
{
	struct sniff s = { 0 };

	while (s.status == SNIFF_MORE && pieces_next(in))
		sniff_feed(&s, in->piece.at, in->piece.left);
	buf_printf(out, "%d %d %s", s.status, s.protocol, s.status == SNIFF_NAME ? s.name : "");
	sniff_release(&s);
}

static struct name_check *run_guard(struct pieces *in)
{
	struct name_check *name_check = name_check_new(ALLOWED);

	while (name_check->state == NAME_CHECK_READING && pieces_next(in))
		name_check_feed(name_check, in->piece.at, in->piece.left);
	if (name_check->state == NAME_CHECK_READING)
		name_check_feed(name_check, NULL, 0);
	return name_check;
}

static void guard_all(struct pieces *in, struct buf *out)
{
	struct name_check *name_check = run_guard(in);

	buf_add_str(out, name_check->state == NAME_CHECK_REFUSED ? name_check->reason : "passed");
	name_check_free(name_check);
}

static void require_allowed(const char *host, size_t len)
{
	char name[NAME_TEXT_MAX];

	require(name_normalise(host, len, name));
	require_same_text(name, ALLOWED);
}

static int on_hello(SSL *ssl, int *alert, void *arg)
{
	const unsigned char *list;
	size_t len;

	if (SSL_client_hello_get0_ext(ssl, TLSEXT_TYPE_server_name, &list, &len) && len > 5)
		require_allowed((const char *)list + 5, len - 5);
	return SSL_CLIENT_HELLO_ERROR;
}

static void serve_tls(const void *data, size_t len)
{
	static SSL_CTX *context;
	SSL *ssl;

	if (!context) {
		context = SSL_CTX_new(TLS_server_method());
		SSL_CTX_set_client_hello_cb(context, on_hello, NULL);
	}
	ssl = SSL_new(context);
	SSL_set_bio(ssl, BIO_new_mem_buf(data, (int)len), BIO_new(BIO_s_null()));
	SSL_accept(ssl);
	SSL_free(ssl);
	ERR_clear_error();
}

struct server {
	bool in_host;
	struct buf host;
};

static int on_name(llhttp_t *parser, const char *at, size_t len)
{
	((struct server *)parser->data)->in_host = len == 4 && strncasecmp(at, "host", 4) == 0;
	return 0;
}

static int on_value(llhttp_t *parser, const char *at, size_t len)
{
	struct server *server = parser->data;

	if (server->in_host)
		buf_add(&server->host, at, len);
	return 0;
}

static int on_head(llhttp_t *parser)
{
	struct buf *host = &((struct server *)parser->data)->host;

	if (host->len > 0 && parser->http_major == 1)
		require_allowed(host->data, strcspn(host->data, ": \t"));
	return 0;
}

/* A trailer named Host chooses nothing, and is no part of the next request. */
static int on_request(llhttp_t *parser)
{
	buf_truncate(&((struct server *)parser->data)->host, 0);
	return 0;
}

static void serve_http(const void *data, size_t len)
{
	static const llhttp_settings_t settings = { .on_message_begin = on_request,
						    .on_header_field = on_name,
						    .on_header_value = on_value,
						    .on_headers_complete = on_head };
	struct server server = { 0 };
	llhttp_t parser;

	llhttp_init(&parser, HTTP_REQUEST, &settings);
	parser.data = &server;
	llhttp_execute(&parser, data, len);
	buf_free(&server.host);
}

/* In what the guard lets through, neither OpenSSL nor llhttp finds another host. */
static void require_no_way_round(const char *data, size_t len)
{
	AUTO_PIECES struct pieces in = pieces_of(data, len, true);
	struct name_check *name_check = run_guard(&in);
	size_t cleared = evbuffer_get_length(name_check->cleared);

	require(cleared <= len);
	require(!cleared || memcmp(evbuffer_pullup(name_check->cleared, -1), data, cleared) == 0);
	if (name_check->state == NAME_CHECK_PASSED)
		cleared = len;
	if (cleared > 43 && *data < ' ')
		serve_tls(data, cleared);
	serve_http(data, cleared);
	name_check_free(name_check);
}

void fuzz(const char *data, size_t len)
{
	AUTO_BUF struct buf sniffed = { 0 }, verdict = { 0 };

	require_cuts_do_not_matter(sniff_all, data, len, &sniffed);
	require_cuts_do_not_matter(guard_all, data, len, &verdict);
	require_no_way_round(data, len);
}
