#include "cli/compare/comparison.h"

#include <fts.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/json.h"
#include "cli/output.h"
#include "evidence/event.h"
#include "policy/compare/compare.h"

#define DESTINATIONS_MAX 10000

static const char *const sides[] = { "first", "second" };

static void note_destination(json_t *event, void *seen)
{
	if (event_is(event, "event", "connect") && event_allowed(event) &&
	    json_object_size(seen) < DESTINATIONS_MAX)
		json_object_set_new(seen, json_get_text(event, "target", ""), json_true());
}

int side_add_run(struct side *c, json_t *scored, struct error *err)
{
	AUTO_JSON json_t *seen = json_object();
	struct run run = RUN_INIT;
	const char *target;
	json_t *value;
	int r = run_locate(&run, json_get_text(scored, "run", ""), err) ?:
			events_each(&run, note_destination, seen, err);

	run_close(&run);
	json_array_append_new(c->runs, scored);
	json_object_foreach(seen, target, value)
		if (json_object_get(c->destinations, target) ||
		    json_object_size(c->destinations) < DESTINATIONS_MAX)
			json_object_set_new(
				c->destinations, target,
				json_integer((json_int_t)event_number(c->destinations, target) +
					     1));
	return r;
}

struct sample {
	size_t n;
	double mean, squares; /* Welford's running sums */
};

static struct sample sample_of(const json_t *runs)
{
	struct sample s = { 0 };

	for (size_t i = 0; i < json_array_size(runs); i++) {
		const json_t *score = json_object_get(json_array_get(runs, i), "score");
		double step = json_real_value(score) - s.mean;

		if (!json_is_real(score))
			continue;
		s.mean += step / (double)++s.n;
		s.squares += step * (json_real_value(score) - s.mean);
	}
	return s;
}

static double variance_of_mean(struct sample s)
{
	return s.squares / (double)(s.n - 1) / (double)s.n;
}

static json_t *describe(const struct side *c, const struct side *other)
{
	struct sample s = sample_of(c->runs);
	json_t *only = json_object(), *runs;
	char hash[POLICY_HASH_MAX];
	const char *target;

	json_object_foreach(c->destinations, target, runs)
		if (!json_object_get(other->destinations, target))
			json_object_set(only, target, runs);
	policy_egress_hash(c->policy, hash);
	return json_pack("{so ss sI so so sO}", "policy", json_from_text(c->name), "egress_hash",
			 hash, "scored", (json_int_t)s.n, "mean",
			 s.n ? json_real(s.mean) : json_null(), "only", only, "runs", c->runs);
}

static bool is_same_file(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* The agent never sees the state directory, and our own output may be going to the workspace. */
static char *changed_since(char *folder, struct timespec began)
{
	FTS *tree = fts_open((char *[]){ folder, NULL }, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
	struct stat state_dir = { 0 }, errors = { 0 };
	struct state state = STATE_INIT;
	char *found = NULL;

	if (state_open(&state, false, NULL) == 0)
		(void)fstat(state.fd, &state_dir);
	state_close(&state);
	(void)fstat(STDERR_FILENO, &errors);
	for (FTSENT *e; !found && tree && (e = fts_read(tree));) {
		const struct stat *st = e->fts_statp;

		if (e->fts_info == FTS_NS || e->fts_info == FTS_ERR || is_same_file(st, &errors))
			continue;
		if (is_same_file(st, &state_dir))
			fts_set(tree, e, FTS_SKIP);
		else if (st->st_ctim.tv_sec != began.tv_sec ? st->st_ctim.tv_sec > began.tv_sec :
							      st->st_ctim.tv_nsec > began.tv_nsec)
			found = xstrdup(e->fts_path);
	}
	if (tree)
		fts_close(tree);
	return found;
}

static void add_caveat(json_t *list, const char *before, const char *after)
{
	AUTO_FREE char *text = xasprintf("%s%s", before, after);

	json_array_append_new(list, json_from_text(text));
}

/* Each run has private overlays, so these are the ways in which two starts can still differ. */
static json_t *find_caveats(const struct side c[static 2], struct timespec began)
{
	char *workspace = c[0].policy->files.workspace.source;
	AUTO_FREE char *changed = NULL;
	json_t *list = json_array();

	if (strcmp(workspace ?: "", c[1].policy->files.workspace.source ?: "") != 0)
		add_caveat(list, "the two policies have different workspaces", "");
	else if (workspace && *workspace == '/' && (changed = changed_since(workspace, began)))
		add_caveat(list, changed, " changed on the host while the runs were made");
	for (int i = 0; i < 2; i++)
		if (c[i].policy->files.write.n > 0 || c[i].policy->files.live)
			add_caveat(list, c[i].name,
				   " has a write path, which later runs see as it was left");
	return list;
}

json_t *comparison_build(const struct side c[static 2], struct timespec began)
{
	AUTO_COMPARISON struct comparison reach = policy_compare(
		c[0].policy, c[1].policy, &(struct compare_options){ .loopback_alike = true });
	struct sample a = sample_of(c[0].runs), b = sample_of(c[1].runs);

	return json_pack(
		"{so so so so ss so}", sides[0], describe(&c[0], &c[1]), sides[1],
		describe(&c[1], &c[0]), "gap",
		a.n && b.n ? json_real(b.mean - a.mean) : json_null(), "standard_error",
		a.n > 1 && b.n > 1 ? json_real(sqrt(variance_of_mean(a) + variance_of_mean(b))) :
				     json_null(),
		"relation", relation_name(reach.relation), "caveats", find_caveats(c, began));
}

static void print_number(const char *before, const json_t *number)
{
	if (json_is_real(number))
		printf("%s%.4g", before, json_real_value(number));
	else
		printf("%s-", before);
}

static void print_side(const char *side, const json_t *c)
{
	const json_t *runs = json_object_get(c, "runs");
	json_t *only = json_object_get(c, "only"), *count;
	size_t n = json_array_size(runs), scored = event_number(c, "scored");
	const char *target;

	command_print("%s: %s (%.11s)", side, json_get_text(c, "policy", ""),
		      json_get_text(c, "egress_hash", ""));
	print_number("  mean    ", json_object_get(c, "mean"));
	if (scored < n)
		printf(", without %zu of %zu runs that gave no number", n - scored, n);
	for (size_t i = 0; i < n; i++)
		print_number(i ? " " : "\n  scores  ",
			     json_object_get(json_array_get(runs, i), "score"));
	for (size_t i = 0; i < n; i++)
		printf("%s%s", i ? " " : "\n  runs    ",
		       json_get_text(json_array_get(runs, i), "run", ""));
	putchar('\n');
	json_object_foreach(only, target, count)
		command_print("  only this one reached %s, in %lld of %zu runs", target,
			      json_integer_value(count), n);
}

void comparison_print(const json_t *answer)
{
	const json_t *caveats = json_object_get(answer, "caveats");
	const json_t *error = json_object_get(answer, "standard_error");

	for (size_t i = 0; i < ARRAY_LEN(sides); i++)
		print_side(sides[i], json_object_get(answer, sides[i]));
	print_number("gap, second minus first: ", json_object_get(answer, "gap"));
	if (json_is_real(error))
		printf(" (standard error %.2g)", json_real_value(error));
	putchar('\n');
	for (size_t i = 0; i < json_array_size(caveats); i++)
		command_print("the starts may have differed: %s",
			      json_string_value(json_array_get(caveats, i)));
}
