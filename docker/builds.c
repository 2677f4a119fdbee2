/* POST /build, in the form that it had before BuildKit. */
#include "docker/builds.h"

#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "docker/fields.h"
#include "docker/image_ref.h"
#include "docker/peers.h"
#include "docker/resource.h"
#include "docker/tool.h"
#include "store/image/oci.h"

#define NAMED_MAX 5 /* of a list in the summary */

static json_t *accounts;
static struct strv pulls, groups, hashes;
static size_t n_steps, n_cached, n_denials;

void builds_note_pull(const char *reference)
{
	if (!strv_contains(&pulls, reference))
		strv_push(&pulls, reference);
}

json_t *builds_describe(void)
{
	return json_pack("{so so}", "pulls", pulls.n ? json_from_argv(pulls.v) : json_array(),
			 "builds", json_incref(accounts) ?: json_array());
}

static void take_account(json_t *account)
{
	const char *hash = field_text(account, "egress_hash");
	const json_t *reference;
	size_t i;

	accounts = accounts ?: json_array();
	json_array_append(accounts, account);
	n_steps += json_array_size(field(account, "runs"));
	n_cached += (size_t)field_number(account, "cached");
	n_denials += (size_t)field_number(account, "denials");
	if (field(account, "group"))
		strv_push(&groups, field_text(account, "group"));
	if ((field(account, "group") || field_number(account, "cached")) &&
	    !strv_contains(&hashes, hash))
		strv_push(&hashes, hash);
	json_array_foreach(field(account, "pulls"), i, reference)
		builds_note_pull(json_string_value(reference) ?: "");
}

static void begin(struct tool *tool)
{
	strv_push(&tool->arguments, "build");
	strv_take(&tool->arguments, xasprintf("--policy=%s", engine.build_policy_file));
	strv_push(&tool->arguments, "--set=network.publish=");
	strv_push(&tool->arguments, "--guard-pulls");
	strv_push(&tool->arguments, "--account=" TOOL_ACCOUNT);
}

static char *built_id(const struct tool *tool)
{
	return xstrndup(buf_str(&tool->output), strcspn(buf_str(&tool->output), "\n"));
}

/* Those that Docker lets a commit or an import have. */
static bool only_changes_settings(const char *line)
{
	static const char *const words[] = { "CMD",	    "ENTRYPOINT", "ENV",     "EXPOSE",
					     "HEALTHCHECK", "LABEL",	  "ONBUILD", "STOPSIGNAL",
					     "USER",	    "VOLUME",	  "WORKDIR" };

	line += strspn(line, " \t");
	for (size_t i = 0; i < ARRAY_LEN(words); i++)
		if (strspn(text_after_nocase(line, words[i]) ?: "", " \t"))
			return true;
	return !*line;
}

int build_check_changes(const char *lines, struct error *err)
{
	AUTO_FREE char *copy = xstrdup(lines);

	for (char *rest = copy, *line; (line = strsep(&rest, "\r\n"));)
		if (!only_changes_settings(line))
			return fail(err, EINVAL, "%.100s is not a valid change command", line);
	return 0;
}

int build_changes(const char *reference, const char *lines, char **id, struct error *err)
{
	AUTO_FREE char *dockerfile = xasprintf("FROM %s\n%s\n", reference, lines);
	AUTO_FREE char *empty = path_join(engine.folder, "empty");
	AUTO_TOOL struct tool tool = { .input = dockerfile };
	int r;

	if ((r = build_check_changes(lines, err)) < 0)
		return r;
	(void)mkdir(empty, 0700);
	begin(&tool);
	strv_take(&tool.arguments, xasprintf("--tag=%s", reference));
	strv_push(&tool.arguments, "--file=-");
	strv_push(&tool.arguments, empty);
	if ((r = tool_run(&tool, err)) == 0)
		*id = built_id(&tool);
	return r;
}

/* A null stands for no value. As a flag, that would take the server's own variable. */
static int add_pairs(struct tool *tool, const char *parameter, const char *flag, struct error *err)
{
	AUTO_JSON json_t *pairs =
		json_loads(query_text(tool->request, parameter, "null"), JSON_DECODE_ANY, NULL);
	const json_t *value;
	const char *name;

	if (!json_is_object(pairs) && !json_is_null(pairs))
		return fail(err, EINVAL, "%s must be a JSON object", parameter);
	json_object_foreach(pairs, name, value) {
		if (json_is_string(value))
			strv_take(&tool->arguments,
				  xasprintf("--%s=%s=%s", flag, name, json_string_value(value)));
		else if (!json_is_null(value))
			return fail(err, EINVAL, "%s must have strings as its values", parameter);
	}
	return 0;
}

static int add_tags(struct tool *tool, struct strv *tags, struct error *err)
{
	const json_t *given = json_object_get(tool->request->query, "t");

	for (size_t i = 0; i < MAX(json_array_size(given), 1); i++) {
		char *reference = NULL;
		int r = image_choose_reference(json_string_value(json_array_get(given, i)), NULL,
					       &reference, err);

		if (r < 0)
			return r;
		strv_take(&tool->arguments, xasprintf("--tag=%s", reference));
		strv_take(tags, reference);
	}
	return 0;
}

static int refuse_buildkit(struct request *request, struct error *err)
{
	return fail(
		err, ENOSYS,
		"agentrun does not serve BuildKit (%s %s): set DOCKER_BUILDKIT=0, and it builds "
		"the same Dockerfile itself",
		request->method, request->path);
}

