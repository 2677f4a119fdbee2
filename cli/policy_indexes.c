#include "cli/policy_indexes.h"

#include <fcntl.h>
#include <string.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/buf.h"
#include "base/io.h"
#include "base/json.h"
#include "base/subprocess.h"

#define ANSWER_MAX (1 << 20)

int indexes_ask(char *const argv[], struct buf *answer, struct error *err)
{
	int ends[2], status, r;
	pid_t pid;

	if (pipe2(ends, O_CLOEXEC) < 0)
		return fail_errno(err, "cannot make a pipe");
	pid = subprocess_start(
		&(struct subprocess){ .argv = argv,
				      SUBPROCESS_FDS(DEV_NULL, ends[1], STDERR_FILENO),
				      .dir = "/",
				      .keep_ignored = true },
		err);
	close(ends[1]);
	r = pid < 0 ? 0 : read_all(ends[0], ANSWER_MAX, answer);
	close(ends[0]);
	if (pid < 0) /* A folder on PATH that may not be searched gives EACCES. */
		return pid == -EACCES ? -ENOENT : pid;
	status = subprocess_wait(pid);
	if (status < 0)
		return fail(err, -status, "cannot wait for %s: %s", argv[0], strerror(-status));
	if (WIFEXITED(status) && WEXITSTATUS(status) == 127) /* a version manager's empty shim */
		return fail(err, ENOENT, "%s is not installed", argv[0]);
	if (r < 0 || status != 0)
		return fail(err, EIO, "\"%s %s\" failed; mend it, or take %s off PATH", argv[0],
			    argv[1], argv[0]);
	return 0;
}

/* From the lines SCOPE.KEY='VALUE' of "pip config list", the value that "pip install" uses. */
static char *pip_setting(const char *list, const char *key)
{
	static const char *const scopes[] = { ":env:", "install", "global" };
	AUTO_FREE char *lines = xasprintf("\n%s", list);

	for (size_t i = 0; i < ARRAY_LEN(scopes); i++) {
		AUTO_FREE char *start = xasprintf("\n%s.%s=", scopes[i], key);
		const char *value = strstr(lines, start);
		size_t len;

		if (!value)
			continue;
		value += strlen(start);
		len = strcspn(value, "\n");
		if (len > 2)
			return xstrndup(value + 1, len - 2);
	}
	return NULL;
}

/* The value is in Python's notation, where a line break reads \n. */
static void add_words(struct strv *out, const char *variable, char *value)
{
	for (char *c = value; c && (c = strchr(c, '\\')) && c[1]; c += 2)
		if (strchr("nt", c[1]))
			c[0] = c[1] = ' ';
	for (char *word; (word = strsep(&value, " "));)
		if (*word)
			strv_take(out, xasprintf("%s=%s", variable, word));
}

/* pip has no command that names its built-in index, or the host of that index's files. */
static void add_pip_default(struct indexes *out, const char *configured)
{
	static char script[] = "try: from pip._internal.models.index import PyPI as i\n"
			       "except ImportError: raise SystemExit\n"
			       "print(i.simple_url, i.file_storage_domain)";
	AUTO_BUF struct buf answer = { 0 };
	AUTO_FREE char *text = NULL;
	struct error ignored;
	const char *index, *files;
	char *rest;

	if (indexes_ask((char *[]){ "python3", "-c", script, NULL }, &answer, &ignored) < 0)
		return;
	rest = text = xstrdup(buf_str(&answer));
	index = strsep(&rest, " ");
	files = strsep(&rest, "\n");
	if (!files)
		return;
	if (!configured)
		strv_take(&out->urls, xasprintf("PIP_INDEX_URL=%s", index));
	for (size_t i = 0; i < out->urls.n; i++)
		if (strstr(out->urls.v[i], index))
			strv_take(&out->helpers, xasprintf("https://%s", files));
}

static int find_pip(struct indexes *out, struct error *err)
{
	AUTO_BUF struct buf list = { 0 };
	AUTO_FREE char *index = NULL;
	AUTO_FREE char *extra = NULL;
	AUTO_FREE char *cert = NULL;
	int r = indexes_ask((char *[]){ "pip", "config", "list", NULL }, &list, err);

	if (r == -ENOENT)
		r = indexes_ask((char *[]){ "pip3", "config", "list", NULL }, &list, err);
	if (r < 0)
		return r == -ENOENT ? 0 : r;
	index = pip_setting(buf_str(&list), "index-url");
	extra = pip_setting(buf_str(&list), "extra-index-url");
	cert = pip_setting(buf_str(&list), "cert");
	add_words(&out->urls, "PIP_INDEX_URL", index);
	add_words(&out->urls, "PIP_EXTRA_INDEX_URL", extra);
	add_pip_default(out, index);
	if (cert)
		strv_take(&out->ca, xasprintf("PIP_CERT=%s", cert));
	return 0;
}

static int find_npm(struct indexes *out, struct error *err)
{
	char *argv[] = { "npm", "config", "list", "--json", "--no-update-notifier", NULL };
	AUTO_BUF struct buf answer = { 0 };
	AUTO_JSON json_t *config = NULL;
	const char *key;
	json_t *value;
	int r = indexes_ask(argv, &answer, err);

	if (r < 0)
		return r == -ENOENT ? 0 : r;
	config = json_loads(buf_str(&answer), 0, NULL);
	if (!json_is_object(config))
		return fail(err, EBADMSG, "\"npm config list --json\" printed no JSON object");
	json_object_foreach(config, key, value) {
		const char *text = json_string_value(value);
		const char *name = *key == '@' ? strchrnul(key, ':') : key;

		if (text && (strcmp(name, "registry") == 0 || strcmp(name, ":registry") == 0))
			strv_take(&out->urls, xasprintf("npm_config_%s=%s", key, text));
		else if (text && strcmp(key, "cafile") == 0)
			strv_take(&out->ca, xasprintf("npm_config_cafile=%s", text));
	}
	return 0;
}

int indexes_find(struct indexes *out, struct error *err)
{
	return find_pip(out, err) ?: find_npm(out, err);
}

void indexes_free(struct indexes *indexes)
{
	strv_free(&indexes->urls);
	strv_free(&indexes->ca);
	strv_free(&indexes->helpers);
}
