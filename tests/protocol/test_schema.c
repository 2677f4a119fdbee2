#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/json.h"
#include "evidence/result.h"
#include "protocol/schema.h"

static void test_an_event_passes_only_from_its_sender(void **state)
{
	AUTO_JSON json_t *event =
		json_pack("{ss ss si}", "event", "exit", "outcome", "exited", "exit_code", 0);
	struct error err;

	assert_int_equal(schema_check_event(event, FROM_SUPERVISOR, &err), 0);
	assert_int_equal(schema_check_event(event, FROM_ROUTER, &err), -EBADMSG);
}

static int check_result_with(const char *fields)
{
	AUTO_JSON json_t *result = result_to_json(&(struct result){ 0 });
	struct error err;

	assert_int_equal(json_object_update_new(result, json_loads(fields, 0, NULL)), 0);
	return schema_check_result(result, &err);
}

static void test_a_result_holds_only_its_typed_fields(void **state)
{
	static const char *const bad[] = {
		"{\"novel\":1}",
		"{\"denials\":-1}",
		"{\"denials\":0.5}",
		"{\"outcome\":null}",
		"{\"record\":{\"events\":1}}",
		"{\"record\":{\"events\":1,\"hash\":\"0\",\"novel\":1}}",
	};

	assert_int_equal(check_result_with("{\"record\":{\"events\":1,\"hash\":\"0\"}}"), 0);
	for (size_t i = 0; i < ARRAY_LEN(bad); i++)
		assert_int_equal(check_result_with(bad[i]), -EBADMSG);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_an_event_passes_only_from_its_sender),
		cmocka_unit_test(test_a_result_holds_only_its_typed_fields),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
