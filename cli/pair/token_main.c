/*
 * agentrun-token FILE prints the access token of a sign-in, after renewing it if it is about to
 * expire (RFC 6749, section 6). It is the `cmd:` secret of the agent's model service.
 */
#include <curl/curl.h>
#include <stdio.h>
#include <time.h>

#include "base/alloc.h"
#include "base/buf.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/pair/sign_in.h"
#include "cli/pair/user.h"

#define MARGIN_S 600	  /* longer than a supervisor keeps a secret */
#define USUAL_LIFE_S 3600 /* of a token that does not say */
#define TIMEOUT_S 20L
#define ANSWER_MAX (1U << 20)

static size_t take_body(char *bytes, size_t one, size_t len, void *arg)
{
	struct buf *body = arg;

	buf_add(body, bytes, len);
	return body->len > ANSWER_MAX ? 0 : len;
}

/* Each agent's own form: the one with a client secret posts a form, and the others JSON. */
static char *write_request(const json_t *sign_in)
{
	static const char *const keys[] = { "refresh_token", "client_id", "client_secret" };
	AUTO_JSON json_t *object = json_pack("{ss}", "grant_type", "refresh_token");
	AUTO_BUF struct buf form = { 0 };

	buf_add_str(&form, "grant_type=refresh_token");
	for (size_t i = 0; i < ARRAY_LEN(keys); i++) {
		char *value =
			allocated(curl_easy_escape(NULL, json_get_text(sign_in, keys[i], ""), 0));

		buf_printf(&form, "&%s=%s", keys[i], value);
		curl_free(value);
		json_object_set(object, keys[i], json_object_get(sign_in, keys[i]));
	}
	return json_object_get(sign_in, "client_secret") ?
		       buf_take(&form) :
		       allocated(json_dumps(object, JSON_COMPACT));
}

/* Returns the status. */
static int post(const char *url, const char *request, struct buf *body, struct error *err)
{
	struct curl_slist *headers =
		*request == '{' ? curl_slist_append(NULL, "Content-Type: application/json") : NULL;
	CURL *curl = allocated(curl_easy_init());
	long status = 0;
	CURLcode code;

	curl_easy_setopt(curl, CURLOPT_URL, url);
	curl_easy_setopt(curl, CURLOPT_USERAGENT, "agentrun/" AGENTRUN_VERSION);
	curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
	curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request);
	curl_easy_setopt(curl, CURLOPT_TIMEOUT, TIMEOUT_S);
	curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, take_body);
	curl_easy_setopt(curl, CURLOPT_WRITEDATA, body);
	if (user_variable("SSL_CERT_FILE"))
		curl_easy_setopt(curl, CURLOPT_CAINFO, getenv("SSL_CERT_FILE"));
	code = curl_easy_perform(curl);
	curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
	curl_easy_cleanup(curl);
	curl_slist_free_all(headers);
	return code ? fail(err, EIO, "cannot reach %s: %s", url, curl_easy_strerror(code)) :
		      (int)status;
}

static int renew(json_t *sign_in, struct error *err)
{
	const char *url = json_get_text(sign_in, "token_url", ""), *token;
	AUTO_FREE char *text = write_request(sign_in);
	AUTO_JSON json_t *answer = NULL;
	AUTO_BUF struct buf body = { 0 };
	json_int_t life, expires;
	int status = post(url, text, &body, err);

	if (status < 0)
		return status;
	answer = json_loadb(buf_str(&body), body.len, 0, NULL);
	token = json_get_text(answer, "access_token", NULL);
	if (status == 400 || status == 401)
		return fail(err, EACCES, "your sign-in has ended; run: agentrun login %s",
			    json_get_text(sign_in, "agent", ""));
	if (status != 200 || !token)
		return fail(err, EIO, "%s answered %d, with no token", url, status);
	life = json_integer_value(json_object_get(answer, "expires_in"));
	expires = life > 0 && life < INT32_MAX ? time(NULL) + life : sign_in_expiry_of(token);
	json_object_set_new(sign_in, "token", json_string(token));
	json_object_set_new(sign_in, "expires", json_integer(expires ?: time(NULL) + USUAL_LIFE_S));
	if (json_get_text(answer, "refresh_token", NULL))
		json_object_set(sign_in, "refresh_token", json_object_get(answer, "refresh_token"));
	return 0;
}

static int print_token(const char *path, struct error *err)
{
	AUTO_CLOSE int lock = sign_in_lock(path, err);
	AUTO_JSON json_t *sign_in = NULL;
	int r = lock < 0 ? lock : sign_in_load(path, &sign_in, err);

	if (r < 0)
		return r;
	if (sign_in_ends_by(sign_in, time(NULL) + MARGIN_S) && (r = renew(sign_in, err)) == 0)
		r = sign_in_save(path, sign_in, err);
	/* A token that is still good outlasts a server that is down. */
	if (r < 0 && sign_in_ends_by(sign_in, time(NULL)))
		return r;
	if (puts(json_get_text(sign_in, "token", "")) < 0 || fflush(stdout) != 0)
		return fail_errno(err, "cannot print the token");
	return 0;
}

int main(int argc, char **argv)
{
	struct error err = { "agentrun-token is started by agentrun pair, not by hand" };

	if (argc == 2 && *argv[1] == '/' && print_token(argv[1], &err) == 0)
		return 0;
	say("%s", err.text);
	return 125;
}
