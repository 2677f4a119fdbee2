/* What a Docker client sends: requests, filters, a container's settings and tar files. */
#include <fcntl.h>

#include "base/io.h"
#include "docker/container.h"
#include "docker/fields.h"
#include "docker/images.h"
#include "docker/resource.h"
#include "docker/streams.h"
#include "docker/tar.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/tar.h"

#define UNPACKED_MAX (1 << 20)

/* These stand in for the server's own, so that no request reaches the store or starts anything. */
extern const struct resource host_config_resource, health_resource, ports_resource;
const struct resource *const resources[] = { &host_config_resource, &health_resource,
					     &ports_resource, NULL };

void resources_event(const char *type, const char *action, const char *id, json_t *attributes)
{
	json_decref(attributes);
}

int images_find(const char *what, json_t **image, struct error *err)
{
	*image = json_pack("{ss s{s[s] s[s] s{ss}}}", "Id", "sha256:0", "Config", "Cmd", "sh",
			   "Env", "HOME=/", "Labels", "a", "b");
	return 0;
}

static void try_create(struct request *request, struct error *err)
{
	AUTO_CONTAINER struct container *c = NULL;
	AUTO_JSON json_t *facts = NULL;

	if (request_read_json(request, err) < 0 || container_create(request, err) < 0)
		return;
	c = container_hold(TAILQ_FIRST(&containers));
	facts = container_inspect(c);
	require(facts && !field_flag(c->host_config, "Privileged"));
	require(strcmp(field_text(field(facts, "HostConfig"), "NetworkMode"), "host") != 0);
	free(container_user(c, ""));
	(void)!container_list(request, err);
	TAILQ_REMOVE(&containers, c, link);
	c->holds--;
}

static int collect(void *bytes, size_t len, void *stream, struct error *err)
{
	buf_add(stream, bytes, len);
	return ((struct buf *)stream)->len > UNPACKED_MAX ? -EFBIG : 0;
}

static int supply(void *bytes, size_t len, void *arg, struct error *err)
{
	struct cursor *in = arg;

	if (in->left < len)
		return -EPIPE;
	memcpy(bytes, in->at, len);
	return cursor_skip(in, len) ? 0 : -EPIPE;
}

static void require_below(const char *path)
{
	AUTO_FREE char *slashed = xasprintf("/%s/", path);

	require(*path != '/' && !strstr(slashed, "/../"));
}

static void try_tar(struct request *request, struct error *err)
{
	AUTO_BUF struct buf stream = { 0 };
	struct file_entry entry;
	struct cursor in;

	if (tar_receive(request, collect, &stream, err) < 0)
		return;
	in = cursor_of(stream.data, stream.len);
	do {
		require(file_entry_read(&entry, supply, &in, err) == 0);
		require(cursor_skip(&in, entry.header.size));
		require_below(entry.path);
		if (entry.header.mode == 0)
			require_below(entry.target);
	} while (entry.header.path_len);
	require(in.left == 0);
	in = cursor_of(stream.data, stream.len);
	(void)!tar_send(request, supply, &in, err);
}

static void try_requests(const char *data, size_t len, int nowhere)
{
	AUTO_CLOSE int fd = memory_file("requests", data, len);
	struct connection *connection = connection_new(fd);
	struct request request;
	struct error err;

	for (bool more = true; more; request_free(&request)) {
		AUTO_INPUT struct input input = { 0 };

		if (!(more = request_begin(&request, connection, &err) == 0))
			continue;
		request.fd = nowhere;
		(void)!query_time(&request, "since", &(int64_t){ 0 }, &err);
		(void)!input_init(&input, query_text(&request, "detachKeys", ""), true, &err);
		if (strcmp(request.method, "PUT") == 0)
			try_tar(&request, &err);
		else
			try_create(&request, &err);
		more = request_is_read(&request);
	}
	connection_free(connection);
}

static void try_body(const char *method, const char *body, size_t len, int nowhere)
{
	AUTO_BUF struct buf text = { 0 };

	buf_printf(&text, "%s /?all=1&name=c HTTP/1.1\r\nContent-Length: %zu\r\n\r\n", method, len);
	buf_add(&text, body, len);
	try_requests(text.data, text.len, nowhere);
}

/* Each pair of lines is an entry: its type and path, and then its text. */
static void try_entries(struct cursor in, int nowhere)
{
	AUTO_BUF struct buf tar = { 0 };

	while (in.left > 0 && tar.len < UNPACKED_MAX) {
		AUTO_FREE char *path = fuzz_line(&in), *text = fuzz_line(&in);

		if (*path)
			tar_add(&tar, *path, path + 1, text);
	}
	try_body("PUT", buf_str(&tar), tar.len, nowhere);
}

void fuzz(const char *data, size_t len)
{
	AUTO_CLOSE int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
	struct cursor in = cursor_of(data, len);
	struct request reply = { .fd = nowhere, .method = "GET" };

	engine.policy = engine.policy ?: fuzz_policy("");
	engine.quiet = true;
	engine_lock();
	if (len > 0 && *data == '{')
		try_body("POST", data, len, nowhere);
	else if (len > 0 && *data >= '0' && *data <= '7')
		try_entries(in, nowhere);
	else
		try_requests(data, len, nowhere);
	/* What the sandbox's half of a copy might send. */
	(void)!tar_send(&reply, supply, &in, &(struct error){ 0 });
	buf_free(&reply.reply_headers);
	engine_unlock();
}
