#include "docker/container.h"

#include <string.h>

#include "base/text.h"
#include "docker/fields.h"
#include "docker/resource.h"

struct containers containers = TAILQ_HEAD_INITIALIZER(containers);

int container_find(const char *what, struct container **out, struct error *err)
{
	struct container *c, *found = NULL;
	size_t n = 0;

	TAILQ_FOREACH(c, &containers, link) {
		if (strcmp(c->name, what + (*what == '/')) == 0) {
			*out = container_hold(c);
			return 0;
		}
		if (*what && text_after(c->id, what)) {
			found = c;
			n++;
		}
	}
	if (n > 1)
		return fail(err, EINVAL, "multiple IDs found with provided prefix: %s", what);
	if (!found)
		return fail(err, ENOENT, "No such container: %s", what);
	*out = container_hold(found);
	return 0;
}

struct container *container_hold(struct container *c)
{
	c->holds++;
	return c;
}

void container_release(struct container **held)
{
	struct container *c = take_ptr(*held);

	if (!c || --c->holds > 0)
		return;
	agentrun_close(c->sandbox);
	json_decref(c->config);
	json_decref(c->host_config);
	json_decref(c->notes);
	free(c->name);
	free(c->run_name);
	free(c->image);
	free(c->image_id);
	free(c);
}

void container_event(const struct container *c, const char *action, json_t *more)
{
	json_t *attributes = json_copy(field(c->config, "Labels")) ?: json_object();

	json_object_set_new(attributes, "name", json_string(c->name));
	json_object_set(attributes, "image", field(c->config, "Image"));
	json_object_update_new(attributes, more);
	resources_event("container", action, c->id, attributes);
}
