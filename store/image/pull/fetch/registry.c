#include "store/image/pull/fetch/registry.h"

#include <string.h>

#include "base/alloc.h"
#include "base/base64.h"
#include "base/text.h"
#include "store/image/oci.h"
#include "store/image/pull/fetch/challenge.h"

#define ACCEPT OCI_INDEX ", " OCI_MANIFEST ", " DOCKER_INDEX ", " DOCKER_MANIFEST

/* Failures and stalls count in a row: a try that brings bytes starts the count again. */
#define FAILURES_MAX 5
#define STALLS_MAX 2
#define STALL_PROGRESS (1U << 20) /* how many bytes that takes, after a stall */
#define TRIES_MAX 100
#define FIRST_PAUSE_MS 250U
#define RETRY_AFTER_MAX 120 /* seconds */

struct download {
	struct registry *registry;
	CURL *curl;
	struct http_request request;
	struct http_response response; /* the last, be it from the token service */
	bool logged_in;		       /* just now, so another refusal is final */
	unsigned failures, stalls;
};

static char *basic_authorization(const struct registry *registry)
{
	AUTO_FREE char *pair = NULL;
	struct buf value = { 0 };

	if (!registry->user)
		return NULL;
	pair = xasprintf("%s:%s", registry->user, registry->secret ?: "");
	buf_add_str(&value, "Basic ");
	base64_add(&value, pair, strlen(pair));
	return buf_take(&value);
}

static int refused(const struct download *d, const char *who, struct error *err)
{
	const struct registry *registry = d->registry;
	const long status = d->response.status;
	AUTO_FREE char *reason = challenge_reason(&d->response.body);
	int r = fail(err, EIO, "%s answers %ld%s%s",
		     d->response.elsewhere ? "the host that the registry redirects to" : who,
		     status, *reason ? ": " : "", reason);

	if (status == 416)
		return fail(err, EIO, "it is cut short in the registry, at %ju of %ju bytes",
			    (uintmax_t)d->request.written, (uintmax_t)d->request.max);
	if (d->response.elsewhere)
		return r;
	if (status == 404)
		return fail(err, ENOENT, "not found: %s", err->text);
	if (status != 401 && status != 403)
		return r;
	if (registry->user || registry->identity_token)
		return fail(err, EACCES,
			    "access denied: %s; check the image's name, or log in to it again",
			    err->text);
	return fail(err, EACCES,
		    "access denied: %s; check the image's name, or log in with `docker login` or "
		    "`podman login`",
		    err->text);
}

static void add_field(struct buf *form, CURL *curl, const char *name, const char *value)
{
	char *escaped = value ? curl_easy_escape(curl, value, 0) : NULL;

	if (escaped)
		buf_printf(form, "%s%s=%s", form->len ? "&" : "", name, escaped);
	curl_free(escaped);
}

static int get_token(struct download *d, const struct challenge *challenge, char **authorization,
		     struct error *err)
{
	const struct registry *registry = d->registry;
	AUTO_FREE char *scope = xasprintf("repository:%s:pull", registry->repository);
	AUTO_FREE char *basic = NULL, *url = NULL, *token = NULL;
	struct http_request request = { .url = challenge->realm, .out = -1 };
	AUTO_BUF struct buf form = { 0 };
	int r;

	/* Whatever scope the registry asks for, the token is good only for this pull. */
	add_field(&form, d->curl, "service", challenge->service);
	add_field(&form, d->curl, "scope", scope);
	if (registry->identity_token) {
		add_field(&form, d->curl, "grant_type", "refresh_token");
		add_field(&form, d->curl, "client_id", "agentrun");
		add_field(&form, d->curl, "refresh_token", registry->identity_token);
		request.form = form.data;
	} else {
		request.authorization = basic = basic_authorization(registry);
		request.url = url = xasprintf("%s%c%s", challenge->realm,
					      strchr(challenge->realm, '?') ? '&' : '?', form.data);
	}
	r = http_exchange(d->curl, &registry->http, &request, &d->response, err);
	if (r < 0 || d->response.status != 200)
		return r ?: refused(d, "the registry's token service", err);
	token = challenge_token(&d->response.body);
	if (!token)
		return fail(err, EPROTO, "the registry's token service gave no token");
	*authorization = xasprintf("Bearer %s", token);
	return 0;
}

/* Answers the challenge in d->response, unless another thread has done so since `used`. */
static int log_in(struct download *d, const char *used, struct error *err)
{
	struct registry *registry = d->registry;
	AUTO_CHALLENGE struct challenge challenge = { 0 };
	char *authorization = NULL;
	int r = 0;

	challenge_parse(&challenge, buf_str(&d->response.challenges));
	pthread_mutex_lock(&registry->lock);
	if (strcmp(registry->authorization ?: "", used ?: "") != 0)
		authorization = xstrdup(registry->authorization ?: "");
	else if (challenge.bearer && challenge.realm)
		r = get_token(d, &challenge, &authorization, err);
	else if (!challenge.basic || !(authorization = basic_authorization(registry)))
		r = refused(d, registry->host, err);
	if (r == 0) {
		free(registry->authorization);
		registry->authorization = authorization;
	}
	pthread_mutex_unlock(&registry->lock);
	return r;
}

