/* The files of `docker login` and `podman login`, and the credential helpers that they name. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/base64.h"
#include "base/io.h"
#include "base/json.h"
#include "base/path.h"
#include "base/subprocess.h"
#include "base/text.h"
#include "store/image/pull/settings.h"

#define HUB_LOGIN "https://index.docker.io/v1/"
#define HELPER_TIMEOUT_MS 120000 /* it may be asking for a passphrase */
#define HELPER_ANSWER_MAX (1U << 20)
#define TOKEN_USER "<token>" /* a helper's way to say that the secret is an identity token */

/* How closely a key of the file names the source: 0 for not at all. Podman's may have a path. */
static size_t match(const char *key, const struct source *source)
{
	const char *url = text_after(key, "https://") ?: text_after(key, "http://");
	const char *start = url ?: key;
	AUTO_FREE char *host = xstrndup(start, strcspn(start, "/"));
	const char *rest = url ? "" : start + strlen(host), *path = rest + (*rest == '/');

	if (strcasecmp(reference_usual_registry(host), reference_usual_registry(source->host)) != 0)
		return 0;
	return !*path || path_below(source->repository, path) ? 1 + strlen(path) : 0;
}

static const json_t *closest(const json_t *object, const struct source *source)
{
	const json_t *best = NULL;
	size_t best_match = 0;
	const char *key;
	json_t *value;

	json_object_foreach((json_t *)object, key, value) {
		const size_t closeness = match(key, source);

		if (closeness > best_match) {
			best = value;
			best_match = closeness;
		}
	}
	return best;
}

static void set_login(json_t *settings, const char *user, const char *secret)
{
	if (strcmp(user, TOKEN_USER) == 0) {
		json_object_set_new(settings, "identity_token", json_from_text(secret));
	} else if (*user || *secret) {
		json_object_set_new(settings, "user", json_from_text(user));
		json_object_set_new(settings, "secret", json_from_text(secret));
	}
}

int login_parse(const json_t *file, const struct source *source, json_t *settings,
		const char **helper, struct error *err)
{
	const json_t *entry = closest(json_object_get(file, "auths"), source);
	const char *auth = json_get_text(entry, "auth", "");
	AUTO_BUF struct buf pair = { 0 };
	char *colon;

	*helper = json_string_value(closest(json_object_get(file, "credHelpers"), source)) ?:
			  json_get_text(file, "credsStore", "");
	if (strchr(*helper, '/'))
		return fail(err, EINVAL, "'%.100s' cannot be the name of a credential helper",
			    *helper);
	*helper = **helper ? *helper : NULL;
	if (*json_get_text(entry, "identitytoken", ""))
		set_login(settings, TOKEN_USER, json_get_text(entry, "identitytoken", ""));
	if (!*auth) {
		set_login(settings, json_get_text(entry, "username", ""),
			  json_get_text(entry, "password", ""));
		return 0;
	}
	if (!base64_decode(&pair, auth, strlen(auth)) || !(colon = strchr(buf_str(&pair), ':')))
		return fail(err, EINVAL, "the login for %s is not USER:PASSWORD in base64",
			    source->host);
	*colon++ = '\0';
	colon[strcspn(colon, "\r\n")] = '\0'; /* as `echo USER:PASSWORD | base64` leaves it */
	set_login(settings, pair.data, colon);
	return 0;
}

static int read_answer(int fd, struct buf *answer)
{
	for (ssize_t len = 1; len > 0 && answer->len < HELPER_ANSWER_MAX;) {
		if (poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, HELPER_TIMEOUT_MS) <= 0)
			return -ETIMEDOUT;
		len = read(fd, buf_reserve(answer, 4096), 4096);
		buf_commit(answer, (size_t)MAX(len, 0));
	}
	return answer->len < HELPER_ANSWER_MAX ? 0 : -EFBIG;
}

static int ask_helper(const char *helper, const char *host, json_t *settings, struct error *err)
{
	AUTO_FREE char *program = xasprintf("docker-credential-%s", helper);
	const char *server = strcmp(reference_usual_registry(host), DOCKER_HUB) ? host : HUB_LOGIN;
	AUTO_CLOSE int in = memory_file("server", server, strlen(server)), out = -1;
	AUTO_BUF struct buf text = { 0 };
	AUTO_JSON json_t *answer = NULL;
	int ends[2], r;
	pid_t pid;

	if (in < 0 || pipe2(ends, O_CLOEXEC) < 0)
		return fail_errno(err, "cannot start %s", program);
	out = ends[0];
	pid = subprocess_start(&(struct subprocess){ .argv = (char *[]){ program, "get", NULL },
						     SUBPROCESS_FDS(in, ends[1], STDERR_FILENO),
						     .death_signal = SIGKILL },
			       err);
	close(ends[1]);
	if (pid < 0)
		return pid;
	r = read_answer(out, &text);
	if (r < 0) {
		subprocess_kill(pid);
		return fail(err, -r, "%s gave no answer: %s", program, strerror(-r));
	}
	if (subprocess_wait(pid) != 0)
		return strstr(buf_str(&text), "credentials not found") ?
			       0 :
			       fail(err, EIO, "%s failed: %.*s", program,
				    (int)MIN(strcspn(buf_str(&text), "{\n"), 200), buf_str(&text));
	answer = json_loadb(buf_str(&text), text.len, 0, NULL);
	if (!answer)
		return fail(err, EPROTO, "%s did not answer in JSON", program);
	if (*json_get_text(answer, "Secret", ""))
		json_object_clear(settings);
	set_login(settings, json_get_text(answer, "Username", ""),
		  json_get_text(answer, "Secret", ""));
	return 0;
}

static int find_in(const char *path, const struct source *source, json_t *login, struct error *err)
{
	AUTO_JSON json_t *file = NULL;
	const char *helper = NULL;
	int r = settings_read_json(path, &file, err);

	if (r < 0)
		return r == -ENOENT ? 0 : r;
	r = login_parse(file, source, login, &helper, err);
	if (r < 0)
		error_prefix(err, "%s", path);
	/* A public image needs no login, so a helper that fails does not stop the pull. */
	else if (helper && ask_helper(helper, source->host, login, err) < 0)
		say("%s names a credential helper that does not work: %s", path, err->text);
	return r;
}

int login_find(const struct source *source, json_t *settings, struct error *err)
{
	char *const paths[] = {
		settings_path("REGISTRY_AUTH_FILE", ""),
		settings_path("DOCKER_CONFIG", "config.json"),
		settings_path("XDG_RUNTIME_DIR", "containers/auth.json") ?:
			xasprintf("/run/containers/%u/auth.json", geteuid()),
		settings_config_path("containers/auth.json"),
		*(getenv("DOCKER_CONFIG") ?: "") ? NULL :
						   settings_path("HOME", ".docker/config.json"),
	};
	AUTO_JSON json_t *login = json_object();
	int r = 0;

	for (size_t i = 0; i < ARRAY_LEN(paths); i++) {
		if (r == 0 && !json_object_size(login))
			r = find_in(paths[i], source, login, err);
		free(paths[i]);
	}
	json_object_update(settings, login);
	return r;
}
