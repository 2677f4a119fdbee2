/* What a container looks like to a client, by itself and in the list. */
#include <string.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/text.h"
#include "docker/container.h"
#include "docker/fields.h"
#include "docker/images.h"
#include "docker/resource.h"

#define NS_PER_SECOND 1000000000

static const char *state_of(const struct container *c)
{
	if (c->state == CONTAINER_RUNNING)
		return c->restarting ? "restarting" : c->hold >= 0 ? "paused" : "running";
	return c->removing ? "removing" : c->state == CONTAINER_CREATED ? "created" : "exited";
}

static int supervisor_of(const struct container *c)
{
	struct ucred peer = { 0 };

	if (c->job)
		(void)getsockopt(agentrun_fd(c->sandbox), SOL_SOCKET, SO_PEERCRED, &peer,
				 &(socklen_t){ sizeof(peer) });
	return peer.pid;
}

static json_t *described(const struct container *c, json_t *out, bool brief)
{
	json_object_set_new(out, "Mounts", json_array());
	json_object_set_new(out, "NetworkSettings",
			    brief ? json_pack("{s{}}", "Networks") :
				    json_pack("{s{} ss ss ss}", "Networks", "IPAddress", "",
					      "Gateway", "", "MacAddress", ""));
	FOR_RESOURCES_WITH(describe, each)
		(*each)->describe(c, out, brief);
	return out;
}

json_t *container_inspect(const struct container *c)
{
	const bool running = c->state == CONTAINER_RUNNING;
	json_t *state =
		json_pack("{ss sb sb sb sb sb si si so ss ss}", "Status", state_of(c), "Running",
			  running, "Paused", c->hold >= 0, "Restarting", c->restarting, "OOMKilled",
			  c->oom_killed, "Dead", false, "Pid", supervisor_of(c), "ExitCode",
			  running && !c->restarting ? 0 : c->exit_code, "Error",
			  json_from_text(c->error ?: ""), "StartedAt", TIME_TEXT(c->started_ns),
			  "FinishedAt", TIME_TEXT(c->finished_ns));

	return described(c,
			 json_pack("{ss ss ss so so ss so si ss ss ss ss sn so s{ss s{ss?}}}", "Id",
				   c->id, "Created", TIME_TEXT(c->created_ns), "Path", c->argv.v[0],
				   "Args", json_from_argv(c->argv.v + 1), "State", state, "Image",
				   c->image_id, "Name", json_sprintf("/%s", c->name),
				   "RestartCount", (int)c->restarts, "Driver", "agentrun",
				   "Platform", "linux", "LogPath", "", "AppArmorProfile", "",
				   "ExecIDs", "Config", json_deep_copy(c->config), "GraphDriver",
				   "Name", "agentrun", "Data", "Run",
				   c->sandbox ? agentrun_id(c->sandbox) : NULL),
			 false);
}

static char *time_since(int64_t ns)
{
	const long long s = (engine_now() - ns) / NS_PER_SECOND, hours = (s + 1800) / 3600;

	if (s < 2)
		return xstrdup(s < 1 ? "Less than a second" : "1 second");
	if (s < 120)
		return s < 60 ? xasprintf("%lld seconds", s) : xstrdup("About a minute");
	if (s < 3600)
		return xasprintf("%lld minutes", s / 60);
	if (hours < 48)
		return hours < 2 ? xstrdup("About an hour") : xasprintf("%lld hours", hours);
	return xasprintf("%lld days", hours / 24);
}

static const char *health_of(const struct container *c)
{
	return json_get_text(field(c->notes, "health"), "Status", "none");
}

static json_t *status_of(const struct container *c)
{
	AUTO_FREE char *since = time_since(MAX(c->started_ns, c->finished_ns));
	const char *health = health_of(c);

	if (c->state == CONTAINER_CREATED)
		return json_string("Created");
	if (c->restarting || c->state == CONTAINER_EXITED)
		return json_sprintf("%s (%d) %s ago", c->restarting ? "Restarting" : "Exited",
				    c->exit_code, since);
	if (c->hold >= 0 || strcmp(health, "none") == 0)
		return json_sprintf("Up %s%s", since, c->hold >= 0 ? " (Paused)" : "");
	return json_sprintf("Up %s (%s%s)", since,
			    strcmp(health, "starting") ? "" : "health: ", health);
}

