/* POST /commit: the container's root as an image, with its configuration and any changes. */
#include <string.h>

#include "base/alloc.h"
#include "docker/builds.h"
#include "docker/container.h"
#include "docker/fields.h"
#include "docker/image_ref.h"
#include "docker/resource.h"
#include "docker/tool.h"

static json_t *choose_config(const struct container *c, const struct request *request)
{
	static const char *const kept[] = { "User",	   "ExposedPorts", "Env",
					    "Entrypoint",  "Cmd",	   "Volumes",
					    "WorkingDir",  "Labels",	   "StopSignal",
					    "Healthcheck", "Shell" };
	json_t *config = json_object();

	for (size_t i = 0; i < ARRAY_LEN(kept); i++) {
		const json_t *from =
			field_is_set(request->body, kept[i]) ? request->body : c->config;

		if (field_is_set(from, kept[i]))
			json_object_set(config, kept[i], field(from, kept[i]));
	}
	return json_pack("{so ss* ss*}", "config", config, "author",
			 query_text(request, "author", NULL), "comment",
			 query_text(request, "comment", NULL));
}

static int read_changes(const struct request *request, struct buf *out, struct error *err)
{
	const json_t *change;
	size_t i;

	json_array_foreach(json_object_get(request->query, "changes"), i, change)
		if (json_string_length(change))
			buf_printf(out, "%s\n", json_string_value(change));
	return build_check_changes(buf_str(out), err);
}

static int store(struct request *request, struct container *c, const char *name, struct error *err)
{
	AUTO_JSON json_t *config = choose_config(c, request);
	AUTO_FREE char *text = allocated(json_dumps(config, JSON_COMPACT));
	AUTO_TOOL struct tool tool = { request, .input = text };
	const bool pauses = c->job && c->hold < 0 &&
			    (!query_text(request, "pause", NULL) || query_flag(request, "pause"));
	int r = container_launch(c, err);

	if (r < 0)
		return r;
	strv_push(&tool.arguments, "commit");
	strv_push(&tool.arguments, "--config=/dev/stdin");
	strv_push(&tool.arguments, agentrun_id(c->sandbox));
	strv_push(&tool.arguments, name);
	/* It may have ended by now, and then stands still anyway. */
	if (pauses && (r = container_pause(c, err)) < 0 && r != -EBUSY)
		return r;
	r = tool_run(&tool, err);
	if (pauses)
		container_unpause(c);
	return r;
}

static int commit(struct request *request, struct error *err)
{
	AUTO_CONTAINER struct container *c = NULL;
	AUTO_FREE char *name = NULL, *changed = NULL;
	AUTO_BUF struct buf changes = { 0 };
	AUTO_JSON json_t *image = NULL;
	int r = container_find(query_text(request, "container", ""), &c, err);

	r = r ?: read_changes(request, &changes, err);
	r = r	  ?:
		    image_choose_reference(query_text(request, "repo", NULL),
					   query_text(request, "tag", NULL), &name, err);
	r = r ?: store(request, c, name, err);
	if (r == 0 && changes.len)
		r = build_changes(name, changes.data, &changed, err);
	if (r < 0 || (r = image_find(name, &image, NULL, err)) < 0)
		return r;
	container_event(c, "commit", json_pack("{sO}", "imageID", field(image, "Id")));
	return reply_json(request, 201, json_pack("{sO}", "Id", field(image, "Id")));
}

static const struct api_route routes[] = { { "POST", "/commit", .handle = commit }, { 0 } };

const struct resource commit_resource = { .routes = routes };
