/* The routes that change a container's state, or ask for it. */
#include <signal.h>
#include <string.h>

#include "base/alloc.h"
#include "base/path.h"
#include "docker/container.h"
#include "docker/fields.h"
#include "docker/peers.h"
#include "docker/prune.h"
#include "docker/resource.h"
#include "docker/streams.h"
#include "docker/volume_files.h"
#include "library/sandbox.h"

#define STOP_TIMEOUT_S 10

static int inspect(struct request *request, struct container *c, struct error *err)
{
	return reply_json(request, 200, container_inspect(c));
}

static int start(struct request *request, struct container *c, struct error *err)
{
	int r;

	if (c->hold >= 0)
		return fail(err, EBUSY, "cannot start a paused container, try unpause instead");
	r = container_start(c, err);
	return r == 0 || r == -EALREADY ? reply_empty(request, r ? 304 : 204) : r;
}

static int stop_as_asked(struct request *request, struct container *c, struct error *err)
{
	const char *name = query_text(request, "signal", field_text(c->config, "StopSignal"));
	int64_t timeout = field(c->config, "StopTimeout") ? field_number(c->config, "StopTimeout") :
							    STOP_TIMEOUT_S;
	int signal = SIGTERM;

	if (query_number(request, "t", &timeout, err) < 0 ||
	    (*name && container_parse_signal(name, &signal, err) < 0))
		return -EINVAL;
	if (c->state != CONTAINER_RUNNING && !c->busy)
		return -EALREADY;
	container_stop(c, signal, MIN(timeout, INT32_MAX));
	container_event(c, "stop", NULL);
	return 0;
}

static int stop(struct request *request, struct container *c, struct error *err)
{
	const int r = stop_as_asked(request, c, err);

	return r == 0 || r == -EALREADY ? reply_empty(request, r ? 304 : 204) : r;
}

static int restart(struct request *request, struct container *c, struct error *err)
{
	int r;

	c->kept = true;
	r = stop_as_asked(request, c, err);
	if (r == 0 || r == -EALREADY)
		r = container_start(c, err);
	c->kept = false;
	if (r < 0 && r != -EALREADY)
		return r;
	container_event(c, "restart", NULL);
	return reply_empty(request, 204);
}

static int send_signal(struct request *request, struct container *c, struct error *err)
{
	int signal;

	if (container_parse_signal(query_text(request, "signal", "KILL"), &signal, err) < 0)
		return -EINVAL;
	if (c->state != CONTAINER_RUNNING)
		return fail(err, EBUSY, "cannot kill container: %s: container %s is not running",
			    request->name, c->id);
	if (signal == SIGKILL)
		container_stop(c, SIGKILL, 0);
	else
		container_signal(c, signal);
	return reply_empty(request, 204);
}

static int pause_container(struct request *request, struct container *c, struct error *err)
{
	return container_pause(c, err) ?: reply_empty(request, 204);
}

static int unpause(struct request *request, struct container *c, struct error *err)
{
	if (c->hold < 0)
		return fail(err, EBUSY, "Container %s is not paused", c->id);
	container_unpause(c);
	return reply_empty(request, 204);
}

/* The head goes out at once: a client takes it as the sign that it may start the container. */
static int await(struct request *request, struct container *c, struct error *err)
{
	const char *condition = query_text(request, "condition", "not-running");
	const bool removal = strcmp(condition, "removed") == 0;
	const bool next = strcmp(condition, "next-exit") == 0;
	const bool at_once = !removal && !next && c->state != CONTAINER_RUNNING;
	const unsigned exits = c->exits;
	int r;

	if (!removal && !next && strcmp(condition, "not-running") != 0)
		return fail(err, EINVAL, "invalid condition: \"%s\"", condition);
	r = reply_stream(request, "application/json");
	while (r == 0 && !at_once && !c->removed && (removal || c->exits == exits) &&
	       (removal || next || c->state == CONTAINER_RUNNING))
		r = engine_wait(&c->changed, request->fd, -1);
	if (r < 0)
		return r;
	return reply_json_line(request, json_pack("{si}", "StatusCode", c->exit_code));
}

