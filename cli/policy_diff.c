/* `policy diff`: how the second policy stands to the first, and whether that has been accepted. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/io.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/output.h"
#include "cli/policy.h"
#include "evidence/timestamp.h"
#include "policy/compare/exceptions.h"

#define EXCEPTIONS_MAX (1u << 20)

struct review {
	struct invocation *call;
	struct exceptions exceptions;
	char today[TIMESTAMP_SIZE];
	json_t *differences;
	size_t drift;
};

static int read_exceptions(const char *file, struct exceptions *out, struct error *err)
{
	AUTO_BUF struct buf text = { 0 };

	if (read_file(AT_FDCWD, file, EXCEPTIONS_MAX, &text) < 0)
		return fail_errno(err, "--exceptions: cannot read %s", file);
	return exceptions_parse(file, buf_str(&text), text.len, out, err);
}

static void review_one(struct review *review, const struct difference *d)
{
	const struct exception *e = exceptions_match(&review->exceptions, d);
	bool expired = e && strcmp(e->expires, review->today) < 0;
	bool accepted = (e && !expired) ||
			(d->relation == RELATION_NARROWER && policy_settings.narrower_ok);
	json_t *listed = e ? json_pack("{so ss sb}", "reason", json_from_text(e->reason), "expires",
				       e->expires, "expired", expired) :
			     json_null();

	review->drift += !accepted;
	json_array_append_new(
		review->differences,
		json_pack("{ss so so so sb so}", "relation", relation_name(d->relation), "witness",
			  json_from_text(d->witness), "first", json_from_text(d->first), "second",
			  json_from_text(d->second), "accepted", accepted, "exception", listed));
}

static void print_difference(const json_t *d)
{
	const json_t *e = json_object_get(d, "exception");

	putchar('\n');
	command_print("%s: %s", json_get_text(d, "relation", ""), json_get_text(d, "witness", ""));
	command_print("  first = %s", json_get_text(d, "first", ""));
	command_print("  second = %s", json_get_text(d, "second", ""));
	if (json_is_object(e))
		command_print("  %s %s: %s",
			      json_is_true(json_object_get(e, "expired")) ?
				      "its exception expired on" :
				      "accepted until",
			      json_get_text(e, "expires", ""), json_get_text(e, "reason", ""));
}

static void print_review(const struct review *review, enum relation relation)
{
	static const char *const verbs[] = { "allows the same as", "allows less than",
					     "allows more than",
					     "is both wider and narrower than" };
	size_t n = json_array_size(review->differences);

	command_print("%s: %s %s %s", relation_name(relation), review->call->operands[1],
		      verbs[relation], review->call->operands[0]);
	for (size_t i = 0; i < n; i++)
		print_difference(json_array_get(review->differences, i));
	if (n > 0 && (review->drift < n || policy_settings.exceptions))
		printf("\n%zu of %zu accepted\n", n - review->drift, n);
}

static json_t *hash_of(const struct policy *p)
{
	char hash[POLICY_HASH_MAX];

	policy_egress_hash(p, hash);
	return json_string(hash);
}

int policy_cmd_diff(struct invocation *call, struct error *err)
{
	const char *file = policy_settings.exceptions;
	AUTO_POLICY struct policy *first = NULL, *second = NULL;
	AUTO_COMPARISON struct comparison c = { 0 };
	struct review review = { .call = call };
	int r = policy_read(call->operands[0], &first, err) ?:
			policy_read(call->operands[1], &second, err);

	if (r == 0 && file)
		r = read_exceptions(file, &review.exceptions, err);
	if (r < 0) {
		exceptions_free(&review.exceptions);
		return r;
	}
	c = policy_compare(first, second, &(struct compare_options){ .loopback_alike = true });
	timestamp_now(review.today);
	review.today[strlen("YYYY-MM-DD")] = '\0';
	review.differences = json_array();
	for (size_t i = 0; i < c.n; i++)
		review_one(&review, &c.v[i]);

	if (policy_settings.json)
		command_print_json_line(json_pack(
			"{sb ss so so sO}", "ok", review.drift == 0, "relation",
			relation_name(c.relation), "first_hash", hash_of(first), "second_hash",
			hash_of(second), "differences", review.differences));
	else
		print_review(&review, c.relation);
	for (size_t i = 0; i < review.exceptions.n; i++)
		if (!review.exceptions.v[i].used)
			say("%s:%u: this exception matches no difference; copy first "
			    "and second from the output, or remove it",
			    file, review.exceptions.v[i].line);
	json_decref(review.differences);
	exceptions_free(&review.exceptions);
	return review.drift > 0;
}