/* As in Docker, a registry on loopback, or one that is set as insecure, may turn out plain. */
static bool falls_back_to_plain(struct download *d)
{
	struct registry *registry = d->registry;
	bool falls_back;

	pthread_mutex_lock(&registry->lock);
	falls_back = !registry->reached && !registry->plain &&
		     (d->response.failure == CURLE_SSL_CONNECT_ERROR ||
		      d->response.failure == CURLE_COULDNT_CONNECT) &&
		     (registry->http.insecure || http_is_loopback(registry->http.registry));
	registry->plain |= falls_back;
	registry->reached |= d->response.status != 0;
	pthread_mutex_unlock(&registry->lock);
	return falls_back;
}

/* Returns 1 if the next try can follow at once. */
static int try_once(struct download *d, const char *path, struct error *err)
{
	struct registry *registry = d->registry;
	AUTO_FREE char *url = NULL, *authorization = NULL;
	int r;

	pthread_mutex_lock(&registry->lock);
	url = xasprintf("%s://%s/v2/%s/%s", registry->plain ? "http" : "https", registry->host,
			registry->repository, path);
	authorization = registry->authorization ? xstrdup(registry->authorization) : NULL;
	pthread_mutex_unlock(&registry->lock);
	d->request.url = url;
	d->request.authorization = authorization;
	r = http_exchange(d->curl, &registry->http, &d->request, &d->response, err);
	d->request.url = d->request.authorization = NULL;
	if (falls_back_to_plain(d))
		return 1;
	/* A challenge from another host would lead the login to a place of that host's choice. */
	if (r == 0 && d->response.status == 401 && !d->response.elsewhere && !d->logged_in) {
		r = log_in(d, authorization, err);
		d->logged_in = r == 0;
		return r ?: 1;
	}
	d->logged_in = false;
	if (r < 0 || d->response.status == 200 || d->response.status == 206)
		return r;
	return refused(d, registry->host, err);
}

static bool may_pass(const struct download *d)
{
	const long status = d->response.status;
	bool reached;

	switch (d->response.failure) {
	case CURLE_OK:
		return status == 408 || status == 429 || status == 500 ||
		       (status >= 502 && status <= 504);
	case CURLE_PARTIAL_FILE:
	case CURLE_OPERATION_TIMEDOUT:
	case CURLE_GOT_NOTHING:
	case CURLE_SEND_ERROR:
	case CURLE_RECV_ERROR:
		return true;
	case CURLE_COULDNT_RESOLVE_HOST:
	case CURLE_COULDNT_CONNECT:
	case CURLE_SSL_CONNECT_ERROR:
		pthread_mutex_lock(&d->registry->lock);
		reached = d->registry->reached;
		pthread_mutex_unlock(&d->registry->lock);
		return reached;
	default:
		return false;
	}
}

/* After a failure that brought `gained` bytes: waits and returns true, or gives up. */
static bool wait_to_retry(struct download *d, uint64_t gained, struct error *err)
{
	const int64_t asked = d->response.retry_after;
	uint64_t ms;

	d->failures = gained ? 1 : d->failures + 1;
	d->stalls = (gained < STALL_PROGRESS ? d->stalls : 0) +
		    (d->response.failure == CURLE_OPERATION_TIMEDOUT);
	if (!may_pass(d) || d->failures == FAILURES_MAX || d->stalls == STALLS_MAX)
		return false;
	if (asked > RETRY_AFTER_MAX) {
		(void)fail(err, EAGAIN, "%s; it asks to try again in %jd s", err->text,
			   (intmax_t)asked);
		return false;
	}
	ms = asked > 0 ? (uint64_t)asked * 1000 : FIRST_PAUSE_MS << (d->failures - 1);
	if (!d->registry->quiet)
		say("%s; trying again in %g s", err->text, (double)ms / 1000);
	(void)nanosleep(&(struct timespec){ (time_t)(ms / 1000), (long)(ms % 1000) * 1000000 },
			NULL);
	return true;
}

int registry_get(struct registry *registry, CURL *curl, const char *path, uint64_t max, int out,
		 struct error *err)
{
	const bool is_blob = text_after(path, "blobs/");
	struct download d = { registry, curl,
			      .request = {
				      .accept = is_blob ? NULL : ACCEPT, .out = out, .max = max } };
	int r = 1;

	for (int tries = 0; r != 0 && tries < TRIES_MAX; tries++) {
		const uint64_t before = d.request.written;

		r = try_once(&d, path, err);
		/* A blob's size is known, and a connection that just closes looks like an end. */
		if (r == 0 && is_blob && d.request.written < max) {
			d.response.failure = CURLE_PARTIAL_FILE;
			r = fail(err, EIO, "the download was cut short, at %ju of %ju bytes",
				 (uintmax_t)d.request.written, (uintmax_t)max);
		} else if (r < 0 && r != -EFBIG && is_blob && max && d.request.written == max) {
			r = 0;
		}
		if (r < 0 && !wait_to_retry(&d, d.request.written - before, err))
			break;
	}
	http_response_free(&d.response);
	return r > 0 ? fail(err, EIO, "the download broke off %d times", TRIES_MAX / 2) : r;
}
