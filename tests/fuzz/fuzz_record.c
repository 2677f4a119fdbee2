/*
 * A run's folder, as `verify`, `log`, `policy learn` and `report` read it. An input is audit.jsonl,
 * result.json, run.json and signature.json, apart by form feeds. A line of the record that starts
 * with {"event" gets its place in the chain.
 */
#include <fcntl.h>
#include <inttypes.h>

#include "base/json.h"
#include "base/text.h"
#include "evidence/event.h"
#include "evidence/learn.h"
#include "evidence/record.h"
#include "evidence/rejudge.h"
#include "evidence/report/review.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/scratch.h"

#define RUN_ID "0123456789ab"

static const char policy_text[] =
	"[network]\nallow = a.test:22\n"
	"[service s]\nhost = a.test\nallow = GET /b/**\n"
	"[service m]\nhost = m.test\nkind = openai\ntokens = 1\nmodels = m\n"
	"[service t]\nhost = t.test\nkind = mcp\ntool = ls a=c\n";

static struct policy *policy;

static void write_record(struct cursor in)
{
	struct record_head head = chain_start();
	AUTO_BUF struct buf text = { 0 };

	while (in.left > 0) {
		AUTO_FREE char *line = fuzz_line(&in);
		size_t start = text.len;

		if (text_after(line, "{\"event\""))
			buf_printf(&text,
				   "{\"seq\":%" PRIu64 ",\"run\":\"" RUN_ID
				   "\",\"format\":1,\"prev\":\"%s\",%s%s",
				   head.events + 1, head.hash,
				   strstr(line, "\"time\"") ? "" : "\"time\":\"\",", line + 1);
		else
			buf_add_str(&text, line);
		chain_advance(&head, buf_str(&text) + start, text.len - start);
		buf_add_char(&text, '\n');
	}
	scratch_write("/in/" RECORD_FILE, buf_str(&text), text.len);
}

static void write_run(struct cursor in)
{
	static const char *const files[] = { NULL, "/in/result.json", "/in/run.json",
					     "/in/" SIGNATURE_FILE };

	for (size_t i = 0; i < ARRAY_LEN(files) && (i == 0 || in.left > 0); i++) {
		const uint8_t *end = memchr(in.at, '\f', in.left);
		size_t len = end ? (size_t)(end - in.at) : in.left;

		if (files[i])
			scratch_write(files[i], in.at, len);
		else
			write_record(cursor_of(in.at, len));
		require(cursor_skip(&in, len + (end != NULL)));
	}
}

struct readers {
	struct proposals proposals;
	struct rejudge judge;
	uint64_t events;
};

static void read_event(json_t *event, void *arg)
{
	struct readers *r = arg;
	AUTO_FREE char *line = NULL;
	size_t len;
	FILE *out = open_memstream(&line, &len);
	struct verdict why;

	render_event(event, out);
	require(fclose(out) == 0 && strchr(line, '\n') == line + len - 1);
	require_plain_text(line, len);
	learn_event(event, &r->proposals);
	rejudge_event(&r->judge, event, &why);
	r->events++;
}

/* Each line that `policy learn` offers sets the one key that it names, and is valid. */
static void require_usable(json_t *additions)
{
	const char *key;
	json_t *line;

	json_object_foreach(additions, key, line) {
		const char *value = json_get_text(line, "value", "\n");
		AUTO_FREE char *text = xasprintf("%s[%s]\n%s = %s\n", policy_text,
						 json_get_text(line, "section", ""),
						 json_get_text(line, "key", ""), value);

		require(!strchr(value, '\n'));
		policy_free(fuzz_policy(text));
	}
}

static uint64_t read_events(const struct run *run)
{
	AUTO_JSON json_t *additions = json_object(), *skipped = json_object();
	AUTO_JSON json_t *spent = json_object();
	struct readers r = { { policy, additions, skipped, 0 }, { policy, policy, spent }, 0 };
	struct error err;

	(void)!events_each(run, read_event, &r, &err);
	require_usable(additions);
	return r.events;
}

/* The page's own markup has no such tag. */
static void require_harmless_page(const struct review *review)
{
	AUTO_FREE char *page = NULL;
	size_t len;
	FILE *out = open_memstream(&page, &len);

	review_write(review, true, out);
	require(fclose(out) == 0 && !strstr(page, "<x") && !strstr(page, "\" x=\""));
}

void fuzz(const char *data, size_t len)
{
	struct run run = { RUN_ID, "/in", .lock = -1 };
	struct review review = { 0 };
	struct error err;
	uint64_t events;

	policy = policy ?: fuzz_policy(policy_text);
	scratch_enter();
	write_run(cursor_of(data, len));
	run.fd = open("/in", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	events = read_events(&run);
	if (review_run(&review, &run, &(struct strv){ 0 }, &err) == 0) {
		require(review.verification.integrity != INTEGRITY_VERIFIED);
		require(review.verification.events <= events);
		require_harmless_page(&review);
	}
	review_free(&review);
	close(run.fd);
	scratch_leave();
}
