#include "docker/container.h"

#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "docker/fields.h"
#include "docker/resource.h"
#include "library/sandbox.h"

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
	log_free(&c->log);
	strv_free(&c->argv);
	strv_free(&c->env);
	free(c->error);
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

int container_check_running(const struct container *c, struct error *err)
{
	if (c->restarting)
		return fail(err, EBUSY,
			    "Container %s is restarting, wait until the container is running",
			    c->id);
	return c->job ? 0 : fail(err, EBUSY, "container %s is not running", c->id);
}

const char *container_folder(const struct container *c)
{
	return *field_text(c->config, "WorkingDir") ? field_text(c->config, "WorkingDir") : "/";
}

char *container_user(const struct container *c, const char *given)
{
	static const char *const roots[] = { "", "root", "0", "root:root", "0:0" };
	const char *user = *given ? given : field_text(c->config, "User");
	const size_t len = strcspn(user, ":");

	for (size_t i = 0; i < ARRAY_LEN(roots); i++)
		if (strcmp(user, roots[i]) == 0)
			return NULL;
	if (engine.policy->sandbox.users == SANDBOX_USERS_MANY)
		return xstrdup(user);
	/* A sandbox with one user takes a name, or two numbers. */
	if (user[strspn(user, "0123456789:")])
		return xstrndup(user, len);
	return user[len] ? xstrdup(user) : xasprintf("%s:%s", user, user);
}

int container_operate(struct container *c, const char *operation,
		      const struct agentrun_command *command, struct agentrun_result *result,
		      struct error *err)
{
	const int r = UNLOCKED(job_collect(c->sandbox, command, operation, result, err));

	if (r == 0 && result->outcome != AGENTRUN_EXITED)
		return fail(err, EIO, "the operation `%s` failed in the container: %s", operation,
			    result->json);
	return r;
}

int container_ask(struct container *c, json_t *request, int fd, json_t **answer, struct error *err)
{
	return UNLOCKED(sandbox_ask(c->sandbox, request, fd, -1, answer, err));
}
