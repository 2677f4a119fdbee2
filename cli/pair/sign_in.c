/*
 * A sign-in has `format`, `agent` and `token`. Unless that is a plain key, it has `refresh_token`,
 * `expires` (seconds since 1970), `token_url`, `client_id`, and perhaps `client_secret` and
 * `account`.
 */
#include "cli/pair/sign_in.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>

#include "base/alloc.h"
#include "base/base64.h"
#include "base/io.h"
#include "base/json.h"
#include "base/path.h"

#define FILE_MAX (1U << 20)

int sign_in_lock(const char *path, struct error *err)
{
	AUTO_FREE char *folder = path_folder(path);
	AUTO_CLOSE int dir = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (dir < 0 || flock(dir, LOCK_EX) < 0)
		return fail_errno(err, "cannot lock %s", folder);
	return take_fd(&dir);
}

int sign_in_load(const char *path, json_t **sign_in, struct error *err)
{
	AUTO_BUF struct buf text = { 0 };
	AUTO_JSON json_t *loaded = NULL;

	if (read_file(AT_FDCWD, path, FILE_MAX, &text) < 0)
		return fail_errno(err, "cannot read %s", path);
	loaded = json_loadb(buf_str(&text), text.len, 0, NULL);
	if (json_integer_value(json_object_get(loaded, "format")) != SIGN_IN_FORMAT ||
	    !json_get_text(loaded, "token", NULL))
		return fail(err, EBADMSG,
			    "%s is damaged, or from a later agentrun; run agentrun login again",
			    path);
	*sign_in = take_ptr(loaded);
	return 0;
}

int sign_in_save(const char *path, const json_t *sign_in, struct error *err)
{
	AUTO_FREE char *draft = xasprintf("%s.new", path);
	AUTO_CLOSE int fd = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

	if (fd < 0 || json_dumpfd(sign_in, fd, JSON_INDENT(2)) < 0 || fsync(fd) < 0 ||
	    rename(draft, path) < 0)
		return fail_errno(err, "cannot write %s", path);
	return 0;
}

bool sign_in_ends_by(const json_t *sign_in, time_t when)
{
	return json_object_get(sign_in, "refresh_token") &&
	       json_integer_value(json_object_get(sign_in, "expires")) <= when;
}

json_int_t sign_in_expiry_of(const char *token)
{
	const char *part = strchr(token, '.');
	AUTO_BUF struct buf text = { 0 };
	AUTO_JSON json_t *claims = NULL;

	if (part && base64_decode(&text, part + 1, strcspn(part + 1, ".")))
		claims = json_loadb(buf_str(&text), text.len, 0, NULL);
	return json_integer_value(json_object_get(claims, "exp"));
}
