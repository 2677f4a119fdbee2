#include "docker/http.h"

#include <arpa/inet.h>
#include <linux/sockios.h>
#include <string.h>
#include <sys/ioctl.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/io.h"
#include "docker/engine.h"

#define HEAD_READ_MS 1000

static int send_bytes(struct request *request, const void *bytes, size_t len)
{
	return UNLOCKED(write_all(request->fd, bytes, len)) < 0 ? -EPIPE : 0;
}

int reply_raw(struct request *request, const char *text)
{
	return send_bytes(request, text, strlen(text));
}

void reply_header(struct request *request, const char *name, const char *value)
{
	buf_printf(&request->reply_headers, "%s: %.*s\r\n", name, (int)strcspn(value, "\r\n"),
		   value);
}

static const struct status {
	int number;
	const char *reason;
	int errors[2]; /* of a handler, that lead to it */
} statuses[] = {
	{ 101, "UPGRADED", { 0 } },
	{ 200, "OK", { 0 } },
	{ 201, "Created", { 0 } },
	{ 204, "No Content", { 0 } },
	{ 304, "Not Modified", { 0 } },
	{ 400, "Bad Request", { EINVAL } },
	{ 401, "Unauthorized", { EKEYREJECTED } },
	{ 403, "Forbidden", { EPERM } },
	{ 404, "Not Found", { ENOENT } },
	{ 409, "Conflict", { EEXIST, EBUSY } },
	{ 413, "Content Too Large", { EFBIG } },
	{ 431, "Request Header Fields Too Large", { EMSGSIZE } },
	{ 501, "Not Implemented", { ENOSYS } },
};

static const char *reason(int status)
{
	for (size_t i = 0; i < ARRAY_LEN(statuses); i++)
		if (statuses[i].number == status)
			return statuses[i].reason;
	return "Internal Server Error";
}

static int send_head(struct request *request, int status, const char *type, const char *body)
{
	AUTO_BUF struct buf out = { 0 };

	if (type)
		reply_header(request, "Content-Type", type);
	if (!request->keep_alive && status != 101)
		reply_header(request, "Connection", "close");
	buf_printf(&out, "HTTP/1.1 %d %s\r\n%s\r\n", status, reason(status),
		   buf_str(&request->reply_headers));
	if (strcmp(request->method, "HEAD") != 0)
		buf_add_str(&out, body);
	return send_bytes(request, out.data, out.len);
}

int reply_text(struct request *request, int status, const char *type, const char *text)
{
	request->reply = REPLY_WHOLE;
	request->keep_alive &= request_is_read(request);
	if (status != 204 && status != 304)
		buf_printf(&request->reply_headers, "Content-Length: %zu\r\n", strlen(text));
	return send_head(request, status, type, text);
}

int reply_empty(struct request *request, int status)
{
	return reply_text(request, status, NULL, "");
}

static char *to_line(json_t *value)
{
	AUTO_FREE char *text = allocated(json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY));

	json_decref(value);
	return xasprintf("%s\n", text);
}

int reply_json(struct request *request, int status, json_t *body)
{
	AUTO_FREE char *line = to_line(body);

	return reply_text(request, status, "application/json", line);
}

int reply_error(struct request *request, int code, const struct error *err)
{
	int status = 500;

	for (size_t i = 0; i < ARRAY_LEN(statuses); i++)
		if (statuses[i].errors[0] == -code || statuses[i].errors[1] == -code)
			status = statuses[i].number;
	return reply_json(request, status, json_pack("{so}", "message", json_from_text(err->text)));
}

int reply_stream(struct request *request, const char *type)
{
	request->reply = REPLY_CHUNKED;
	reply_header(request, "Transfer-Encoding", "chunked");
	return send_head(request, 200, type, "");
}

/* docker-py reads the head through a buffer, and loses whatever else has arrived by then. */
static int await_reader(int fd)
{
	const uint64_t deadline = clock_now_ms() + HEAD_READ_MS;
	int unread;

	for (useconds_t pause = 50;
	     ioctl(fd, SIOCOUTQ, &unread) == 0 && unread > 0 && clock_now_ms() < deadline;
	     pause += pause / 4)
		usleep(pause);
	return 0;
}

int reply_take_over(struct request *request, const char *type)
{
	const bool upgrades = json_object_get(request->headers, "upgrade");

	request->reply = REPLY_RAW;
	request->keep_alive = false;
	if (upgrades) {
		reply_header(request, "Connection", "Upgrade");
		reply_header(request, "Upgrade", "tcp");
	}
	return send_head(request, upgrades ? 101 : 200, type, "") ?:
		       UNLOCKED(await_reader(request->fd));
}

static int send_piece(struct request *request, const void *head, size_t head_len, const void *bytes,
		      size_t len)
{
	AUTO_BUF struct buf out = { 0 };

	if (len == 0)
		return 0;
	if (request->reply == REPLY_CHUNKED)
		buf_printf(&out, "%zx\r\n", head_len + len);
	buf_add(&out, head, head_len);
	buf_add(&out, bytes, len);
	if (request->reply == REPLY_CHUNKED)
		buf_add_str(&out, "\r\n");
	return send_bytes(request, out.data, out.len);
}

int reply_write(struct request *request, const void *bytes, size_t len)
{
	return send_piece(request, "", 0, bytes, len);
}

int reply_json_line(struct request *request, json_t *value)
{
	AUTO_FREE char *line = to_line(value);

	return reply_write(request, line, strlen(line));
}

int reply_frame(struct request *request, int stream, const void *bytes, size_t len)
{
	const uint32_t head[] = { htonl((uint32_t)stream << 24), htonl((uint32_t)len) };

	return send_piece(request, head, sizeof(head), bytes, len);
}

int reply_end(struct request *request)
{
	return request->reply == REPLY_CHUNKED ? reply_raw(request, "0\r\n\r\n") : 0;
}
