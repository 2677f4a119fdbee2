#include "store/image/pull/fetch/http.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/text.h"

#define REDIRECTS_MAX 10
#define KEPT_BODY_MAX (1U << 20)
#define CHALLENGES_MAX 16384
#define SLOWEST_RATE 100L /* bytes a second; a slower answer has stalled */

struct transfer {
	struct http_request *request;
	struct http_response *response;
	uint64_t at; /* where in the whole body the next byte belongs */
	int problem; /* why a callback ended it */
	char text[CURL_ERROR_SIZE];
};

/* To be freed. It is empty if the URL has no such part. */
static char *url_part(const char *url, CURLUPart which)
{
	CURLU *parsed = curl_url();
	char *part = NULL, *copy;

	if (curl_url_set(parsed, CURLUPART_URL, url, 0) == CURLUE_OK)
		(void)curl_url_get(parsed, which, &part, CURLU_DEFAULT_PORT);
	copy = xstrdup(part ?: "");
	curl_free(part);
	curl_url_cleanup(parsed);
	return copy;
}

static bool is_same_origin(const char *left, const char *right)
{
	static const CURLUPart parts[] = { CURLUPART_SCHEME, CURLUPART_HOST, CURLUPART_PORT };

	for (size_t i = 0; i < ARRAY_LEN(parts); i++) {
		AUTO_FREE char *a = url_part(left, parts[i]), *b = url_part(right, parts[i]);

		if (!*a || strcasecmp(a, b) != 0)
			return false;
	}
	return true;
}

bool http_is_loopback(const char *url)
{
	AUTO_FREE char *host = url_part(url, CURLUPART_HOST);
	struct in_addr address;

	return strcasecmp(host, "localhost") == 0 || strcmp(host, "[::1]") == 0 ||
	       (inet_pton(AF_INET, host, &address) == 1 &&
		ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET);
}

static size_t take_header(char *bytes, size_t one, size_t len, void *arg)
{
	struct transfer *t = arg;
	AUTO_FREE char *line = xstrndup(bytes, len);
	struct buf *challenges = &t->response->challenges;
	const char *value;

	line[strcspn(line, "\r\n")] = '\0';
	if (text_after(line, "HTTP/") && (value = strchr(line, ' '))) {
		t->response->status = strtol(value, NULL, 10);
		t->at = 0;
		buf_truncate(challenges, 0);
	} else if ((value = text_after_nocase(line, "WWW-Authenticate:"))) {
		if (challenges->len + len < CHALLENGES_MAX)
			buf_printf(challenges, "%s,", value);
	} else if (t->response->status == 206 &&
		   (value = text_after_nocase(line, "Content-Range:"))) {
		t->at = strtoull(value + strcspn(value, "0123456789"), NULL, 10);
	}
	return len;
}

/* A server may ignore Range, so bytes that were written before are passed over. */
static int write_body(struct transfer *t, const char *bytes, size_t len)
{
	struct http_request *request = t->request;
	size_t known;
	int r;

	if (t->at > request->written)
		return -ESPIPE;
	known = (size_t)MIN(len, request->written - t->at);
	if (len - known > request->max - request->written)
		return -EFBIG;
	r = write_all(request->out, bytes + known, len - known);
	request->written += len - known;
	t->at += len;
	return r;
}

static size_t take_body(char *bytes, size_t one, size_t len, void *arg)
{
	struct transfer *t = arg;
	const long status = t->response->status;

	if (t->request->out >= 0 && (status == 200 || status == 206))
		t->problem = write_body(t, bytes, len);
	else if (t->response->body.len + len > KEPT_BODY_MAX)
		t->problem = -EFBIG;
	else
		buf_add(&t->response->body, bytes, len);
	return t->problem < 0 ? 0 : len;
}

static void add_header(struct curl_slist **headers, const char *name, const char *value)
{
	AUTO_FREE char *line = value ? xasprintf("%s: %s", name, value) : NULL;

	if (line && !(*headers = curl_slist_append(*headers, line)))
		out_of_memory();
}

static CURLcode set_pem(CURL *curl, CURLoption option, const char *text)
{
	struct curl_blob blob = { (void *)text, text ? strlen(text) : 0, CURL_BLOB_COPY };

	return text ? curl_easy_setopt(curl, option, &blob) : CURLE_OK;
}

/* The handle keeps its connections through a reset. */
static CURLcode configure(CURL *curl, const struct http_settings *settings, const char *url)
{
	const struct {
		CURLoption option;
		long value;
	} numbers[] = {
		{ CURLOPT_NOSIGNAL, 1 },
		/* HTTP/2 would only add flow control, since each channel has its own connection. */
		{ CURLOPT_HTTP_VERSION, CURL_HTTP_VERSION_1_1 },
		{ CURLOPT_BUFFERSIZE, 256L << 10 },
		{ CURLOPT_CONNECTTIMEOUT, settings->timeout },
		{ CURLOPT_LOW_SPEED_TIME, settings->timeout },
		{ CURLOPT_LOW_SPEED_LIMIT, SLOWEST_RATE },
		{ CURLOPT_SUPPRESS_CONNECT_HEADERS, 1 },
		{ CURLOPT_SSL_VERIFYPEER, !settings->insecure },
		{ CURLOPT_SSL_VERIFYHOST, settings->insecure ? 0 : 2 },
	};
	const struct {
		CURLoption option;
		const char *value;
	} texts[] = {
		{ CURLOPT_URL, url },
		{ CURLOPT_USERAGENT, "agentrun/" AGENTRUN_VERSION },
		{ CURLOPT_CAINFO, HTTP_CA_FILE },
		{ CURLOPT_PROXY_CAINFO, HTTP_CA_FILE },
		{ CURLOPT_CAPATH, NULL },
		{ CURLOPT_NOPROXY, http_is_loopback(url) ? "*" : NULL },
	};
	CURLcode code = CURLE_OK;

	curl_easy_reset(curl);
	for (size_t i = 0; !code && i < ARRAY_LEN(numbers); i++)
		code = curl_easy_setopt(curl, numbers[i].option, numbers[i].value);
	for (size_t i = 0; !code && i < ARRAY_LEN(texts); i++)
		code = curl_easy_setopt(curl, texts[i].option, texts[i].value);
	if (code || !is_same_origin(url, settings->registry))
		return code;
	return set_pem(curl, CURLOPT_SSLCERT_BLOB, settings->certificate) ?:
		       set_pem(curl, CURLOPT_SSLKEY_BLOB, settings->key);
}

