#include "base/alloc.h"
#include "gateway/model/grammar.h"
#include "policy/decide/provider.h"
#include "tests/support/unit.h"

static void each_grammar_has_a_table(void **state)
{
	for (int i = NO_BODY + 1; i < GRAMMARS; i++)
		assert_non_null(grammars[i]);
}

static void assert_guarded(const struct provider *provider, const char *const *ends)
{
	for (; ends && *ends; ends++) {
		AUTO_FREE char *path = xasprintf("/models/m%s", *ends);
		struct route_match match = provider_route(provider, "POST", path);

		free(match.name);
		assert_true(match.route && match.route->grammar != NO_BODY);
	}
}

static void each_attested_path_has_a_guarded_route(void **state)
{
	for (enum service_kind kind = 0; service_kinds[kind]; kind++) {
		const struct provider *provider = provider_of(kind);

		assert_true(!provider == (kind == SERVICE_HTTP || kind == SERVICE_MCP));
		if (provider) {
			assert_guarded(provider, provider->unique_paths);
			assert_guarded(provider, provider->shared_paths);
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_grammar_has_a_table),
		cmocka_unit_test(each_attested_path_has_a_guarded_route),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
