#include "launcher/control/job_list.h"

#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/cursor.h"
#include "base/json.h"
#include "base/sha256.h"
#include "launcher/credentials/credentials.h"
#include "protocol/control.h"
#include "protocol/init_list.h"

/* Of a longer list, the record gets this much and the hash of the arguments. */
#define RECORDED_MAX 65536

static int check(struct job_list *list, struct error *err)
{
	struct cursor in = cursor_of(list->bytes.data, list->bytes.len);
	size_t variables = 0;
	const char *text;
	uint8_t tag;

	while (cursor_u8(&in, &tag)) {
		if (!cursor_string(&in, &text))
			return fail(err, EBADMSG, "the job's list is cut short");
		if (tag == JOB_ARGUMENT)
			list->command = list->command ?: text;
		else if (tag == JOB_DIRECTORY && !list->directory)
			list->directory = text;
		else if (tag == JOB_USER && !list->user)
			list->user = text;
		else if (tag != JOB_VARIABLE)
			return fail(err, EBADMSG, "the job's list has an unknown or repeated tag");
		else if (text[0] == '=' || !strchr(text, '='))
			return fail(err, EINVAL, "a job's variable must be NAME=VALUE");
		else if (++variables > CONTROL_VARIABLES_MAX)
			return fail(err, E2BIG, "a job takes at most %d variables",
				    CONTROL_VARIABLES_MAX);
	}
	return list->command ? 0 : fail(err, EINVAL, "the job has no command");
}

int job_list_read(int fd, struct job_list *list, struct error *err)
{
	struct stat st;
	size_t len;

	if (fstat(fd, &st) < 0 || !S_ISREG(st.st_mode))
		return fail(err, EBADMSG, "the job's list must be a regular file");
	if (st.st_size > CONTROL_LIST_MAX)
		return fail(err, E2BIG, "a job's arguments and variables may take %u MiB at most",
			    CONTROL_LIST_MAX >> 20);
	len = (size_t)st.st_size;
	if (pread(fd, buf_reserve(&list->bytes, len), len, 0) != (ssize_t)len)
		return fail(err, EBADMSG, "cannot read the job's list");
	buf_commit(&list->bytes, len);
	return check(list, err);
}

int job_list_hide_secrets(struct job_list *list, struct error *err)
{
	AUTO_BUF struct buf given = list->bytes;
	struct cursor in = cursor_of(given.data, given.len);
	const char *text;
	uint8_t tag;

	*list = (struct job_list){ 0 };
	while (cursor_u8(&in, &tag) && cursor_string(&in, &text)) {
		AUTO_FREE char *masked = NULL;

		if (tag == JOB_VARIABLE && credentials_are_in(text))
			masked = xasprintf("%.*s=" CREDENTIALS_PLACEHOLDER, (int)strcspn(text, "="),
					   text);
		init_list_add(&list->bytes, tag, masked ?: text);
	}
	return check(list, err);
}

/* Each with its NUL. */
static json_t *hash_arguments(const struct job_list *list)
{
	struct cursor in = cursor_of(list->bytes.data, list->bytes.len);
	char hex[SHA256_HEX + 1];
	struct sha256 hash;
	uint8_t tag;
	const char *text;

	sha256_init(&hash);
	while (cursor_u8(&in, &tag) && cursor_string(&in, &text))
		if (tag == JOB_ARGUMENT)
			sha256_add(&hash, text, strlen(text) + 1);
	sha256_finish_hex(&hash, hex);
	return json_string(hex);
}

static json_t *clip(const char *text, size_t len, size_t *room)
{
	size_t kept = MIN(len, *room);

	*room -= MIN(len + 1, *room);
	return json_from_bytes(text, kept);
}

void job_list_describe(const struct job_list *list, json_t *event)
{
	struct cursor in = cursor_of(list->bytes.data, list->bytes.len);
	AUTO_JSON json_t *command = json_array(), *names = json_array();
	size_t room = RECORDED_MAX, names_room = RECORDED_MAX;
	const char *text;
	uint8_t tag;

	json_object_set(event, "command", command);
	while (cursor_u8(&in, &tag) && cursor_string(&in, &text)) {
		if (tag == JOB_ARGUMENT && room)
			json_array_append_new(command, clip(text, strlen(text), &room));
		else if (tag == JOB_VARIABLE && names_room)
			json_array_append_new(names, clip(text, strcspn(text, "="), &names_room));
		else if (tag == JOB_DIRECTORY || tag == JOB_USER)
			json_object_set_new(event, tag == JOB_USER ? "user" : "cwd",
					    json_from_bytes(text, strnlen(text, RECORDED_MAX)));
	}
	if (json_array_size(names))
		json_object_set(event, "env", names);
	if (!room)
		json_object_set_new(event, "command_sha256", hash_arguments(list));
}

void job_list_free(struct job_list *list)
{
	buf_free(&list->bytes);
}