json_t *container_row(const struct container *c)
{
	AUTO_BUF struct buf command = { 0 };

	for (size_t i = 0; i < c->argv.n; i++)
		buf_printf(&command, strchr(c->argv.v[i], ' ') ? "%s'%s'" : "%s%s", i ? " " : "",
			   c->argv.v[i]);
	return described(
		c,
		json_pack("{ss s[o] ss ss ss sI sO ss so}", "Id", c->id, "Names",
			  json_sprintf("/%s", c->name), "Image", field_text(c->config, "Image"),
			  "ImageID", c->image_id, "Command", command.data, "Created",
			  (json_int_t)(c->created_ns / NS_PER_SECOND), "Labels",
			  field(c->config, "Labels"), "State", state_of(c), "Status", status_of(c)),
		true);
}

static bool is_older(const char *other, const void *subject)
{
	AUTO_CONTAINER struct container *c = NULL;

	return container_find(other, &c, NULL) == 0 &&
	       ((const struct container *)subject)->created_ns < c->created_ns;
}

static bool is_newer(const char *other, const void *subject)
{
	AUTO_CONTAINER struct container *c = NULL;

	return container_find(other, &c, NULL) == 0 &&
	       ((const struct container *)subject)->created_ns > c->created_ns;
}

static bool has_exited_with(const char *code, const void *subject)
{
	const struct container *c = subject;
	uint64_t number;

	return c->state == CONTAINER_EXITED && text_to_u64(code, UINT8_MAX, &number) &&
	       (int)number == c->exit_code;
}

static bool has_volume(const char *name, const void *row)
{
	const json_t *mount;
	size_t i;

	json_array_foreach(field(row, "Mounts"), i, mount)
		if (strcmp(field_text(mount, "Name"), name) == 0 ||
		    strcmp(field_text(mount, "Destination"), name) == 0)
			return true;
	return false;
}

static bool has_network(const char *wanted, const void *row)
{
	const char *name;
	json_t *network;

	json_object_foreach(field(field(row, "NetworkSettings"), "Networks"), name, network)
		if (strcmp(name, wanted) == 0 ||
		    text_after(field_text(network, "NetworkID"), wanted))
			return true;
	return false;
}

static bool passes(const struct container *c, const json_t *filters)
{
	AUTO_FREE char *slashed = xasprintf("/%s", c->name);

	return filters_labels(filters, field(c->config, "Labels")) &&
	       filters_prefix(filters, "id", c->id) &&
	       filters_equal(filters, "status", state_of(c)) &&
	       filters_equal(filters, "health", health_of(c)) &&
	       filters_equal(filters, "ancestor", c->image_id) &&
	       filters_any(filters, "exited", has_exited_with, c) &&
	       filters_any(filters, "before", is_older, c) &&
	       filters_any(filters, "since", is_newer, c) &&
	       (filters_search(filters, "name", slashed) ||
		filters_search(filters, "name", c->name));
}

static void name_ancestors_by_id(json_t *names)
{
	for (size_t i = 0; i < json_array_size(names); i++) {
		AUTO_JSON json_t *image = NULL;
		struct error ignored;

		if (images_find(json_string_value(json_array_get(names, i)), &image, &ignored) == 0)
			json_array_set(names, i, field(image, "Id"));
	}
}

int container_list(struct request *request, struct error *err)
{
	static const char *const known[] = { "label",  "id",	   "name",    "status",
					     "health", "ancestor", "exited",  "before",
					     "since",  "volume",   "network", NULL };
	AUTO_JSON json_t *filters = NULL;
	const struct container *c;
	int64_t limit = 0;
	json_t *rows;
	bool all;

	if (filters_parse(request, known, &filters, err) < 0 ||
	    query_number(request, "limit", &limit, err) < 0)
		return -EINVAL;
	name_ancestors_by_id(field(filters, "ancestor"));
	all = query_flag(request, "all") || limit > 0 || field(filters, "status");
	rows = json_array();
	TAILQ_FOREACH(c, &containers, link) {
		AUTO_JSON json_t *row = NULL;

		if (limit > 0 && json_array_size(rows) == (size_t)limit)
			break;
		if ((all || c->state == CONTAINER_RUNNING) && passes(c, filters) &&
		    filters_any(filters, "volume", has_volume, row = container_row(c)) &&
		    filters_any(filters, "network", has_network, row))
			json_array_append(rows, row);
	}
	return reply_json(request, 200, rows);
}
