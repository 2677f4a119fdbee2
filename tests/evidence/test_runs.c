#include <errno.h>
#include <glob.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "evidence/result.h"
#include "tests/support/state_fixture.h"

static void assert_finds(const char *what, const char *id)
{
	struct run run = RUN_INIT;

	assert_int_equal(run_find(&run, &fx.state, what, &err), 0);
	assert_string_equal(run.id, id);
	run_close(&run);
}

static int find(const char *what)
{
	struct run run = RUN_INIT;
	int r = run_find(&run, &fx.state, what, &err);

	run_close(&run);
	return r;
}

static enum run_status status_of(const char *what)
{
	struct run run = RUN_INIT;

	assert_int_equal(run_find(&run, &fx.state, what, &err), 0);
	enum run_status status = run_status(&run);
	run_close(&run);
	return status;
}

static size_t count_runs(void)
{
	glob_t found;

	assert_int_equal(glob("a/state/runs/*", 0, NULL, &found), 0);
	size_t n = found.gl_pathc;
	globfree(&found);
	return n;
}

/* Replaces the fixture's run, and returns a copy of the new id. */
static char *next_run(const char *group, const char *name)
{
	run_close(&fx.run);
	assert_int_equal(make_run(&fx.run, group, name), 0);
	return xstrdup(fx.run.id);
}

TEST(state_is_private)
{
	struct state state = STATE_INIT;
	struct stat st;

	assert_int_equal(stat("a/state", &st), 0);
	assert_int_equal(st.st_mode & 07777, 0700);
	assert_int_equal(chmod("a/state", 0720), 0);
	assert_error(state_open(&state, true, &err), EPERM, "chmod it to 700");
	assert_int_equal(chmod("a/state", 0702), 0);
	assert_error(state_open(&state, true, &err), EPERM, "other users can write");

	assert_int_equal(chmod("a/state", 0700), 0);
	if (geteuid() == 0 && chown("a/state", 1, 1) < 0)
		skip();
	setenv("AGENTRUN_HOME", geteuid() == 0 ? "a/state" : "/", 1);
	assert_error(state_open(&state, true, &err), EPERM, "another user");
}

static void assert_state_at(const char *below_top)
{
	AUTO_FREE char *expected = xasprintf("%s/%s", fx.top, below_top);
	struct state state = STATE_INIT;

	assert_error(state_open(&state, false, &err), ENOENT, "there are no runs");
	assert_int_equal(state_open(&state, true, &err), 0);
	assert_string_equal(state.path, expected);
	state_close(&state);
}

TEST(state_follows_the_environment)
{
	struct state state = STATE_INIT;

	setenv("AGENTRUN_HOME", "", 1);
	setenv("HOME", fx.top, 1);
	setenv("XDG_STATE_HOME", fx.top, 1);
	assert_state_at("agentrun");
	setenv("XDG_STATE_HOME", "relative", 1);
	assert_state_at(".local/state/agentrun");
	unsetenv("HOME");
	assert_error(state_open(&state, true, &err), EINVAL, "set AGENTRUN_HOME");
}

TEST(run_json_describes_the_run)
{
	AUTO_JSON json_t *object = NULL;
	AUTO_FREE char *id = next_run("lab", "web");

	assert_int_equal(run_load(&fx.run, "run.json", RUN_FORMAT, &object, &err), 0);
	assert_string_equal(json_get_text(object, "run", ""), id);
	assert_string_equal(json_get_text(object, "cwd", ""), fx.top);
	assert_string_equal(json_get_text(object, "name", ""), "web");
	assert_string_equal(json_get_text(object, "group", ""), "lab");
	assert_string_equal(
		json_string_value(json_array_get(json_object_get(object, "command"), 1)),
		"caf\xc3\xa9 \\xff");
	assert_error(run_load(&fx.run, "run.json", 2, &object, &err), EPROTO, "not in format 2");
}

TEST(last_is_per_directory_and_survives_removal)
{
	AUTO_FREE char *older = next_run(NULL, NULL);
	AUTO_FREE char *newer = next_run(NULL, NULL);
	AUTO_FREE char *newer_path = xstrdup(fx.run.path);

	assert_int_equal(chdir("a"), 0);
	assert_error(find("last"), ENOENT, "no run was started from");
	AUTO_FREE char *elsewhere = next_run(NULL, NULL);
	assert_finds("last", elsewhere);

	assert_int_equal(chdir(".."), 0);
	assert_finds("last", newer);
	assert_int_equal(remove_tree(newer_path), 0);
	assert_finds("last", older);
}

TEST(last_is_not_fooled_by_a_shared_slot)
{
	AUTO_FREE char *here = xstrdup(fx.run.id);

	assert_int_equal(chdir("a"), 0);
	AUTO_FREE char *elsewhere = next_run(NULL, NULL);
	assert_int_equal(chdir(".."), 0);

	AUTO_CLOSE int fd = openat(fx.state.fd, "last", O_WRONLY | O_CLOEXEC);
	for (off_t at = 0; at < 65536; at += 16)
		assert_int_equal(pwrite(fd, elsewhere, RUN_ID_LEN, at), RUN_ID_LEN);
	assert_finds("last", here);
}

