/*
 * Walks every row of every grammar, hands its check a value, and lists the keys that let the value
 * through. A new row that passes an object or a URL unread fails here until somebody has read what
 * servers do with it and added it to a list.
 */
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "gateway/model/grammar.h"
#include "policy/policy.h"
#include "tests/support/policy_helpers.h"

#define SHAPES_MAX 512

struct walk {
	const char *value;
	const struct model_rules *rules;
	const struct shape *seen[SHAPES_MAX];
	size_t n_seen, n_keys;
	struct strv passed; /* "SHAPE.KEY" */
};

static struct policy *policy;

static bool passes(const struct walk *w, const struct member *row, const char *key,
		   const char *value)
{
	const struct member fields[] = { *row, { 0 } };
	AUTO_FREE char *text = xasprintf("{\"%s\":%s}", key, value);
	AUTO_JDOC struct jdoc doc = { 0 };
	struct check c = { policy, w->rules, &(struct issued){ 0 }, .doc = &doc };

	assert_int_equal(jdoc_parse(text, strlen(text), &doc, NULL), 0);
	check_request(&c, &(struct shape){ .fields = fields });
	check_free(&c);
	return !c.refused;
}

static bool takes_shape(const struct member *row)
{
	static check_fn *const leaves[] = {
		NULL,	      check_nothing,	  check_schema,	  check_closed, check_off,
		check_choice, check_boolean,	  check_media,	  check_bytes,	check_stored,
		check_model,  check_web_settings, check_settings,
	};

	for (size_t i = 0; i < ARRAY_LEN(leaves); i++)
		if (row->check == leaves[i])
			return false;
	return true;
}

static void try_keys(struct walk *w, const char *place, const struct member *row)
{
	AUTO_FREE char *keys = xstrdup(row->keys), *listed = xasprintf("[[%s]]", w->value);

	for (char *rest = keys, *key; (key = strsep(&rest, " ")); w->n_keys++) {
		assert_true(*key && passes(w, row, key, "null"));
		if (passes(w, row, key, w->value) || passes(w, row, key, listed))
			strv_take(&w->passed, xasprintf("%s.%s", place, key));
	}
}

static void walk_shape(struct walk *w, const struct shape *shape);

static void walk_rows(struct walk *w, const char *place, const struct member *row)
{
	for (; row && row->keys; row++) {
		if (!*row->keys) {
			walk_rows(w, place, row->arg);
			continue;
		}
		try_keys(w, place, row);
		if (row->check == check_settings || row->check == check_web_settings)
			try_keys(w, "settings", &(struct member)SETTINGS(row->arg, row->arg));
		else if (takes_shape(row))
			walk_shape(w, row->arg);
	}
}

static void walk_shape(struct walk *w, const struct shape *shape)
{
	assert_non_null(shape);
	for (size_t i = 0; i < w->n_seen; i++)
		if (w->seen[i] == shape)
			return;
	assert_true(w->n_seen < SHAPES_MAX);
	w->seen[w->n_seen++] = shape;
	walk_rows(w, shape->name ?: "", shape->fields);
	for (const struct variant *v = shape->variants; v && v->types; v++)
		walk_rows(w, shape->name, v->fields);
}

static bool has_part(const char *key, const char *const *parts)
{
	for (; *parts; parts++)
		if (strcasestr(key, *parts))
			return true;
	return false;
}

/* The keys that let `value` through, of those whose name holds one of `parts`. */
static void assert_passed_by(const char *value, const char *const *parts, const char *expected)
{
	struct walk w = { value, .rules = &policy->services.v[0]->model };
	AUTO_BUF struct buf found = { 0 };

	for (int i = NO_BODY + 1; i < GRAMMARS; i++)
		walk_shape(&w, grammars[i]);
	assert_true(w.n_keys > 1000);
	strv_sort_unique(&w.passed);
	for (size_t i = 0; i < w.passed.n; i++)
		if (has_part(strchr(w.passed.v[i], '.'), parts))
			buf_printf(&found, "%s%s", found.len ? " " : "", w.passed.v[i]);
	strv_free(&w.passed);
	assert_string_equal(buf_str(&found), expected);
}

#define PARTS(...)                                                                                 \
	(const char *const[])                                                                      \
	{                                                                                          \
		__VA_ARGS__, NULL                                                                  \
	}

/* Schemas, the arguments and results of the client's own tools, and what it parsed from a reply. */
static void only_the_clients_own_json_may_hold_any_object(void **state)
{
	assert_passed_by("{\"novel\":{\"url\":\"http://far.test/\"}}", PARTS(""),
			 ".format .guided_json .json_schema block.input block.parsed_output "
			 "format.response_schema format.schema function.arguments "
			 "function.parameters functionCall.args functionDeclarations.parameters "
			 "functionDeclarations.parametersJsonSchema functionDeclarations.response "
			 "functionDeclarations.responseJsonSchema function_call.arguments "
			 "function_call.parsed_arguments function_response.response "
			 "generation.responseJsonSchema generation.responseSchema item.arguments "
			 "item.parsed_arguments message.parsed part.parsed "
			 "safeguards.classifier_context step.arguments step.parameters step.result "
			 "structured_outputs.json structures.schema text.schema "
			 "tool.input_examples tool.input_schema tool.output_schema tool.parameters "
			 "toolCall.args toolResponse.response");
}

/* Each says where something came from, in a reply that the client sends back; or is no place. */
static void a_key_named_for_a_place_is_judged_or_only_cites(void **state)
{
	assert_passed_by("\"file:///far\"",
			 PARTS("url", "uri", "file", "host", "endpoint", "source"),
			 "annotation.file_id annotation.filename annotation.imageUrl "
			 "annotation.url arguments.urls block.source block.url browser_change.url "
			 "citation.file_id citation.source citation.url file.filename "
			 "part.filename places.url result.url reviewSnippets.url search.image_url "
			 "search.source_website_url search.thumbnail_url search.url "
			 "settings.sourceText settings.source_fps sources.url tabs.url "
			 "tool.urlContext tool.url_sources url_citation.url");
}

/* The guard judges the request's own model apart, as it cannot be stripped. */
static void a_key_named_for_a_model_is_judged(void **state)
{
	assert_passed_by("\"unlisted\"", PARTS("model", "fallback", "agent"),
			 ".fallback_credit_token .model .modelArmorConfig provider.allow_fallbacks "
			 "request.modelArmorConfig");
}

/* Web tools are allowed, so that their settings are reached. */
static int set_up(void **state)
{
	policy = must_read("[network]\nallow = *\n[service s]\nhost = s.test\nkind = openai\n"
			   "models = m\nhosted = web\n");
	return 0;
}

static int tear_down(void **state)
{
	policy_free(policy);
	return 0;
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_the_clients_own_json_may_hold_any_object),
		cmocka_unit_test(a_key_named_for_a_place_is_judged_or_only_cites),
		cmocka_unit_test(a_key_named_for_a_model_is_judged),
	};

	return cmocka_run_group_tests(tests, set_up, tear_down);
}
