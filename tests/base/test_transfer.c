/* The receiver of a copy, against streams that no honest sender makes. */
#include <string.h>

#include "base/io.h"
#include "base/transfer.h"
#include "tests/support/scratch.h"

static void add_entry(struct buf *stream, char kind, const char *name)
{
	const char header[16] = { kind, (char)strlen(name), 0x0f, (char)0xff }; /* mode 07777 */

	buf_add(stream, header, sizeof(header));
	buf_add_str(stream, name);
}

static void add_contents(struct buf *stream, const char *text)
{
	buf_add(stream, (char[4]){ [3] = (char)strlen(text) }, 4);
	buf_add_str(stream, text);
	buf_add(stream, (char[4]){ 0 }, 4);
}

static int unpack(const struct buf *stream, size_t len)
{
	AUTO_CLOSE int fd = memory_file("stream", stream->data, len);

	return transfer_unpack(fd, ".", "out", NULL);
}

static int unpack_file_named(const char *name)
{
	AUTO_BUF struct buf stream = { 0 };

	add_entry(&stream, 'd', "");
	add_entry(&stream, 'f', name);
	add_contents(&stream, "text");
	add_entry(&stream, 'e', "");
	return unpack(&stream, stream.len);
}

static void test_a_name_is_one_step_down(void **state)
{
	static const char *const bad[] = { "", ".", "..", "../escaped", "a/b" };

	for (size_t i = 0; i < ARRAY_LEN(bad); i++)
		assert_int_equal(unpack_file_named(bad[i]), -EBADMSG);
	assert_int_equal(unpack_file_named("good"), 0);
	shell("test \"$(find . -type f)\" = ./out/good; test -z \"$(find . -perm /7000)\"");
}

static void test_a_link_of_the_same_stream_is_not_followed(void **state)
{
	AUTO_BUF struct buf stream = { 0 };

	shell("mkdir victim");
	add_entry(&stream, 'd', "");
	add_entry(&stream, 'l', "name");
	add_contents(&stream, "../victim");
	add_entry(&stream, 'd', "name");
	add_entry(&stream, 'f', "file");
	add_contents(&stream, "text");
	add_entry(&stream, 'e', "");
	add_entry(&stream, 'e', "");
	assert_int_equal(unpack(&stream, stream.len), 0);
	shell("test -f out/name/file; rmdir victim");
}

static void test_a_stream_cut_anywhere_fails(void **state)
{
	AUTO_CLOSE int fd = memory_file("stream", "", 0);
	AUTO_BUF struct buf stream = { 0 };

	shell("mkdir -p in/dir; echo text >in/dir/file; ln -s dir in/link");
	assert_int_equal(transfer_pack(fd, "in", NULL), 0);
	assert_int_equal(lseek(fd, 0, SEEK_SET), 0);
	assert_int_equal(read_all(fd, 4096, &stream), 0);
	for (size_t len = 0; len < stream.len; len++)
		assert_int_equal(unpack(&stream, len), -EPIPE);
	assert_int_equal(unpack(&stream, stream.len), 0);
	shell("diff -r in out");
}

static void test_depth_and_chunks_are_bounded(void **state)
{
	AUTO_BUF struct buf deep = { 0 }, wide = { 0 };

	add_entry(&wide, 'f', "");
	buf_add(&wide, "\0\1\0\1", 4);
	assert_int_equal(unpack(&wide, wide.len), -EBADMSG);
	shell("rm out");
	for (int i = 0; i < 200; i++)
		add_entry(&deep, 'd', i ? "d" : "");
	assert_int_equal(unpack(&deep, deep.len), -ELOOP);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(test_a_name_is_one_step_down),
		scratch_test(test_a_link_of_the_same_stream_is_not_followed),
		scratch_test(test_a_stream_cut_anywhere_fails),
		scratch_test(test_depth_and_chunks_are_bounded),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
