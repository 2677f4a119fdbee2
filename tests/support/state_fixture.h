/* A throwaway state directory with one live run, for the tests of evidence/. */
#pragma once

#include <fcntl.h>
#include <ftw.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/json.h"
#include "evidence/runs.h"

#include "tests/support/unit.h"

struct fixture {
	char top[32]; /* the working directory */
	struct state state;
	struct run run;
};

static struct fixture fx;
static struct error err;

static inline int make_run(struct run *run, const char *group, const char *name)
{
	char *const command[] = { "echo", "caf\xc3\xa9 \xff", NULL };
	AUTO_FREE char *cwd = getcwd(NULL, 0);
	struct run_request request = { command, cwd, name, group, "[limits]\nwall = 1h\n" };

	return run_create(run, &fx.state, &request, &err);
}

static inline int set_up(void **unused)
{
	(void)unused;
	fx = (struct fixture){ "/tmp/agentrun-test-XXXXXX", STATE_INIT, RUN_INIT };
	if (!mkdtemp(fx.top) || chdir(fx.top) < 0 || setenv("AGENTRUN_HOME", "a/state", 1) < 0 ||
	    state_open(&fx.state, true, &err) < 0)
		return -1;
	return make_run(&fx.run, NULL, NULL);
}

static inline int remove_entry(const char *path, const struct stat *st, int type, struct FTW *at)
{
	(void)st, (void)type, (void)at;
	return remove(path);
}

static inline int remove_tree(const char *path)
{
	return nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static inline int tear_down(void **unused)
{
	(void)unused;
	run_close(&fx.run);
	state_close(&fx.state);
	return chdir("/") < 0 ? -1 : remove_tree(fx.top);
}

#define TEST(name) static void name(void **unused __attribute__((unused)))
#define WITH_STATE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

#define assert_error(call, code, words)                                                            \
	do {                                                                                       \
		assert_int_equal(call, -(code));                                                   \
		if (!strstr(err.text, words))                                                      \
			assert_string_equal(err.text, words);                                      \
	} while (0)
