/* A fresh working directory for each test, and a shell to set it up and look at it. */
#pragma once

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/tree.h"
#include "tests/support/unit.h"

#define scratch_test(test) cmocka_unit_test_setup_teardown(test, scratch_enter, scratch_leave)
#define shell(script) assert_int_equal(system("set -e; " script), 0) /* NOLINT(cert-env33-c) */

/* The state is the directory's real path. */
static inline int scratch_enter(void **state)
{
	char path[] = "/tmp/agentrun-unit-XXXXXX";

	if (!mkdtemp(path) || chdir(path) < 0)
		return -1;
	*state = getcwd(NULL, 0);
	return 0;
}

static inline int scratch_leave(void **state)
{
	AUTO_FREE char *path = *state;

	return chdir("/") < 0 ? -1 : tree_remove(AT_FDCWD, path, NULL);
}