static int check_request(struct request *request, struct error *err)
{
	const char *platform = query_text(request, "platform", "linux");

	if (strcmp(query_text(request, "version", "1"), "1") != 0)
		return refuse_buildkit(request, err);
	if (query_text(request, "remote", NULL))
		return fail(err, ENOSYS,
			    "agentrun does not fetch a build's context: send it instead");
	if (strcmp(platform, "linux") != 0 && !path_below(platform, "linux/" OCI_ARCHITECTURE))
		return fail(err, EINVAL,
			    "invalid platform %.100s: only linux/" OCI_ARCHITECTURE
			    " can be built here",
			    platform);
	if (query_text(request, "extrahosts", NULL))
		engine_warn("a build's extra hosts are dropped: use `map` in its policy");
	return 0;
}

static int add_options(struct tool *tool, struct error *err)
{
	const struct request *request = tool->request;
	const char *file = query_text(request, "dockerfile", "Dockerfile");
	const char *target = query_text(request, "target", NULL);

	if (strcmp(file, "Dockerfile") != 0)
		strv_take(&tool->arguments,
			  xasprintf("--file=%s%s", *file == '-' ? "./" : "", file));
	if (target)
		strv_take(&tool->arguments, xasprintf("--target=%s", target));
	if (query_flag(request, "nocache"))
		strv_push(&tool->arguments, "--no-cache");
	if (query_flag(request, "pull"))
		strv_push(&tool->arguments, "--pull");
	if (strcmp(query_text(request, "networkmode", ""), "none") == 0)
		peers_close_ways_out(engine.build_policy, &tool->arguments);
	return add_pairs(tool, "buildargs", "build-arg", err) ?:
		       add_pairs(tool, "labels", "label", err);
}

static void print(struct request *request, const char *line)
{
	AUTO_FREE char *text = xasprintf("%s\n", line);

	tool_report(request, json_pack("{so}", "stream", json_from_text(text)));
}

static int report_success(struct request *request, const char *id, const struct strv *tags)
{
	AUTO_FREE char *built =
		xasprintf("Successfully built %.*s", SHORT_ID_LEN, strchr(id, ':') + 1);
	const bool quiet = query_flag(request, "q");

	tool_report(request, json_pack("{s{ss}}", "aux", "ID", id));
	print(request, quiet ? id : built);
	for (size_t i = 0; i < tags->n; i++) {
		AUTO_FREE char *tagged = xasprintf("Successfully tagged %s", tags->v[i]);

		if (image_is_untagged(tags->v[i]))
			continue;
		image_event("tag", id, tags->v[i]);
		if (!quiet)
			print(request, tagged);
	}
	return 0;
}

static int build(struct request *request, struct error *err)
{
	AUTO_TOOL struct tool tool = { request, .reads_body = true,
				       .logins = tool_decode_header(request, "x-registry-config"),
				       .hear = query_flag(request, "q") ? NULL : print };
	AUTO_STRV struct strv tags = { 0 };
	AUTO_FREE char *id = NULL;
	int r;

	begin(&tool);
	r = check_request(request, err) ?: add_tags(&tool, &tags, err) ?: add_options(&tool, err);
	if (r < 0)
		return r;
	strv_push(&tool.arguments, "-");
	r = tool_run(&tool, err);
	take_account(tool.account);
	if (r == 0)
		return report_success(request, id = built_id(&tool), &tags);
	if (field_number(tool.account, "denials") && !engine.has_build_policy)
		r = fail(err, -r,
			 "%s. A build has the containers' policy; `agentrun docker --build-policy "
			 "build` gives it the public internet",
			 err->text);
	/* Clients take a failed step from the stream, and a status for a fault of the server. */
	if (request->reply == REPLY_NONE && tool.account)
		reply_stream(request, "application/json");
	return tool_report_failure(request, r, err);
}

/* The cache has no sizes of its own, since its entries share their files. */
static int prune(struct request *request, struct error *err)
{
	static const char *const known[] = { NULL };
	AUTO_JSON json_t *filters = NULL;
	int r = filters_parse(request, known, &filters, err);

	r = r ?: engine_call((const char *[]){ "image", "prune", NULL }, NULL, err);
	return r     ?:
		       reply_json(request, 200,
				  json_pack("{sn si}", "CachesDeleted", "SpaceReclaimed", 0));
}

static char *enumerate(const struct strv *list)
{
	struct buf text = { 0 };

	for (size_t i = 0; i < MIN(list->n, NAMED_MAX); i++)
		buf_printf(&text, "%s%s", i ? ", " : "", list->v[i]);
	if (list->n > NAMED_MAX)
		buf_printf(&text, " and %zu more", list->n - NAMED_MAX);
	return buf_take(&text);
}

static void finish(void)
{
	AUTO_FREE char *pulled = NULL, *policies = NULL, *records = NULL;

	tools_end();
	if (engine.quiet)
		return;
	if (pulls.n)
		say("pulls, which this machine makes outside the policy: %s",
		    pulled = enumerate(&pulls));
	if (!hashes.n)
		return;
	say("builds: %zu, under %s (%s); steps: %zu run, %zu cached; denials: %zu",
	    json_array_size(accounts),
	    engine.has_build_policy ? "--build-policy" : "the containers' policy",
	    policies = enumerate(&hashes), n_steps, n_cached, n_denials);
	if (groups.n)
		say("`agentrun ps -a --group GROUP` lists a build's steps: %s",
		    records = enumerate(&groups));
	if (n_denials && !engine.has_build_policy)
		say("`--build-policy build` gives builds, and only them, the public internet");
}

static const struct api_route routes[] = {
	{ "POST", "/build", .handle = build, .streams = true },
	{ "POST", "/build/prune", .handle = prune },
	{ "POST", "/session", .handle = refuse_buildkit },
	{ "POST", "/grpc", .handle = refuse_buildkit },
	{ 0 },
};

const struct resource builds_resource = { .routes = routes, .finish = finish };