static int rename_container(struct request *request, struct container *c, struct error *err)
{
	const char *name = query_text(request, "name", "");
	const int r = container_check_name(name += *name == '/', err);
	AUTO_FREE char *old = NULL;

	if (r < 0)
		return r;
	old = c->name;
	c->name = xstrdup(name);
	container_event(c, "rename", json_pack("{so}", "oldName", json_sprintf("/%s", old)));
	return peers_update(c, err) ?: reply_empty(request, 204);
}

static int resize(struct request *request, struct container *c, struct error *err)
{
	return container_check_running(c, err) ?: resize_terminal(request, c->job, err);
}

static int remove_container(struct request *request, struct container *c, struct error *err)
{
	if (query_flag(request, "link"))
		return fail(err, ENOSYS, "agentrun does not serve DELETE /containers/{id}?link=1");
	if (c->state == CONTAINER_RUNNING && !query_flag(request, "force"))
		return fail(err, EBUSY,
			    "cannot remove container \"/%s\": container is %s: stop the container "
			    "before removing or force remove",
			    c->name, c->hold >= 0 ? "paused" : "running");
	container_remove(c, query_flag(request, "v"));
	return reply_empty(request, 204);
}

/* What it has written to its root, and its output. Waits. */
static int64_t size_of(const struct container *c)
{
	AUTO_FREE char *layers = c->sandbox ? path_join(c->sandbox->path, "files") : NULL;

	return (layers ? volume_files_size(layers) : 0) + c->log.end - c->log.start;
}

static bool is_idle(const struct container *c)
{
	return c->state != CONTAINER_RUNNING && !c->busy && !c->removing;
}

static int prune(struct request *request, struct error *err)
{
	static const char *const known[] = { "label", "label!", "until", NULL };
	AUTO_JSON json_t *filters = NULL;
	AUTO_STRV struct strv chosen = { 0 };
	const struct container *each;
	json_int_t freed = 0;
	double until = 0;
	json_t *removed;

	if (filters_parse(request, known, &filters, err) < 0 ||
	    filters_until(filters, &until, err) < 0)
		return -EINVAL;
	TAILQ_FOREACH(each, &containers, link)
		if (filters_labels(filters, field(each->config, "Labels")) &&
		    (double)each->created_ns / 1e9 <= until)
			strv_push(&chosen, each->id);
	removed = json_array();
	for (size_t i = 0; i < chosen.n; i++) {
		AUTO_CONTAINER struct container *c = NULL;
		const int64_t size =
			container_find(chosen.v[i], &c, NULL) == 0 && is_idle(c) ? size_of(c) : 0;

		if (!c || !is_idle(c))
			continue;
		container_remove(c, false);
		freed += MAX(size, 0);
		json_array_append_new(removed, json_string(c->id));
	}
	return reply_json(
		request, 200,
		json_pack("{so sI}", "ContainersDeleted", removed, "SpaceReclaimed", freed));
}

static const struct api_route routes[] = {
	{ "GET", "/containers/json", .handle = container_list },
	{ "POST", "/containers/create", .handle = container_create },
	{ "POST", "/containers/prune", .handle = prune },
	{ "GET", "/containers/*/json", .on_container = inspect },
	{ "POST", "/containers/*/start", .on_container = start },
	{ "POST", "/containers/*/stop", .on_container = stop },
	{ "POST", "/containers/*/restart", .on_container = restart },
	{ "POST", "/containers/*/kill", .on_container = send_signal },
	{ "POST", "/containers/*/pause", .on_container = pause_container },
	{ "POST", "/containers/*/unpause", .on_container = unpause },
	{ "POST", "/containers/*/wait", .on_container = await },
	{ "POST", "/containers/*/rename", .on_container = rename_container },
	{ "POST", "/containers/*/resize", .on_container = resize },
	{ "DELETE", "/containers/*", .on_container = remove_container },
	{ 0 },
};

const struct resource containers_resource = { .routes = routes };
