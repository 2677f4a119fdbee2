/* agentrun docker */
#include <fcntl.h>
#include <string.h>

#include "base/account.h"
#include "base/alloc.h"
#include "base/install.h"
#include "base/io.h"
#include "base/json.h"
#include "base/path.h"
#include "base/text.h"
#include "cli/default_users.h"
#include "cli/policy_options.h"
#include "policy/warnings.h"
#include "protocol/docker.h"

static const char *socket_path, *group, *result_file, *build_policy;
static bool record, remove_runs, quiet;

static const struct command_option options[] = {
	{ .include = policy_options },
	{ "build-policy", "POLICY", "run the steps of builds under this one, such as `build`",
	  .text = &build_policy },
	{ "socket", "PATH", "listen there; with no COMMAND, until a signal comes",
	  .text = &socket_path },
	{ "group", "NAME", "name the containers' group", .text = &group },
	{ "result", "FILE", "write the summary as JSON", .text = &result_file },
	{ "record", NULL, "keep each container's jobs and traffic, for agentrun replay",
	  .flag = &record },
	{ "rm", NULL, "remove each run's record with its container", .flag = &remove_runs },
	{ "quiet", NULL, "print nothing of our own but errors", 'q', .flag = &quiet },
	{ 0 },
};

static int load_operator_policies(struct policy *policy, struct error *err)
{
	AUTO_FREE char *names = xstrdup(getenv("AGENTRUN_POLICY") ?: "");
	int r = 0;

	for (char *rest = names, *name; r == 0 && (name = strsep(&rest, ":"));)
		if (*name && (r = policy_load(policy, name, err)) < 0)
			error_prefix(err, "AGENTRUN_POLICY");
	return r;
}

/* What a container has under Docker, and on top of that the operator's choices. */
static int resolve(struct policy **out, struct error *err)
{
	static const char *const defaults[] = { "sandbox.user=root", "files.workspace=none",
						"limits.wall=none" };
	AUTO_POLICY struct policy *policy = policy_new(NULL);
	int r = 0;

	policy->sandbox.users = CHOICE_UNSET;
	policy->limits.on_memory = CHOICE_UNSET;
	for (size_t i = 0; r == 0 && i < ARRAY_LEN(defaults); i++)
		r = policy_set(policy, defaults[i], err);
	r = r ?: load_operator_policies(policy, err);
	r = r ?: policy_flags_apply(&policy_flags_given, policy, err);
	if (policy->limits.on_memory == CHOICE_UNSET)
		policy->limits.on_memory = policy->sandbox.kernel == SANDBOX_KERNEL_GVISOR ?
						   ON_MEMORY_ABORT :
						   ON_MEMORY_KILL;
	if (r == 0)
		*out = take_ptr(policy);
	return r;
}

static int check_many_users(struct error *err)
{
	struct account account = { 0 };
	int r = account_get(&account, err);

	if (r < 0)
		return r;
	account_make_root(&account);
	r = account_add_users(&account, err);
	account_free(&account);
	return r;
}

static int choose_policy(struct policy **policy, struct error *err)
{
	AUTO_STRV struct strv warnings = { 0 };
	struct error why_one;
	int r = resolve(policy, err);

	if (r != 0)
		return r;
	if ((*policy)->sandbox.users == SANDBOX_USERS_MANY && check_many_users(&why_one) < 0)
		return fail(err, EPERM, "sandbox.users = many: %s", why_one.text);
	if (default_users(*policy, &why_one) < 0)
		strv_take(&warnings,
			  xasprintf("containers have one user, so su, sshd and databases "
				    "may fail: %s",
				    why_one.text));
	policy_warn_of_void_guards(*policy, &warnings);
	for (size_t i = 0; i < warnings.n && !quiet; i++)
		say("warning: %s", warnings.v[i]);
	return 0;
}

static json_t *absolute(const char *path)
{
	AUTO_FREE char *cwd = getcwd(NULL, 0), *joined = NULL;

	if (path && *path != '/' && cwd)
		path = joined = path_join(cwd, path);
	return path ? json_from_exact(path) : NULL;
}

static void add_sources(json_t *settings, const struct policy *policy)
{
	for (size_t i = 0; i < policy->sources.n; i++)
		json_array_append_new(json_object_get(settings, "sources"),
				      json_from_exact(policy->sources.v[i]));
}

static int add_build_policy(json_t *settings, const struct policy *containers, struct error *err)
{
	AUTO_POLICY struct policy *policy = policy_new(NULL);
	AUTO_FREE char *text = NULL;
	int r = policy_set(policy, "sandbox.user=root", err) ?:
			policy_set(policy, "files.workspace=none", err);

	policy->sandbox.users = containers->sandbox.users;
	r = r ?: policy_load(policy, build_policy, err) ?: policy_finish(policy, err);
	add_sources(settings, policy);
	if (r < 0)
		error_prefix(err, "--build-policy");
	else
		json_object_set_new(settings, "build_policy",
				    json_from_exact(text = policy_format(policy)));
	return r;
}

static int add_policies(json_t *settings, const struct policy *policy, struct error *err)
{
	json_object_set_new(settings, "sources", json_array());
	add_sources(settings, policy);
	return build_policy ? add_build_policy(settings, policy, err) : 0;
}

static int execute_server(const struct policy *policy, char **command, struct error *err)
{
	AUTO_FREE char *text = policy_format(policy), *program = NULL;
	AUTO_JSON json_t *settings = json_pack(
		"{so s[s*s*] so* ss* so* sb sb}", "policy", json_from_exact(text), "flags",
		record ? "--record" : NULL, remove_runs ? "--rm" : NULL, "socket",
		absolute(socket_path), "group", group, "result", absolute(result_file), "quiet",
		quiet, "has_policy", policy_flags_given.n || getenv("AGENTRUN_POLICY"));
	int r = add_policies(settings, policy, err);
	AUTO_FREE char *dump = allocated(json_dumps(settings, JSON_COMPACT));
	AUTO_CLOSE int fd = memory_file("settings", dump, strlen(dump));
	AUTO_STRV struct strv argv = { 0 };

	if ((r = r ?: install_path(INSTALL_LIBEXEC DOCKER_PROGRAM, &program, err)) != 0)
		return r;
	strv_push(&argv, program);
	strv_take(&argv, xasprintf("%d", fd));
	while (*command)
		strv_push(&argv, *command++);
	if (fd >= 0 && fcntl(fd, F_SETFD, 0) == 0)
		execv(program, argv.v);
	return fail_errno(err, "cannot execute %s", program);
}

static int run(struct invocation *call, struct error *err)
{
	AUTO_POLICY struct policy *policy = NULL;
	int r;

	if (!*call->command && !socket_path)
		return command_misuse(err, "put a command after --, or give --socket PATH");
	if (record && remove_runs)
		return command_misuse(err, "--rm would remove what --record keeps");
	if (group && !index_valid_name(group))
		return command_misuse(err, "\"%s\" cannot be a group's name", group);
	r = reserve_standard_fds(err) ?: choose_policy(&policy, err);
	return r ?: execute_server(policy, call->command, err);
}

const struct command cmd_docker = {
	"docker",
	"-- COMMAND...\n--socket PATH",
	"Runs COMMAND on the host, with DOCKER_HOST set to a private Docker API. Each container is\n"
	"a sandbox under the policy, and ends with COMMAND at the latest.",
	run,
	.options = options,
	.takes_command = COMMAND_AFTER_DASHES,
	.notes = "Exit status: the command's; 125 if agentrun failed or refused.",
};
