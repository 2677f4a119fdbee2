#include <stdio.h>
#include <sys/resource.h>

#include "tests/support/scratch.h"

#define DEPTH 2000

static int copy(const char *from, const char *to, const struct tree_copy_options *options)
{
	AUTO_CLOSE int source = open(from, O_PATH | O_CLOEXEC);

	return tree_copy(source, AT_FDCWD, to, options, NULL);
}

static void copy_keeps_modes_times_links_and_holes(void **state)
{
	shell("mkdir -p a/sub/secret; cd a; echo x > file; ln file sub/twin; ln -s /etc link;"
	      "mkfifo fifo; echo y > tool; chmod 4751 tool; touch -d 2001-02-03 file sub;"
	      "truncate -s 64M sparse; echo end >> sparse; chmod 555 sub");
	assert_int_equal(copy("a", "b",
			      &(struct tree_copy_options){
				      .omit = &(struct strv){ (char *[]){ "sub/secret" }, 1 } }),
			 0);
	shell("cd b; test file -ef sub/twin; test ! file -ef ../a/file; cmp file ../a/file;"
	      "test $(readlink link) = /etc; test ! -e fifo; test ! -e sub/secret;"
	      "test $(stat -c %a tool) = 751; test $(stat -c %a sub) = 555;"
	      "test $(date -r file +%Y) = 2001; test $(date -r sub +%Y) = 2001;"
	      "test $(tail -c 4 sparse) = end; test $(stat -c %b sparse) -lt 1000");
}

static void remove_follows_no_symlink(void **state)
{
	shell("mkdir -p a/closed/in kept; touch kept/file a/closed/in/file; ln -s ../kept a/link;"
	      "ln -s kept link; chmod 0 a/closed/in a/closed a");
	assert_int_equal(tree_remove(AT_FDCWD, "a", NULL), 0);
	assert_int_equal(tree_remove(AT_FDCWD, "link", NULL), 0);
	assert_int_equal(tree_remove(AT_FDCWD, "never there", NULL), 0);
	shell("test $(ls) = kept; test -e kept/file");
}

static int note_depth(const struct tree_entry *entry, void *deepest)
{
	*(size_t *)deepest = MAX(*(size_t *)deepest, entry->depth);
	return 0;
}

static void depth_costs_no_descriptors(void **state)
{
	const struct tree_visitor visitor = { .visit = note_depth };
	struct rlimit usual, few;
	size_t deepest = 0;

	for (int i = 0; i <= DEPTH; i++)
		assert_int_equal(mkdir("deep", 0700) || chdir("deep"), 0);
	assert_int_equal(chdir(*state), 0);
	assert_int_equal(getrlimit(RLIMIT_NOFILE, &usual), 0);
	few = (struct rlimit){ 32, usual.rlim_max };
	assert_int_equal(setrlimit(RLIMIT_NOFILE, &few), 0);

	assert_int_equal(copy("deep", "copy", &(struct tree_copy_options){ 0 }), 0);
	assert_int_equal(tree_walk(AT_FDCWD, "copy", -1, &visitor, &deepest, NULL), 0);
	assert_int_equal(deepest, DEPTH);
	assert_int_equal(tree_remove(AT_FDCWD, "copy", NULL), 0);
	assert_int_equal(access("copy", F_OK), -1);
	assert_int_equal(setrlimit(RLIMIT_NOFILE, &usual), 0);
}

static int move_away(const struct tree_entry *entry, void *arg)
{
	return entry->depth == 2 ? rename("a/sub", "elsewhere/sub") : 0;
}

static void a_moved_folder_does_not_lead_the_walk_out(void **state)
{
	const struct tree_visitor visitor = { .visit = move_away };

	shell("mkdir -p a/sub elsewhere; touch a/sub/file");
	assert_int_equal(tree_walk(AT_FDCWD, "a", -1, &visitor, NULL, NULL), -ESTALE);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(copy_keeps_modes_times_links_and_holes),
		scratch_test(remove_follows_no_symlink),
		scratch_test(depth_costs_no_descriptors),
		scratch_test(a_moved_folder_does_not_lead_the_walk_out),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
