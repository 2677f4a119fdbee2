#include <string.h>

#include "base/keyboard.h"
#include "tests/support/unit.h"

#define SECOND 1000

static void only_a_lone_press_is_a_key(void **state)
{
	static const struct {
		const char *bytes;
		int key;
	} cases[] = {
		{ "2", '2' },
		{ CSI "50u", '2' },
		{ CSI "50;65:1;50u", '2' },
		{ CSI "1090::110u", 'n' },
		{ CSI "27u", KEY_ESCAPE },
		{ CSI "99;5u", KEY_CONTROL('c') },
		{ CSI "27;5;93~", KEY_CONTROL(']') },
		{ CSI "I2", '2' },
		{ CSI "50;1:2u", 0 },
		{ CSI "50;1:3u", 0 },
		{ CSI "50;2u", 0 },
		{ CSI "?50u", 0 },
		{ CSI "M 22", 0 },
		{ CSI "200~2", 0 },
		{ ESC "2", 0 },
		{ ESC "]52;c;2\a", 0 },
		{ ESC "P\a2" ESC "\\", 0 },
		{ "22", 0 },
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++)
		assert_int_equal(keyboard_lone_key(&(struct keyboard){ 0 }, cases[i].bytes,
						   strlen(cases[i].bytes), SECOND, NULL),
				 cases[i].key);
}

static void a_reply_that_comes_a_byte_at_a_time_is_no_answer(void **state)
{
	static const char replies[] = CSI "?1;2c" ESC "]l123n" ESC "\\" CSI "3n";
	AUTO_BUF struct buf passed = { 0 };
	struct keyboard k = { 0 };
	uint64_t now = SECOND;

	for (const char *c = replies; *c; c++)
		assert_int_equal(keyboard_lone_key(&k, c, 1, now += 2 * KEYBOARD_GAP_MS, &passed),
				 *c == KEY_ESCAPE ? KEY_ESCAPE : 0);
	assert_string_equal(buf_str(&passed), replies);
	assert_int_equal(keyboard_lone_key(&k, "1", 1, now += SECOND, NULL), '1');
	assert_int_equal(keyboard_lone_key(&k, "1", 1, now + KEYBOARD_GAP_MS / 2, NULL), 0);
}

static void a_half_typed_sequence_does_not_hide_the_key(void **state)
{
	struct keyboard k = { 0 };
	size_t start, end;

	assert_true(keyboard_find(&k, ESC "]a\035b", 5, SECOND, 035, &start, &end));
	assert_true(start == 3 && end == 4);
	assert_false(keyboard_find(&k, CSI "200~\035", 7, SECOND, 035, &start, &end));
	assert_true(keyboard_find(&k, "a" CSI "93;5u", 8, 2 * SECOND, 035, &start, &end));
	assert_true(start == 1 && end == 8);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_a_lone_press_is_a_key),
		cmocka_unit_test(a_reply_that_comes_a_byte_at_a_time_is_no_answer),
		cmocka_unit_test(a_half_typed_sequence_does_not_hide_the_key),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
