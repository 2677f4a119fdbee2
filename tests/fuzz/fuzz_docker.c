/* What a Docker client sends: requests, filters, a container's settings and tar files. */
#include <fcntl.h>

#include "base/io.h"
#include "base/text.h"
#include "docker/binds.h"
#include "docker/container.h"
#include "docker/fields.h"
#include "docker/images.h"
#include "docker/network.h"
#include "docker/peers.h"
#include "docker/prune.h"
#include "docker/resource.h"
#include "docker/streams.h"
#include "docker/tar.h"
#include "docker/volume_files.h"
#include "policy/decide/rules.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/tar.h"

#define UNPACKED_MAX (1 << 20)

/* These stand in for the server's own, so that no request reaches the store or starts anything. */
extern const struct resource host_config_resource, health_resource, ports_resource, mounts_resource,
	networks_resource;
const struct resource *const resources[] = { &host_config_resource, &health_resource,
					     &ports_resource,	    &mounts_resource,
					     &networks_resource,    NULL };

int bind_admit(const char *source, bool writable, bool create, char **real, struct error *err)
{
	if (strstr(source, ".."))
		return fail(err, EINVAL, "it would not be a real path");
	*real = xasprintf("/nowhere/%s-", source);
	return 0;
}

void bind_note_writable(const char *real)
{
}

void bind_list_policies(const char *real, struct strv *names)
{
}

int volume_files_make(mode_t mode, char **path, struct error *err)
{
	*path = xstrdup("/nowhere/volume");
	return 0;
}

int volume_files_seed(const char *path, const char *image, const char *target, struct error *err)
{
	return 0;
}

void volume_files_empty(const char *path)
{
}

void volume_files_remove(const char *path)
{
}

void volume_files_remove_all(void)
{
}

int64_t volume_files_size(const char *path)
{
	return 0;
}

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

/* Whatever its paths hold, each mount's flag makes that one mount, and no more writable. */
static void check_mounts(struct container *c, const json_t *shown, struct error *err)
{
	AUTO_STRV struct strv flags = { 0 };

	if (mounts_resource.launch(c, &flags, err) < 0)
		return;
	require(flags.n == json_array_size(shown));
	for (size_t i = 0; i < flags.n; i++) {
		AUTO_POLICY struct policy *policy = policy_new(&(struct policy_places){ 0 });
		const json_t *mount = json_array_get(shown, i);
		const struct policy_mounts *made =
			field_flag(mount, "RW") ? &policy->files.write : &policy->files.read;

		if (policy_set(policy, text_after(flags.v[i], "--set="), err) < 0)
			continue;
		require(made->n == 1 && policy->files.write.n + policy->files.read.n == 1);
		require(text_after(made->v[0].source, "/nowhere/"));
		require(strcmp(made->v[0].inside, field_text(mount, "Destination")) == 0);
	}
}

/* No name or alias gets a container more than maps to runs. */
static void check_peers(struct container *c, struct error *err)
{
	AUTO_POLICY struct policy *policy = policy_new(&(struct policy_places){ 0 });
	AUTO_STRV struct strv flags = { 0 };

	peers_add_flags(c, &flags);
	for (size_t i = 0; i < flags.n; i++)
		if (policy_set(policy, text_after(flags.v[i], "--set="), err) < 0)
			return;
	require(policy->network.allow.n == 0);
	for (size_t i = 0; i < policy->network.map.n; i++)
		require(host_is_one(&policy->network.map.v[i].host) &&
			strstr(policy->network.map.v[i].text, "-> " HOST_RUN_PREFIX));
}

static void try_create(struct request *request, struct error *err)
{
	AUTO_CONTAINER struct container *c = NULL;
	AUTO_JSON json_t *facts = NULL;

	if (container_create(request, err) < 0)
		return;
	c = container_hold(TAILQ_FIRST(&containers));
	facts = container_inspect(c);
	require(facts && !field_flag(c->host_config, "Privileged"));
	require(strcmp(field_text(field(facts, "HostConfig"), "NetworkMode"), "host") != 0);
	free(container_user(c, ""));
	(void)!container_list(request, err);
	check_mounts(c, field(facts, "Mounts"), err);
	check_peers(c, err);
	mounts_resource.remove(c, true);
	TAILQ_REMOVE(&containers, c, link);
	c->holds--;
}

/* The body serves as a network's, which the container may then be on, and as filters. */
static void try_json(struct request *request, struct error *err)
{
	json_t *network = NULL;

	if (request_read_json(request, err) < 0)
		return;
	(void)!filters_until(request->body, &(double){ 0 }, err);
	if (network_create(request->body, &network, err) < 0)
		network = NULL;
	try_create(request, err);
	if (network)
		json_object_del(network_all(), field_text(network, "Id"));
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

	for (bool more = true; more; request_destroy(&request)) {
		AUTO_INPUT struct input input = { 0 };

		if (!(more = request_begin(&request, connection, &err) == 0))
			continue;
		request.fd = nowhere;
		(void)!query_time(&request, "since", &(int64_t){ 0 }, &err);
		(void)!input_init(&input, query_text(&request, "detachKeys", ""), true, &err);
		if (strcmp(request.method, "PUT") == 0)
			try_tar(&request, &err);
		else
			try_json(&request, &err);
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
