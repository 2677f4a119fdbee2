/* Health checks. The state is kept in the container's notes, as inspect shows it. */
#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "docker/container.h"
#include "docker/fields.h"
#include "docker/resource.h"
#include "library/connection.h"

#define NS_PER_MS 1000000
#define OUTPUT_MAX 4096
#define RESULTS_KEPT 5
#define DEFAULT_MS 30000
#define START_INTERVAL_MS 5000
#define RETRIES 3

struct checker {
	struct container *container; /* held */
	json_t *state;		     /* in its notes for as long as this run of the command lasts */
	struct strv argv;
	uint64_t grace_end_ms;
};

static const json_t *settings_of(const struct container *c)
{
	return field(c->config, "Healthcheck");
}

static uint64_t duration_ms(const struct container *c, const char *key, uint64_t otherwise)
{
	return (uint64_t)field_number(settings_of(c), key) / NS_PER_MS ?: otherwise;
}

/* Empty if there is no check. */
static int read_test(const struct container *c, struct strv *argv, struct error *err)
{
	AUTO_STRV struct strv test = { 0 };
	int r = field_texts(settings_of(c), "Test", &test, err);

	if (r < 0 || test.n == 0 || strcmp(test.v[0], "NONE") == 0)
		return r;
	if (test.n < 2 || (strcmp(test.v[0], "CMD") != 0 && strcmp(test.v[0], "CMD-SHELL") != 0))
		return fail(err, EINVAL,
			    "Healthcheck's Test is NONE, or CMD or CMD-SHELL and a command");
	if (strcmp(test.v[0], "CMD-SHELL") == 0 &&
	    (r = field_texts(c->config, "Shell", argv, err)) == 0 && argv->n == 0) {
		strv_push(argv, "/bin/sh");
		strv_push(argv, "-c");
	}
	for (size_t i = 1; i < test.n; i++)
		strv_push(argv, test.v[i]);
	return r;
}

static int create(struct container *c, const json_t *body, json_t *warnings, struct error *err)
{
	static const char *const times[] = { "Interval", "Timeout", "StartPeriod",
					     "StartInterval" };
	AUTO_STRV struct strv argv = { 0 };

	for (size_t i = 0; i < ARRAY_LEN(times); i++) {
		const int64_t ns = field_number(settings_of(c), times[i]);

		if (ns != 0 && ns < NS_PER_MS)
			return fail(err, EINVAL, "%s in Healthcheck cannot be less than 1ms",
				    times[i]);
	}
	return read_test(c, &argv, err);
}

static bool is_current(const struct checker *k)
{
	return field(k->container->notes, "checking") == k->state;
}

static bool is_starting(const struct checker *k)
{
	return strcmp(field_text(k->state, "Status"), "starting") == 0 &&
	       clock_now_ms() < k->grace_end_ms;
}

static void set_status(struct checker *k, const char *status)
{
	AUTO_FREE char *action = xasprintf("health_status: %s", status);

	if (strcmp(field_text(k->state, "Status"), status) == 0)
		return;
	json_object_set_new(k->state, "Status", json_string(status));
	container_event(k->container, action, NULL);
}

static void judge(struct checker *k, bool passed, bool excused)
{
	const int64_t retries = field_number(settings_of(k->container), "Retries");
	const int64_t streak = passed ? 0 : field_number(k->state, "FailingStreak") + !excused;

	json_object_set_new(k->state, "FailingStreak", json_integer(streak));
	if (passed || streak >= (retries > 0 ? retries : RETRIES))
		set_status(k, passed ? "healthy" : "unhealthy");
}

static void check(struct checker *k)
{
	struct container *c = k->container;
	AUTO_FREE char *user = container_user(c, "");
	const struct agentrun_command command = { sizeof(command),
						  (const char *const *)k->argv.v,
						  (const char *const *)c->env.v,
						  container_folder(c),
						  user,
						  duration_ms(c, "Timeout", DEFAULT_MS),
						  AGENTRUN_MERGE_OUTPUT,
						  .output_max = OUTPUT_MAX };
	AUTO_RESULT struct agentrun_result result = { 0 };
	json_t *results = field(k->state, "Log");
	const int64_t began = engine_now();
	const bool excused = is_starting(k);
	AUTO_JSON json_t *facts = NULL;
	bool ran;

	if (UNLOCKED(agentrun_exec(c->sandbox, &command, &result, NULL)) < 0 || !c->job ||
	    !is_current(k) || c->hold >= 0)
		return;
	ran = result.outcome == AGENTRUN_EXITED || result.outcome == AGENTRUN_SIGNALED;
	facts = json_loads(result.json, 0, NULL);
	if (json_array_size(results) == RESULTS_KEPT)
		json_array_remove(results, 0);
	json_array_append_new(results,
			      json_pack("{ss ss si so}", "Start", TIME_TEXT(began), "End",
					TIME_TEXT(engine_now()), "ExitCode",
					ran ? result.exit_code : -1, "Output",
					ran ? json_from_bytes(result.out, result.out_len) :
					      json_from_text(field_text(facts, "message"))));
	judge(k, result.exit_code == 0, excused);
}

static void checker_free(struct checker *k)
{
	container_release(&k->container);
	json_decref(k->state);
	strv_free(&k->argv);
	free(k);
}

static void keep_checking(void *arg)
{
	struct checker *k = arg;
	struct container *c = k->container;

	while (is_current(k)) {
		const uint64_t usual = duration_ms(c, "Interval", DEFAULT_MS);
		const uint64_t early =
			duration_ms(c, "StartInterval", MIN(usual, START_INTERVAL_MS));
		const uint64_t due = clock_now_ms() + (is_starting(k) ? early : usual);

		for (uint64_t now; is_current(k) && (now = clock_now_ms()) < due;)
			(void)engine_wait(&c->changed, -1, (int)MIN(due - now, INT32_MAX));
		if (is_current(k) && c->job && c->hold < 0)
			check(k);
	}
	checker_free(k);
}

static int start(struct container *c, struct error *err)
{
	struct checker *k = xcalloc(1, sizeof(*k));
	int r = read_test(c, &k->argv, err);

	if (r < 0 || k->argv.n == 0 || (r = engine_thread(keep_checking, k, err)) < 0) {
		checker_free(k);
		return r;
	}
	k->container = container_hold(c);
	k->grace_end_ms = clock_now_ms() + duration_ms(c, "StartPeriod", 0);
	k->state = json_pack("{ss si so}", "Status", "starting", "FailingStreak", 0, "Log",
			     json_incref(field(field(c->notes, "health"), "Log")) ?: json_array());
	json_object_set(c->notes, "health", k->state);
	json_object_set(c->notes, "checking", k->state);
	return 0;
}

static void stop(struct container *c)
{
	json_object_set_new(field(c->notes, "checking"), "Status", json_string("unhealthy"));
	json_object_del(c->notes, "checking");
}

static void describe(const struct container *c, json_t *out, bool brief)
{
	if (!brief)
		json_object_set_new(field(out, "State"), "Health",
				    json_deep_copy(field(c->notes, "health")));
}

const struct resource health_resource = {
	.create = create, .start = start, .stop = stop, .describe = describe
};