TEST(ids_and_prefixes)
{
	assert_int_equal(remove_tree(fx.run.path), 0);
	assert_int_equal(mkdir("a/state/runs/abc000000001", 0700), 0);
	assert_int_equal(mkdir("a/state/runs/abd000000002", 0700), 0);
	assert_finds("abc000000001", "abc000000001");
	assert_finds("abd", "abd000000002");
	assert_error(find("ab"), ENOTUNIQ, "2 runs begin with 'ab'");

	const char *const none[] = { "", ".", "..", "../runs", "a/../b", "abe", "abc0000000011" };
	for (size_t i = 0; i < ARRAY_LEN(none); i++)
		assert_error(find(none[i]), ENOENT, "no run");

	AUTO_FREE char *named = next_run(NULL, "abd");
	assert_finds("abd", named);
}

TEST(live_names_are_unique_in_a_group)
{
	struct run second = RUN_INIT;
	AUTO_FREE char *first = next_run("one", "web");
	size_t before = count_runs();

	assert_error(make_run(&second, "one", "web"), EEXIST, first);
	assert_int_equal(count_runs(), before);
	assert_finds("web", first);

	AUTO_FREE char *other = next_run("two", "web");
	assert_finds("web", other); /* the live one */
	assert_finds("one/web", first);
	run_close(&fx.run);
	assert_error(find("web"), ENOTUNIQ, "2 groups");

	AUTO_FREE char *again = next_run("one", "web");
	assert_finds("one/web", again);
	AUTO_FREE char *bare = next_run(NULL, "web");
	run_close(&fx.run);
	assert_finds("web", bare);
}

TEST(bad_names_are_refused)
{
	const char *const bad[] = {
		"",
		"..",
		"a/b",
		"-x",
		"@",
		"a b",
		"caf\xc3\xa9",
		"a2345678901234567890123456789012345678901234567890123456789012345"
	};
	struct run run = RUN_INIT;

	for (size_t i = 0; i < ARRAY_LEN(bad); i++) {
		assert_error(make_run(&run, NULL, bad[i]), EINVAL, "--name");
		assert_error(make_run(&run, bad[i], "web"), EINVAL, "--group");
	}
	assert_error(make_run(&run, NULL, "last"), EINVAL, "newest run");
	assert_int_equal(count_runs(), 1);
}

TEST(one_of_many_wins_a_name)
{
	enum { RIVALS = 16 };
	int go[2], done[2], stay[2], won = 0;
	char byte;

	if (pipe(go) < 0 || pipe(done) < 0 || pipe(stay) < 0)
		fail_msg("cannot make pipes");
	for (int i = 0; i < RIVALS; i++) {
		if (fork() != 0)
			continue;
		struct run run = RUN_INIT;

		close(go[1]);
		close(stay[1]);
		byte = (char)(read(go[0], &byte, 1) == 0 ? -make_run(&run, "g", "web") : EIO);
		_exit(write(done[1], &byte, 1) != 1 || read(stay[0], &byte, 1) != 0);
	}
	close(go[1]);
	for (int i = 0; i < RIVALS; i++) {
		assert_int_equal(read(done[0], &byte, 1), 1);
		assert_true(byte == 0 || byte == EEXIST);
		won += byte == 0;
	}
	close(stay[1]);
	while (wait(NULL) > 0)
		continue;
	assert_int_equal(won, 1);
	assert_int_equal(count_runs(), 2);
}

TEST(a_fork_does_not_keep_a_dead_supervisor_live)
{
	int ready[2], stay[2];
	char byte = 0;

	if (pipe(ready) < 0 || pipe(stay) < 0)
		fail_msg("cannot make pipes");
	pid_t supervisor = fork();
	if (supervisor == 0) {
		struct run run = RUN_INIT;

		close(stay[1]);
		if (make_run(&run, NULL, "web") < 0)
			_exit(1);
		/* Asking about its own run must not cost it the lock. */
		byte = (char)status_of("web");
		if (fork() == 0 && write(ready[1], &byte, 1) != 1)
			_exit(1);
		_exit(read(stay[0], &byte, 1) != 0);
	}
	close(ready[1]);
	assert_int_equal(read(ready[0], &byte, 1), 1);
	assert_int_equal(byte, RUN_LIVE);
	assert_int_equal(status_of("web"), RUN_LIVE);

	assert_int_equal(kill(supervisor, SIGKILL), 0);
	assert_int_equal(waitpid(supervisor, NULL, 0), supervisor);
	assert_int_equal(status_of("web"), RUN_CRASHED);
	free(next_run(NULL, "web"));
	close(stay[1]);

	assert_int_equal(result_write(&(struct result){ 0 }, &fx.run, NULL, &err), 0);
	assert_int_equal(status_of("web"), RUN_FINISHED);
}

TEST(a_failure_leaves_no_run)
{
	struct run run = RUN_INIT;

	assert_true(unlink("a/state/last") == 0 && mkdir("a/state/last", 0700) == 0);
	assert_error(make_run(&run, NULL, "web"), EISDIR, "state/last");
	assert_int_equal(count_runs(), 1);
	assert_error(find("web"), ENOENT, "no run");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		WITH_STATE(state_is_private),
		WITH_STATE(state_follows_the_environment),
		WITH_STATE(run_json_describes_the_run),
		WITH_STATE(last_is_per_directory_and_survives_removal),
		WITH_STATE(last_is_not_fooled_by_a_shared_slot),
		WITH_STATE(ids_and_prefixes),
		WITH_STATE(live_names_are_unique_in_a_group),
		WITH_STATE(bad_names_are_refused),
		WITH_STATE(one_of_many_wins_a_name),
		WITH_STATE(a_fork_does_not_keep_a_dead_supervisor_live),
		WITH_STATE(a_failure_leaves_no_run),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
