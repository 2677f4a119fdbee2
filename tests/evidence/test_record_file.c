#include <errno.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "evidence/record.h"
#include "tests/support/state_fixture.h"

static struct record *open_record(void)
{
	struct record *record = NULL;

	assert_int_equal(record_open(&record, &fx.run, &err), 0);
	return record;
}

static json_t *event_about(json_t *target)
{
	return json_pack("{ss so ss}", "event", "unrecorded", "target", target, "kind", "tcp");
}

static void add(struct record *record, const char *target)
{
	AUTO_JSON json_t *event = event_about(json_from_text(target));

	record_add(record, event);
}

/* The number of events, or the error. */
static int read_all(struct record_head *head)
{
	struct record_reader *reader = NULL;
	struct record_entry entry;
	int r;

	assert_int_equal(record_reader_open(&reader, &fx.run, &err), 0);
	while ((r = record_read(reader, &entry, &err)) > 0)
		continue;
	if (r < 0)
		assert_int_equal(record_read(reader, &entry, &err), r);

	struct record_head end = record_reader_head(reader);
	record_reader_close(reader);
	if (head)
		*head = end;
	return r < 0 ? r : (int)end.events;
}

/* Writes three events, reads them into `text`, and returns a descriptor for changing them. */
static int three_events(char text[static 1024], size_t *len)
{
	struct record *record = open_record();

	add(record, "a.test");
	add(record, "\x1b[2J\n\xff");
	add(record, "c.test");
	assert_int_equal(record_flush(record, &err), 0);
	record_close(record);

	int fd = openat(fx.run.fd, RECORD_FILE, O_RDWR | O_CLOEXEC);
	ssize_t n = read(fd, text, 1024);
	assert_in_range(n, 300, 1000);
	*len = (size_t)n;
	return fd;
}

TEST(what_is_flushed_is_read_back)
{
	struct record *record = open_record();
	struct record_head head;

	add(record, "a.test");
	assert_int_equal(read_all(NULL), 0);
	assert_int_equal(record_head(record).events, 0);
	for (int i = 1; i < 5000; i++)
		add(record, "b.test");
	assert_in_range(read_all(NULL), 4000, 4999); /* the queue is bounded */
	assert_int_equal(record_flush(record, &err), 0);
	assert_int_equal(read_all(&head), 5000);
	assert_string_equal(head.hash, record_head(record).hash);
	record_close(record);
}

TEST(any_changed_byte_breaks_the_chain_or_moves_its_head)
{
	struct record_head good, head;
	char text[1024];
	size_t len;
	AUTO_CLOSE int fd = three_events(text, &len);
	const char *last_line = (char *)memrchr(text, '\n', len - 1) + 1;

	assert_int_equal(read_all(&good), 3);
	for (size_t i = 0; i < len; i++) {
		char changed = (char)(text[i] ^ 1);

		assert_int_equal(pwrite(fd, &changed, 1, (off_t)i), 1);
		if (read_all(&head) >= 0) {
			assert_true(text + i >= last_line);
			assert_string_not_equal(head.hash, good.hash);
		}
		assert_int_equal(pwrite(fd, text + i, 1, (off_t)i), 1);
	}
}

TEST(a_reader_follows_a_file_cut_at_every_length)
{
	struct record_reader *reader = NULL;
	struct record_entry entry;
	char text[1024];
	size_t len;
	AUTO_CLOSE int fd = three_events(text, &len);

	assert_int_equal(ftruncate(fd, 0), 0);
	assert_int_equal(record_reader_open(&reader, &fx.run, &err), 0);
	for (size_t i = 0; i < len; i++) {
		assert_int_equal(pwrite(fd, text + i, 1, (off_t)i), 1);
		if (text[i] == '\n')
			assert_int_equal(record_read(reader, &entry, &err), 1);
		assert_int_equal(record_read(reader, &entry, &err), 0);
		assert_int_equal(record_reader_torn(reader), text[i] != '\n');
	}
	assert_int_equal(record_reader_head(reader).events, 3);
	record_reader_close(reader);
}

TEST(another_runs_record_and_endless_lines_are_refused)
{
	char text[1024];
	size_t len;
	AUTO_CLOSE int fd = three_events(text, &len);

	assert_int_equal(ftruncate(fd, (off_t)1 << 32), 0);
	assert_error(read_all(NULL), EBADMSG, ":4: the record is damaged: the line is too long");
	fx.run.id[0] ^= 1;
	assert_error(read_all(NULL), EBADMSG, "another run");
}

TEST(a_short_write_sticks)
{
	struct record *record = open_record();
	struct rlimit saved;

	add(record, "a.test");
	assert_int_equal(record_flush(record, &err), 0);
	assert_true(signal(SIGXFSZ, SIG_IGN) != SIG_ERR && getrlimit(RLIMIT_FSIZE, &saved) == 0);
	assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 250, saved.rlim_max }), 0);
	add(record, "b.test");
	int r = record_flush(record, &err);
	assert_int_equal(setrlimit(RLIMIT_FSIZE, &saved), 0);
	assert_error(r, EFBIG, "cannot write the record");

	add(record, "c.test");
	assert_error(record_flush(record, &err), EFBIG, "cannot write the record");
	assert_int_equal(record_head(record).events, 1);
	assert_int_equal(read_all(NULL), 1);
	record_close(record);
}

static void assert_refused(json_t *event, int code, const char *words)
{
	struct record *record = open_record();

	add(record, "before.test");
	record_add(record, event);
	add(record, "after.test");
	assert_error(record_flush(record, &err), code, words);
	assert_int_equal(read_all(NULL), 1);
	assert_int_equal(unlinkat(fx.run.fd, RECORD_FILE, 0), 0);
	record_close(record);
	json_decref(event);
}

TEST(a_bad_event_sticks_and_spoils_nothing)
{
	AUTO_FREE char *huge = xcalloc(RECORD_LINE_MAX + 1, 1);

	memset(huge, 'x', RECORD_LINE_MAX);
	assert_refused(NULL, EBADMSG, "kind");
	assert_refused(json_pack("{si}", "event", 1), EBADMSG, "kind");
	assert_refused(json_pack("{ss}", "event", "novel"), EBADMSG, "kind");
	assert_refused(json_pack("{ss si si}", "event", "lost", "count", 1, "seq", 1), EBADMSG,
		       "lost event with an unknown field");
	assert_refused(json_pack("{ss}", "event", "lost"), EBADMSG, "a bad count");
	assert_refused(event_about(json_integer(1)), EBADMSG, "a bad target");
	assert_refused(event_about(json_string_nocheck("\xff")), EINVAL, "valid JSON");
	assert_refused(event_about(json_string(huge)), EMSGSIZE, "the limit is");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		WITH_STATE(what_is_flushed_is_read_back),
		WITH_STATE(any_changed_byte_breaks_the_chain_or_moves_its_head),
		WITH_STATE(a_reader_follows_a_file_cut_at_every_length),
		WITH_STATE(another_runs_record_and_endless_lines_are_refused),
		WITH_STATE(a_short_write_sticks),
		WITH_STATE(a_bad_event_sticks_and_spoils_nothing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
