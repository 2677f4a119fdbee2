/* Images on their way in and out: pull, import, load and save. */
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "docker/builds.h"
#include "docker/fields.h"
#include "docker/image_ref.h"
#include "docker/resource.h"
#include "docker/tool.h"
#include "store/image/reference.h"
#include "store/image/registry_check.h"

#define MIB (1 << 20)

static int report_status(struct request *request, char *text)
{
	AUTO_FREE char *owned = text;

	return tool_report(request, json_pack("{so}", "status", json_from_text(owned)));
}

/* A line of progress ends in ": 12% of 3.4 MiB so far". Others wait, so that a status can follow.
 */
static void hear_pull(struct request *request, const char *line)
{
	const char *amount = strrchr(line, ':'), *rest;
	char *end = NULL;
	const double percent = amount ? strtod(amount + 1, &end) : 0;

	if (end && (rest = text_after(end, "% of "))) {
		const double total = strtod(rest, NULL) * MIB;

		tool_report(request, json_pack("{ss ss s{sI sI}}", "status", "Downloading", "id",
					       "layers", "progressDetail", "current",
					       (json_int_t)(total * percent / 100), "total",
					       (json_int_t)total));
	} else {
		engine_warn("%s", text_after(line, "agentrun: ") ?: line);
	}
}

/* The login is for the image's own registry, whichever server it names. */
static json_t *login_for(const struct request *request, const struct reference *reference)
{
	AUTO_JSON json_t *given = tool_decode_header(request, "x-registry-auth");
	static const char *const keys[] = { "username", "password", "auth", "identitytoken" };
	json_t *login = json_object();

	for (size_t i = 0; i < ARRAY_LEN(keys); i++)
		if (*field_text(given, keys[i]))
			json_object_set(login, keys[i], field(given, keys[i]));
	if (json_object_size(login))
		return json_pack("{so}", reference->registry, login);
	json_decref(login);
	return NULL;
}

static int report_pulled(struct request *request, const char *reference, const json_t *before,
			 const struct buf *output)
{
	AUTO_JSON json_t *facts = json_loads(buf_str(output), 0, NULL);
	const bool is_same = strcmp(field_text(before, "Id"), field_text(facts, "digest")) == 0;

	image_event("pull", reference, reference);
	report_status(request, xasprintf("Digest: %s", field_text(facts, "manifest")));
	return report_status(request,
			     xasprintf("Status: %s for %s",
				       is_same ? "Image is up to date" : "Downloaded newer image",
				       reference));
}

static int pull(struct request *request, const char *repository, struct error *err)
{
	const char *platform = query_text(request, "platform", NULL);
	AUTO_TOOL struct tool tool = { request, .hear = hear_pull };
	AUTO_REFERENCE struct reference parsed = { 0 };
	AUTO_FREE char *reference = NULL;
	AUTO_JSON json_t *before = NULL;
	int r = image_choose_reference(repository, query_text(request, "tag", NULL), &reference,
				       err);

	if (r != 0 || (r = reference_parse(&parsed, reference, err)) != 0)
		return r;
	if ((r = registry_check(reference, engine.policy, err)) < 0)
		return r;
	if (strcmp(parsed.repository, "moby/buildkit") == 0) /* buildx's first step */
		return fail(err, EPERM,
			    "agentrun refuses BuildKit, which needs a privileged container: "
			    "use `docker build` with DOCKER_BUILDKIT=0");
	(void)!image_find(reference, &before, NULL, NULL);
	tool.logins = login_for(request, &parsed);
	strv_push(&tool.arguments, "pull");
	strv_push(&tool.arguments, "--json");
	if (platform && strcmp(platform, "linux") != 0)
		strv_take(&tool.arguments, xasprintf("--platform=%s", platform));
	strv_push(&tool.arguments, reference);
	builds_note_pull(reference);
	if ((r = tool_run(&tool, err)) == 0)
		return report_pulled(request, reference, before, &tool.output);
	/* docker-py knows a missing image by these words. */
	if (strstr(err->text, ": not found: ") || strstr(err->text, ": access denied: "))
		r = fail(err, ENOENT, "%s (the repository does not exist, or needs a login)",
			 err->text);
	return tool_report_failure(request, r, err);
}

