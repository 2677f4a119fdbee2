#include "base/alloc.h"
#include "gateway/model/grammar.h"
#include "policy/decide/provider.h"
#include "tests/support/unit.h"

static void each_grammar_has_a_table(void **state)
{
	for (int i = NO_BODY + 1; i < GRAMMARS; i++)
		assert_non_null(grammars[i]);
}

static void each_noticed_path_has_a_guarded_route(void **state)
{
	for (enum service_kind kind = 0; service_kinds[kind]; kind++) {
		const struct provider *provider = provider_of(kind);

		assert_true(!provider == (kind == SERVICE_HTTP || kind == SERVICE_MCP));
		for (const char *const *end = provider ? provider->unique_paths : NULL; end && *end;
		     end++) {
			AUTO_FREE char *path = xasprintf("/models/m%s", *end);

			assert_true(provider_guards_path(provider, path));
		}
	}
}

#define VERTEX "/v1/projects/p/locations/l/publishers/anthropic/models/"

static void a_path_gives_its_grammar_and_its_model(void **state)
{
	static const struct {
		const char *path, *model;
		enum service_kind kind;
		enum grammar grammar;
		bool usual;
	} cases[] = {
		{ "/openai/deployments/d/chat/completions", "d", SERVICE_OPENAI,
		  GRAMMAR_OPENAI_CHAT, true },
		{ "/x/Engines/a+b/c/embeddings", "a+b/c", SERVICE_OPENAI, GRAMMAR_OPENAI_EMBEDDING,
		  false },
		{ "/api/v1/messages", NULL, SERVICE_OPENAI, GRAMMAR_ANTHROPIC_MESSAGE, true },
		{ "/v1/threads/t/messages", NULL, SERVICE_OPENAI, NO_BODY, false },
		{ "/api/embeddings", NULL, SERVICE_OPENAI, GRAMMAR_OLLAMA_REQUEST, true },
		{ "/api/pull", NULL, SERVICE_OPENAI, NO_BODY, false },
		{ "/model/arn:p%2Fc:0/invoke", "arn:p/c:0", SERVICE_ANTHROPIC,
		  GRAMMAR_ANTHROPIC_MESSAGE, true },
		{ "/invoke", NULL, SERVICE_ANTHROPIC, NO_BODY, false },
		{ VERTEX "c@1:rawPredict", "c@1", SERVICE_GEMINI, GRAMMAR_ANTHROPIC_MESSAGE,
		  false },
		{ VERTEX "count-tokens:rawPredict", NULL, SERVICE_ANTHROPIC,
		  GRAMMAR_ANTHROPIC_MESSAGE, false },
		{ "/x:generateContent", NULL, SERVICE_GEMINI, NO_BODY, false },
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		struct route_match match =
			provider_route(provider_of(cases[i].kind), "POST", cases[i].path);

		assert_int_equal(match.route ? match.route->grammar : NO_BODY, cases[i].grammar);
		assert_string_equal(match.name ?: "", cases[i].model ?: "");
		assert_int_equal(match.usual_prefix, cases[i].usual);
		free(match.name);
	}
}

static void a_model_searches_by_a_word_of_its_name(void **state)
{
	static const char *const searching[] = {
		"gpt-4o-search-preview",
		"o3-deep-research",
		"a/b:online",
		"a/b@preset/p",
		"Sonar-Pro",
		"groq/compound-mini",
		"openrouter/auto",
		"openrouter/openrouter/auto",
		"openrouter/auto,a/b",
	};
	static const char *const plain[] = {
		"nousresearch/hermes-4-70b", "acme-research/m", "elasticsearch-sql", "sonarqube-7b",
		"openrouter/openai/gpt-4o",
	};

	for (size_t i = 0; i < ARRAY_LEN(searching); i++)
		assert_true(model_searches(searching[i]));
	for (size_t i = 0; i < ARRAY_LEN(plain); i++)
		assert_false(model_searches(plain[i]));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_grammar_has_a_table),
		cmocka_unit_test(each_noticed_path_has_a_guarded_route),
		cmocka_unit_test(a_path_gives_its_grammar_and_its_model),
		cmocka_unit_test(a_model_searches_by_a_word_of_its_name),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