static CURLcode perform(CURL *curl, struct transfer *t)
{
	const struct http_request *request = t->request;
	const bool trusted = !t->response->elsewhere;
	struct curl_slist *headers = NULL;
	char range[32];
	CURLcode code;

	(void)snprintf(range, sizeof(range), "bytes=%" PRIu64 "-", request->written);
	add_header(&headers, "Range", request->written ? range : NULL);
	add_header(&headers, "Accept", request->accept);
	add_header(&headers, "Authorization", trusted ? request->authorization : NULL);
	if (request->form && trusted)
		curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request->form);
	curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
	curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, t->text);
	curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, take_header);
	curl_easy_setopt(curl, CURLOPT_HEADERDATA, t);
	curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, take_body);
	curl_easy_setopt(curl, CURLOPT_WRITEDATA, t);
	code = curl_easy_perform(curl);
	curl_slist_free_all(headers);
	return code;
}

/* A URL may hold a signature, so a message names only its host. */
static int explain(const struct transfer *t, const struct http_settings *settings, const char *host,
		   struct error *err)
{
	const CURLcode code = t->response->failure;
	const char *text = *t->text ? t->text : curl_easy_strerror(code);

	if (t->problem == -EFBIG)
		return fail(err, EFBIG, "%s sends more than the %" PRIu64 " bytes that it may",
			    host, t->response->body.len ? KEPT_BODY_MAX : t->request->max);
	if (t->problem == -ESPIPE)
		return fail(err, EPROTO, "%s resumed the download at the wrong place", host);
	if (t->problem < 0)
		return fail(err, -t->problem, "cannot pass the download on");
	if (code == CURLE_OPERATION_TIMEDOUT)
		return fail(err, ETIMEDOUT,
			    "%s stalled: timed out after %ld s; --timeout waits longer", host,
			    settings->timeout);
	if (code == CURLE_PARTIAL_FILE)
		return fail(err, EIO, "the download from %s was cut short: %s", host, text);
	if (code == CURLE_PEER_FAILED_VERIFICATION)
		return fail(err, EIO,
			    "%s: %s; put the certificate of its CA in "
			    "~/.config/containers/certs.d/REGISTRY/ca.crt",
			    host, text);
	return fail(err, EIO, "%s: %s%s", host, text,
		    code == CURLE_SSL_CONNECT_ERROR ? "; if it has no TLS, pass --plain-http" : "");
}

static int exchange_once(CURL *curl, const struct http_settings *settings, const char *url,
			 struct transfer *t, struct error *err)
{
	AUTO_FREE char *scheme = url_part(url, CURLUPART_SCHEME);
	AUTO_FREE char *host = url_part(url, CURLUPART_HOST);
	const bool may_be_plain =
		settings->plain || (http_is_loopback(url) && http_is_loopback(settings->registry));
	curl_off_t seconds = 0;
	long proxy_status = 0;

	if (strcmp(scheme, "https") != 0 && !(may_be_plain && strcmp(scheme, "http") == 0))
		return fail(err, EPROTO,
			    "the registry points to %.20s://%.200s, which is not HTTPS", scheme,
			    host);
	t->response->failure = configure(curl, settings, url) ?: perform(curl, t);
	curl_easy_getinfo(curl, CURLINFO_HTTP_CONNECTCODE, &proxy_status);
	if (t->response->failure && proxy_status / 100 == 4) {
		t->response->failure = CURLE_PROXY;
		return fail(err, EACCES, "the proxy refuses to connect to %s: it answers %ld", host,
			    proxy_status);
	}
	if (t->response->failure)
		return explain(t, settings, host, err);
	curl_easy_getinfo(curl, CURLINFO_RETRY_AFTER, &seconds);
	t->response->retry_after = seconds;
	return 0;
}

int http_exchange(CURL *curl, const struct http_settings *settings, struct http_request *request,
		  struct http_response *response, struct error *err)
{
	AUTO_FREE char *url = xstrdup(request->url);

	for (int redirects = 0; redirects <= REDIRECTS_MAX; redirects++) {
		struct transfer t = { .request = request, .response = response };
		char *next = NULL;
		int r;

		http_response_free(response);
		response->elsewhere = !is_same_origin(url, request->url);
		r = exchange_once(curl, settings, url, &t, err);
		if (r == 0)
			curl_easy_getinfo(curl, CURLINFO_REDIRECT_URL, &next);
		if (next) {
			free(url);
			url = xstrdup(next);
		}
		curl_easy_reset(curl); /* it points into `t` */
		if (!next)
			return r;
	}
	return fail(err, ELOOP, "the registry redirects more than %d times", REDIRECTS_MAX);
}

void http_response_free(struct http_response *response)
{
	buf_free(&response->challenges);
	buf_free(&response->body);
	*response = (struct http_response){ 0 };
}
