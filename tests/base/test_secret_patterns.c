#include <string.h>

#include "base/secret_patterns.h"
#include "tests/support/unit.h"

#define RANDOM "q7Zr0Lk9xAq7Zr0Lk9xAq7Zr0Lk9xAq7Zr0Lk9xA"

static void test_shapes_are_found_and_may_be_cut_anywhere(void **state)
{
	static const char *const texts[] = {
		"key: sk-ant-" RANDOM,
		"id = AKIA"
		"Q7ZR0LK9XAQ7ZR0L",
		"-----BEGIN OPENSSH "
		"PRIVATE KEY-----\n" RANDOM,
		"\"-----BEGIN "
		"PRIVATE KEY-----\\n" RANDOM,
		"url = https://me:" RANDOM "@git.test/a",
		"//registry.test/:_authToken=" RANDOM,
		"{\"auth\": \"" RANDOM,
	};

	for (size_t i = 0; i < ARRAY_LEN(texts); i++) {
		assert_non_null(credential_in_text(texts[i], strlen(texts[i])));
		for (size_t len = 1; len < strlen(texts[i]); len++) {
			AUTO_FREE char *cut = memcpy(malloc(len), texts[i], len);

			assert_true(!credential_in_text(cut, len) || len > 20);
		}
	}
}

static void test_talk_of_credentials_is_none(void **state)
{
	static const char *const texts[] = {
		"AKIA"
		"IOSFODNN7EXAMPLE",
		"task-" RANDOM,
		"if line == '-----BEGIN "
		"PRIVATE KEY-----':",
		"postgres://user:password@localhost https://a.test:8080/x@y",
		"aws_secret_access_key = config.aws_secret_access_key",
	};

	for (size_t i = 0; i < ARRAY_LEN(texts); i++)
		assert_null(credential_in_text(texts[i], strlen(texts[i])));
}

static void test_variables_and_paths(void **state)
{
	assert_non_null(credential_in_variable("db_password=x"));
	assert_non_null(credential_in_variable("ANY=hf_" RANDOM));
	assert_null(credential_in_variable("MAX_TOKENS=4096"));
	assert_null(credential_in_variable("API_KEY="));
	assert_null(credential_in_variable("PWD=/work"));
	assert_non_null(credential_in_path("/home/me/.netrc"));
	assert_null(credential_in_path("/home/me/.aws/config"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_shapes_are_found_and_may_be_cut_anywhere),
		cmocka_unit_test(test_talk_of_credentials_is_none),
		cmocka_unit_test(test_variables_and_paths),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
