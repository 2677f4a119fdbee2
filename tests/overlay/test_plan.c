#include <string.h>

#include "base/path.h"
#include "overlay/mount/mask.h"
#include "tests/support/scratch.h"

struct planned {
	struct policy *policy;
	struct strv secrets;
	char *state_dir, *run_dir;
	struct root *root;
	struct error err;
};

static void planned_free(struct planned *p)
{
	root_free(p->root);
	policy_free(p->policy);
	strv_free(&p->secrets);
	free(p->state_dir);
	free(p->run_dir);
}
#define AUTO_PLANNED __attribute__((cleanup(planned_free)))

/* Plans a run in TOP/work with one setting, and TOP/links/keys/key as a secret. */
static int plan(struct planned *p, const char *top, const char *setting)
{
	static const struct account account = { .name = "me", .home = "/usr/sbin" };
	AUTO_FREE char *cwd = path_join(top, "work");
	struct root_request request = { .account = &account, .secrets = &p->secrets };

	shell("rm -rf state; mkdir -p state/run work keys links; touch keys/key;"
	      "ln -sfn ../keys links/keys");
	request.policy = p->policy = policy_new(&(struct policy_places){ .cwd = cwd });
	request.state_dir = p->state_dir = path_join(top, "state");
	request.run_dir = p->run_dir = path_join(top, "state/run");
	strv_take(&p->secrets, path_join(top, "links/keys/key"));
	assert_int_equal(policy_set(p->policy, setting, &p->err), 0);
	assert_int_equal(policy_finish(p->policy, &p->err), 0);
	return root_plan(&request, &p->root, &p->err);
}

static void a_secret_can_be_neither_mounted_nor_replaced(void **state)
{
	static const char *const cases[][2] = {
		{ "files.read=../keys/key", "is never visible" },
		{ "files.cache=../links/keys/key", "is never visible" },
		{ "files.write=../keys", "could replace the secret" },
		{ "files.write=../links", "could replace the secret" },
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		AUTO_PLANNED struct planned p = { 0 };

		assert_int_equal(plan(&p, *state, cases[i][0]), -EPERM);
		assert_non_null(strstr(p.err.text, cases[i][1]));
		shell("test ! -e state/run/files");
	}
}

static void a_secret_is_hidden_in_a_mount_above_it(void **state)
{
	AUTO_PLANNED struct planned p = { 0 };
	AUTO_STRV struct strv hidden = { 0 };

	assert_int_equal(plan(&p, *state, "files.read=.. -> /all"), 0);
	mask_hidden_in(p.root, plan_find(p.root, "/all"), &hidden);
	assert_int_equal(hidden.n, 2);
	assert_string_equal(hidden.v[0], "keys/key");
	assert_string_equal(hidden.v[1], "state");
}

static void a_system_accounts_home_covers_nothing(void **state)
{
	AUTO_PLANNED struct planned p = { 0 };

	assert_int_equal(plan(&p, *state, "files.workspace=none"), 0);
	assert_string_equal(root_home(p.root), "/home/agent");
	assert_string_equal(root_cwd(p.root), "/home/agent");
	assert_true(strv_contains(root_writable(p.root), "/home/agent"));
	assert_false(strv_contains(root_writable(p.root), "/etc"));
}

static void a_source_that_is_swapped_after_planning_is_refused(void **state)
{
	AUTO_PLANNED struct planned p = { 0 };

	shell("mkdir data");
	assert_int_equal(plan(&p, *state, "files.read=../data -> /data"), 0);
	shell("mv data old; ln -s keys data");
	assert_int_equal(plan_open_source(plan_find(p.root, "/data"), NULL), -ELOOP);
	shell("rm data; mv keys data");
	assert_int_equal(plan_open_source(plan_find(p.root, "/data"), NULL), -ESTALE);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(a_secret_can_be_neither_mounted_nor_replaced),
		scratch_test(a_secret_is_hidden_in_a_mount_above_it),
		scratch_test(a_system_accounts_home_covers_nothing),
		scratch_test(a_source_that_is_swapped_after_planning_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
