/* Replies cut at every length, and the ledger's queue. Requests are tested end to end. */
#include <string.h>

#include "gateway/model/ledger.h"
#include "gateway/model/meter.h"
#include "tests/support/unit.h"

#define TEXT_CHUNK                                                                                 \
	"data: {\"model\":\"m-1\",\"choices\":[{\"delta\":{\"content\":\"12345678\"}}]}\n\n"
#define USAGE_CHUNK                                                                                \
	"data: {\"choices\":[],\"usage\":{\"prompt_tokens\":7,\"completion_tokens\":3}}\n\n"
#define DONE "data: [DONE]\n\n"

static void hides_the_usage_chunk_however_the_stream_is_cut_up(void **state)
{
	static const char stream[] = ": ping\n\n" TEXT_CHUNK USAGE_CHUNK DONE "data: unfinished";

	for (size_t cut = 1; cut < strlen(stream); cut++) {
		struct meter m = { provider_of(SERVICE_OPENAI), .hide_usage = true };
		AUTO_BUF struct buf out = { 0 };

		meter_feed(&m, stream, cut, &out);
		meter_feed(&m, stream + cut, strlen(stream) - cut, &out);
		meter_feed(&m, NULL, 0, &out);
		assert_string_equal(out.data, ": ping\n\n" TEXT_CHUNK DONE "data: unfinished");
		assert_string_equal(m.model, "m-1");
		assert_int_equal(meter_usage(&m, 400).total, 10);
		assert_false(meter_usage(&m, 400).estimated);
		meter_free(&m);
	}
}

static struct usage usage_of(enum service_kind kind, const char *reply, bool whole)
{
	struct meter m = { .provider = provider_of(kind) };
	AUTO_BUF struct buf out = { 0 };
	struct usage usage;

	meter_feed(&m, reply, strlen(reply), &out);
	if (whole)
		meter_feed(&m, NULL, 0, &out);
	assert_string_equal(out.data, reply);
	usage = meter_usage(&m, 400);
	meter_free(&m);
	return usage;
}

static void estimates_what_was_not_reported(void **state)
{
	struct usage u = usage_of(SERVICE_OPENAI, TEXT_CHUNK TEXT_CHUNK, false);

	assert_true(u.estimated && u.input == 100 && u.output == 4);
	u = usage_of(
		SERVICE_ANTHROPIC,
		"data: {\"type\":\"message_start\",\"message\":{\"usage\":{\"input_tokens\":9,"
		"\"output_tokens\":1}}}\n\n"
		"data: {\"type\":\"content_block_delta\",\"delta\":{\"text\":\"123456789\"}}\n\n",
		false);
	assert_true(u.estimated && u.input == 9 && u.output == 3);
	u = usage_of(SERVICE_OPENAI, "{\"usage\":{\"prompt_tokens\":-5,\"total_tokens\":\"0\"}}",
		     true);
	assert_true(u.estimated && u.total == 100);
}

static void counts_steps_that_the_totals_leave_out(void **state)
{
	struct usage u =
		usage_of(SERVICE_ANTHROPIC,
			 " {\"usage\":{\"input_tokens\":2,\"output_tokens\":1,\"iterations\":"
			 "[{\"input_tokens\":50,\"output_tokens\":5},{\"input_tokens\":2,"
			 "\"output_tokens\":1},[1]]}}",
			 true);

	assert_int_equal(u.total, 58);
}

static void note(void *arg, bool granted)
{
	*(int *)arg = granted ? 1 : -1;
}

static void calls_wait_while_guesses_cover_the_budget(void **state)
{
	struct ledger *ledger = ledger_of("queue");
	struct ledger_claim claims[4];
	int decided[4] = { 0 };

	for (size_t i = 0; i < ARRAY_LEN(claims); i++) {
		claims[i] = (struct ledger_claim){ 60, 100, note, .arg = &decided[i] };
		ledger_claim(ledger, &claims[i]);
	}
	assert_memory_equal(decided, ((int[]){ 1, 1, 0, 0 }), sizeof(decided));
	ledger_settle(ledger, &claims[0], 10);
	assert_memory_equal(decided, ((int[]){ 1, 1, 1, 0 }), sizeof(decided));
	ledger_settle(ledger, &claims[1], 90);
	assert_memory_equal(decided, ((int[]){ 1, 1, 1, -1 }), sizeof(decided));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(hides_the_usage_chunk_however_the_stream_is_cut_up),
		cmocka_unit_test(estimates_what_was_not_reported),
		cmocka_unit_test(counts_steps_that_the_totals_leave_out),
		cmocka_unit_test(calls_wait_while_guesses_cover_the_budget),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