static int import(struct request *request, struct error *err)
{
	const json_t *changes = json_object_get(request->query, "changes"), *change;
	AUTO_TOOL struct tool tool = { request, .reads_body = true };
	AUTO_FREE char *reference = NULL, *name = NULL, *id = NULL;
	AUTO_BUF struct buf lines = { 0 };
	size_t i;
	int r = image_choose_reference(query_text(request, "repo", NULL),
				       query_text(request, "tag", NULL), &reference, err);

	r = r ?: image_choose_reference(NULL, NULL, &name, err);
	if (r < 0)
		return r;
	json_array_foreach(changes, i, change)
		buf_printf(&lines, "%s\n", json_string_value(change));
	strv_push(&tool.arguments, "import");
	strv_push(&tool.arguments, name);
	strv_push(&tool.arguments, "-");
	if ((r = tool_run(&tool, err)) < 0)
		return r;
	id = xstrndup(buf_str(&tool.output), strcspn(buf_str(&tool.output), "\n"));
	if (lines.len) {
		free(take_ptr(id));
		r = build_changes(name, buf_str(&lines), &id, err);
	}
	r = r ?: engine_call((const char *[]){ "image", "tag", name, reference, NULL }, NULL, err);
	(void)!image_drop_name(name, NULL);
	if (r < 0)
		return r;
	image_event("import", id, reference);
	return report_status(request, take_ptr(id));
}

static int create(struct request *request, struct error *err)
{
	const char *repository = query_text(request, "fromImage", NULL);
	const char *source = query_text(request, "fromSrc", "");

	if (repository)
		return request_read_json(request, err) ?: pull(request, repository, err);
	if (strcmp(source, "-") == 0)
		return import(request, err);
	return *source ? fail(err, ENOSYS, "agentrun does not import from a URL: send the file") :
			 fail(err, EINVAL, "fromImage or fromSrc must be given");
}

static int load(struct request *request, struct error *err)
{
	AUTO_TOOL struct tool tool = { request, .reads_body = true };
	AUTO_FREE char *untagged = NULL;
	int r = image_choose_reference(NULL, NULL, &untagged, err);

	strv_push(&tool.arguments, "load");
	strv_push(&tool.arguments, "--json");
	strv_take(&tool.arguments, xasprintf("--name=%s", untagged));
	r = r ?: tool_run(&tool, err);
	if (r < 0 && r != -EIO)
		return r;
	reply_stream(request, "application/json");
	for (char *rest = tool.output.data, *line; (line = strsep(&rest, "\n")) && *line;) {
		AUTO_JSON json_t *row = json_loads(line, 0, NULL);
		const char *id = field_text(row, "digest"), *tag = field_text(row, "reference");

		image_event("load", id, *tag ? tag : id);
		tool_report(request, json_pack("{so}", "stream",
					       json_sprintf("Loaded image%s: %s\n",
							    *tag ? "" : " ID", *tag ? tag : id)));
	}
	return r < 0 ? tool_report_failure(request, r, err) : 0;
}

static int add_to_save(struct tool *tool, const char *what, struct error *err)
{
	AUTO_JSON json_t *entry = NULL, *row = NULL;
	int r = image_find(what, &entry, &row, err);

	if (r == 0)
		strv_push(&tool->arguments,
			  field(row, "tag") ? field_text(row, "name") : field_text(entry, "Id"));
	return r;
}

static int save(struct request *request, struct error *err)
{
	const json_t *names = json_object_get(request->query, "names");
	AUTO_TOOL struct tool tool = { request, .writes_body = true };
	int r = 0;

	strv_push(&tool.arguments, "save");
	if (request->name)
		r = add_to_save(&tool, request->name, err);
	for (size_t i = 0; r == 0 && i < json_array_size(names); i++)
		r = add_to_save(&tool, json_string_value(json_array_get(names, i)), err);
	if (r == 0 && tool.arguments.n == 1)
		return fail(err, EINVAL, "names must be given");
	return r ?: tool_run(&tool, err);
}

static const struct api_route routes[] = {
	{ "POST", "/images/create", .handle = create, .streams = true },
	{ "POST", "/images/load", .handle = load, .streams = true },
	{ "GET", "/images/get", .handle = save },
	{ "GET", "/images/*/get", .handle = save },
	{ 0 },
};

const struct resource image_transfer_resource = { .routes = routes };
