/* A Dockerfile as far as its plan. The same text is also read as a .dockerignore, and as modes. */
#include <sys/stat.h>

#include "base/json.h"
#include "base/text.h"
#include "store/image/build/paths.h"
#include "store/image/build/plan.h"
#include "tests/fuzz/fuzz.h"

/* A base whose name is JSON has that as its settings. */
static int find_image(void *arg, size_t stage, const char *reference, const char *platform,
		      json_t **config, struct error *err)
{
	require(stage < PLAN_STAGES_MAX);
	if (strcmp(reference, "missing") == 0)
		return fail(err, ENOENT, "no such image");
	*config = json_pack("{so?}", "config", json_loads(reference, JSON_DECODE_ANY, NULL));
	return 0;
}

static void require_clean_path(const json_t *spec, const char *key)
{
	const char *path = json_get_text(spec, key, "/");

	require(*path == '/' && !strstr(path, "//") && !strstr(path, "/../"));
	require(!text_ends_with(path, "/..") && !text_ends_with(path, "/."));
}

static void check_spec(const json_t *spec, const bool *done)
{
	const json_t *from = json_object_get(spec, "from");

	require(json_is_object(spec));
	require(!from || done[json_integer_value(from)]);
	require_clean_path(spec, "path");
	require_clean_path(spec, "dest");
	require_clean_path(spec, "cwd");
}

static void describe_stage(const struct stage *stage, const bool *done, struct buf *out)
{
	AUTO_JSON json_t *all = json_pack("[O]", stage->config);
	AUTO_FREE char *text = NULL;

	for (size_t i = 0; i < stage->n_steps; i++) {
		json_t *spec = stage->steps[i].spec, *mounts = json_object_get(spec, "mounts");

		check_spec(spec, done);
		for (size_t k = 0; k < json_array_size(mounts); k++)
			check_spec(json_array_get(mounts, k), done);
		json_array_append(all, spec);
	}
	text = json_dumps(all, JSON_SORT_KEYS); /* a cache key is made so */
	require(text);
	buf_add_str(out, text);
}

static void describe(const char *data, size_t len, struct buf *out)
{
	AUTO_JSON json_t *args = json_pack("{ss}", "GIVEN", "a b");
	AUTO_DOCKERFILE struct dockerfile file = { 0 };
	AUTO_BUILD_PLAN struct build_plan plan = { 0 };
	const struct plan_request request = { &file, args, NULL, find_image, NULL };
	bool done[PLAN_STAGES_MAX] = { 0 };
	struct error err = { "" };

	if (dockerfile_parse(&file, data, len, &err) < 0 ||
	    build_plan_make(&plan, &request, &err) < 0) {
		require(*err.text);
		buf_printf(out, "%u %u %s", file.line, plan.line, err.text);
		return;
	}
	require(plan.n_order > 0);
	for (size_t i = 0; i < plan.n_order; i++) {
		const struct stage *stage = &plan.stages[plan.order[i]];

		require(!done[plan.order[i]] &&
			(!stage->parent || done[stage->parent - plan.stages]));
		describe_stage(stage, done, out);
		done[plan.order[i]] = true;
	}
}

/* What is ignored, and has no exception in it, hides all that it holds. */
static void try_patterns(const char *data, size_t len)
{
	struct cursor in = cursor_of(data, len);
	AUTO_FREE char *line = fuzz_line(&in), *path = paths_absolute("/", line);
	AUTO_FREE char *inner = xasprintf("%s/a", path + 1);
	AUTO_STRV struct strv patterns = { 0 };
	unsigned int number;

	require(paths_change_mode(line, S_IFREG | 0644) <= ALLPERMS);
	if (path[1] && patterns_parse(&patterns, data, len, &number, NULL) == 0 &&
	    patterns_match(&patterns, path + 1) && !patterns_may_except(&patterns, path + 1))
		require(patterns_match(&patterns, inner));
}

void fuzz(const char *data, size_t len)
{
	AUTO_BUF struct buf plain = { 0 }, crlf = { 0 }, again = { 0 };

	describe(data, len, &plain);
	try_patterns(data, len);
	if (memchr(data, '\r', len) || len > DOCKERFILE_MAX / 2)
		return;
	for (size_t i = 0; i < len; i++) {
		if (data[i] == '\n')
			buf_add_char(&crlf, '\r');
		buf_add_char(&crlf, data[i]);
	}
	describe(buf_str(&crlf), crlf.len, &again);
	require_same(&plain, &again);
}
