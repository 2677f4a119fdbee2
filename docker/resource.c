#include "docker/resource.h"

#include <string.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/text.h"
#include "docker/container.h"

#define LINGER_SECONDS 2
#define LINGER_READS_MAX 4096

#define RESOURCE(name) extern const struct resource name##_resource;
#include "docker/resources.def"
#undef RESOURCE

const struct resource *const resources[] = {
#define RESOURCE(name) &name##_resource,
#include "docker/resources.def"
	NULL,
};

void resources_event(const char *type, const char *action, const char *id, json_t *attributes)
{
	FOR_RESOURCES_WITH(event, each)
		(*each)->event(type, action, id, attributes);
	json_decref(attributes);
}

/* Takes "/v1.43" off the path. */
static int take_version(struct request *request, struct error *err)
{
	const char *digits = text_after(request->path, "/v");
	const size_t len = digits ? strspn(digits, "0123456789.") : 0;
	AUTO_FREE char *given = NULL;
	uint64_t minor;

	request->version = API_VERSION;
	if (len == 0 || digits[len] != '/')
		return 0;
	given = xstrndup(digits, len);
	if (!text_to_u64(text_after(given, "1.") ?: "", API_VERSION, &minor))
		return fail(err, EINVAL,
			    "client version %s is too new. Maximum supported API version is 1.%d",
			    given, API_VERSION);
	if (minor < API_VERSION_MIN)
		return fail(err, EINVAL,
			    "client version %s is too old. Minimum supported API version is 1.%d, "
			    "please upgrade your client to a newer version",
			    given, API_VERSION_MIN);
	request->version = (int)minor;
	memmove(request->path, digits + len, strlen(digits + len) + 1);
	return 0;
}

static bool matches(const struct api_route *route, struct request *request)
{
	const char *star = strchr(route->path, '*');
	const size_t len = strlen(request->path), fixed = strlen(route->path) - 1;

	if (strcmp(route->method, request->method) != 0)
		return false;
	if (!star)
		return strcmp(route->path, request->path) == 0;
	if (len <= fixed || !text_glob(route->path, request->path))
		return false;
	request->name = xstrndup(request->path + (star - route->path), len - fixed);
	return true;
}

static int follow(const struct api_route *route, struct request *request, struct error *err)
{
	AUTO_CONTAINER struct container *c = NULL;
	const int r = route->streams ? 0 : request_read_json(request, err);

	if (r < 0 || route->handle)
		return r ?: route->handle(request, err);
	return container_find(request->name, &c, err) ?: route->on_container(request, c, err);
}

static int dispatch(struct request *request, struct error *err)
{
	FOR_RESOURCES_WITH(routes, each)
		for (const struct api_route *route = (*each)->routes; route->method; route++)
			if (matches(route, request))
				return follow(route, request, err);
	return fail(err, ENOSYS, "agentrun does not serve %s %s", request->method, request->path);
}

/* A client that is still sending would get EPIPE in place of the reply. */
static int linger(int fd)
{
	const struct timeval patience = { LINGER_SECONDS, 0 };
	char bytes[1 << 16];

	shutdown(fd, SHUT_WR);
	setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
	for (int i = 0; i < LINGER_READS_MAX && read(fd, bytes, sizeof(bytes)) > 0; i++)
		;
	return 0;
}

/* Returns whether the connection can take another. */
static bool serve_one(struct connection *connection)
{
	struct error err = { "the request failed" };
	struct request request;
	int r = request_begin(&request, connection, &err);
	bool more;

	request.keep_alive &= r == 0;
	buf_printf(&request.reply_headers,
		   "Api-Version: 1.%d\r\nOstype: linux\r\nDocker-Experimental: false\r\n"
		   "Server: agentrun/" AGENTRUN_VERSION "\r\n",
		   API_VERSION);
	if (r != -EPIPE) {
		r = r ?: take_version(&request, &err);
		r = r ?: dispatch(&request, &err);
		if (request.reply == REPLY_NONE)
			r = reply_error(&request, r ?: -EIO, &err);
		r = r ?: reply_end(&request);
	}
	more = r == 0 && request.keep_alive && request_is_read(&request);
	if (r == 0 && (!request_is_read(&request) || request.reply == REPLY_RAW))
		(void)UNLOCKED(linger(request.fd));
	request_destroy(&request);
	return more;
}

void resources_serve(int fd)
{
	struct connection *connection = connection_new(fd);

	while (serve_one(connection))
		;
	connection_free(connection);
	close(fd);
}
