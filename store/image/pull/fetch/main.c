/*
 * agentrun-fetch parses what a registry sends while it holds the network and one login. So it runs
 * in an empty root, and hands each body to `image pull`, which checks it.
 */
#include <fcntl.h>
#include <signal.h>
#include <string.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/json.h"
#include "base/lockdown.h"
#include "base/msg.h"
#include "base/text.h"
#include "protocol/fetch.h"
#include "store/image/pull/fetch/registry.h"

#define FILE_MAX (64U << 20)

static struct registry registry = { .lock = PTHREAD_MUTEX_INITIALIZER };

static void answer(int channel, int r, const struct error *err)
{
	if (msg_send(channel, r < 0 ? FETCH_FAILED : FETCH_DONE, err->text,
		     r < 0 ? strlen(err->text) : 0, NULL, 0) < 0)
		_exit(EXIT_FAILURE);
}

static void *serve(void *arg)
{
	const int channel = *(const int *)arg;
	AUTO_FREE struct msg *msg = xmalloc(sizeof(*msg));
	CURL *curl = curl_easy_init();
	struct fetch_request request;

	while (curl && msg_recv(channel, msg) == 0 && msg->type == FETCH_GET &&
	       msg->len == sizeof(request) && msg->n_fds == 1) {
		struct error err = { "" };
		int r;

		memcpy(&request, msg->data, sizeof(request));
		request.path[sizeof(request.path) - 1] = '\0';
		r = registry_get(&registry, curl, request.path, request.max, msg->fds[0], &err);
		msg_close_fds(msg);
		answer(channel, r, &err);
	}
	_exit(EXIT_SUCCESS);
}

static json_t *load_settings(void)
{
	AUTO_CLOSE int fd = FETCH_SETTINGS_FD;
	AUTO_BUF struct buf text = { 0 };

	return read_all(fd, FILE_MAX, &text) < 0 ? NULL : json_loads(buf_str(&text), 0, NULL);
}

static void take_settings(const json_t *settings)
{
	registry.host = json_get_text(settings, "host", "");
	registry.repository = json_get_text(settings, "repository", "");
	registry.user = json_get_text(settings, "user", NULL);
	registry.secret = json_get_text(settings, "secret", NULL);
	registry.identity_token = json_get_text(settings, "identity_token", NULL);
	registry.quiet = json_is_true(json_object_get(settings, "quiet"));
	registry.plain = json_is_true(json_object_get(settings, "plain"));
	registry.http = (struct http_settings){
		.insecure = json_is_true(json_object_get(settings, "insecure")),
		.timeout = (long)json_integer_value(json_object_get(settings, "timeout")),
		.registry = xasprintf("https://%s/", registry.host),
		.certificate = json_get_text(settings, "certificate", NULL),
		.key = json_get_text(settings, "key", NULL),
	};
	registry.http.plain = registry.plain || registry.http.insecure;
}

/* No library can be loaded from the new root, so only glibc's own two sources of names work. */
static int lock_down(const char *ca, struct error *err)
{
	AUTO_BUF struct buf resolver = { 0 }, hosts = { 0 };

	(void)!read_file(AT_FDCWD, "/etc/resolv.conf", FILE_MAX, &resolver);
	(void)!read_file(AT_FDCWD, "/etc/hosts", FILE_MAX, &hosts);
	return lockdown_enter_with(FETCH_FILTER_FD,
				   (const struct lockdown_file[]){
					   { "resolv.conf", buf_str(&resolver) },
					   { "hosts", buf_str(&hosts) },
					   { "nsswitch.conf", "hosts: files dns\n" },
					   { basename(HTTP_CA_FILE), ca },
					   { 0 },
				   },
				   err);
}

/* The caller serves the first channel. */
static int start(struct error *err)
{
	static int channels[FETCH_CHANNELS];
	const json_t *settings = load_settings();
	int r;

	if (!settings)
		return fail(err, EINVAL, "agentrun-fetch is started by `agentrun image pull`");
	if (signal(SIGPIPE, SIG_IGN) == SIG_ERR ||
	    curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
		return fail(err, EIO, "cannot start libcurl");
	take_settings(settings);
	r = lock_down(json_get_text(settings, "ca", ""), err);
	for (int i = 1; r == 0 && i < FETCH_CHANNELS; i++) {
		pthread_t thread;

		channels[i] = FETCH_FIRST_CHANNEL_FD + i;
		if ((errno = pthread_create(&thread, NULL, serve, &channels[i])))
			r = fail_errno(err, "cannot start a thread");
	}
	return r;
}

int main(void)
{
	struct error err;

	if (start(&err) == 0)
		serve(&(int){ FETCH_FIRST_CHANNEL_FD });
	say("%s", err.text);
	return 125;
}
