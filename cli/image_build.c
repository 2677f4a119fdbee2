/* agentrun image build, commit and prune */
#include <fcntl.h>
#include <string.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/io.h"
#include "base/json.h"
#include "base/lines.h"
#include "base/progress.h"
#include "base/text.h"
#include "cli/build_sandbox.h"
#include "cli/default_users.h"
#include "cli/image.h"
#include "cli/output.h"
#include "cli/policy_options.h"
#include "cli/store.h"
#include "store/image/build/dockerfile.h"
#include "store/image/reference.h"
#include "store/image/registry_check.h"

#define DEFAULT_POLICY "build"
#define SECRET_MAX (1U << 20)

static struct build_request request;
static struct build_sandboxes sandboxes;
static struct strv tags;
static json_t *args, *labels, *secrets, *config_changes;
static bool default_policy = true, guard_pulls;
static const char *account_file;
static int account_fd = -1;
static struct strv pulls;
static struct error no_users; /* why the steps cannot have real users */

static void put(json_t **object, const char *name, json_t *value)
{
	*object = *object ?: json_object();
	json_object_set_new(*object, name, value);
}

/* An image's name, or a reference as Docker takes it. */
static int check_name(const char *name, struct error *err)
{
	AUTO_REFERENCE struct reference reference = { 0 };
	const char *c = name;

	while (ascii_is_alnum(*c) || (c > name && *c && strchr("._-", *c)))
		c++;
	return c > name && !*c ? 0 : reference_parse(&reference, name, err);
}

static int add_tag(const struct command_option *option, const char *value, struct error *err)
{
	strv_push(&tags, value);
	return check_name(value, err);
}

/* A build argument with no value is taken from the environment. */
static int add_pair(const struct command_option *option, const char *value, struct error *err)
{
	const bool label = strcmp(option->name, "label") == 0;
	AUTO_FREE char *name = xstrndup(value, strcspn(value, "="));
	const char *text = value[strlen(name)] ? value + strlen(name) + 1 :
			   label	       ? "" :
						 getenv(name);

	if (!*name || !dockerfile_is_utf8(name) || (text && !dockerfile_is_utf8(text)))
		return command_misuse(err, "--%s takes NAME=VALUE, in UTF-8", option->name);
	if (text)
		put(label ? &labels : &args, name, json_string(text));
	return 0;
}

static int read_secret(const char *id, const char *file, const char *variable, struct error *err)
{
	AUTO_BUF struct buf value = { 0 };

	if (file && read_file(AT_FDCWD, file, SECRET_MAX, &value) < 0)
		return fail_errno(err, "--secret id=%s: cannot read %s", id, file);
	if (!file && !getenv(variable))
		return fail(err, ENOENT, "--secret id=%s: %s is not set", id, variable);
	if (!file)
		buf_add_str(&value, getenv(variable));
	put(&secrets, id, json_stringn_nocheck(buf_str(&value), value.len));
	return 0;
}

static int add_secret(const struct command_option *option, const char *text, struct error *err)
{
	AUTO_FREE char *copy = xstrdup(text);
	const char *id = NULL, *source = NULL, *variable = NULL, *type = "file";
	const struct {
		const char *prefix, **value;
	} keys[] = { { "id=", &id },
		     { "src=", &source },
		     { "source=", &source },
		     { "env=", &variable },
		     { "type=", &type } };
	bool known = true;

	for (char *rest = copy, *field; known && (field = strsep(&rest, ","));) {
		size_t i = 0;

		while (i < ARRAY_LEN(keys) && !text_after(field, keys[i].prefix))
			i++;
		if ((known = i < ARRAY_LEN(keys)))
			*keys[i].value = text_after(field, keys[i].prefix);
	}
	if (!known || !id || (source && variable) || !command_is_among(type, "file env"))
		return command_misuse(err, "--secret takes id=ID,src=FILE or id=ID,env=VARIABLE");
	if (variable || !source || strcmp(type, "env") == 0)
		return read_secret(id, NULL, variable ?: source ?: id, err);
	return read_secret(id, source, NULL, err);
}

const struct command_option image_build_options[] = {
	{ "tag", "NAME", "store the image under this name; repeats", 't', .set = add_tag },
	{ "file", "FILE", "the Dockerfile, if not DIR's; '-' is standard input", 'f',
	  .text = &request.file },
	{ "build-arg", "NAME[=VALUE]", "give an ARG its value", .set = add_pair },
	{ "target", "STAGE", "build this stage, and not the last", .text = &request.target },
	{ "label", "NAME=VALUE", "add a label to the image", .set = add_pair },
	{ "secret", "id=ID,src=FILE", "offer a secret to RUN --mount; env=NAME takes a variable",
	  .set = add_secret },
	{ "no-cache", NULL, "run every step again", .flag = &request.no_cache },
	{ "pull", NULL, "pull the base images even if they are stored", .flag = &request.pull },
	{ "guard-pulls", NULL, "pull from no registry that the policy denies",
	  .flag = &guard_pulls },
	{ "account", "FILE", "write what it ran and pulled there, even if it fails",
	  .text = &account_file },
	{ .include = policy_options },
	{ 0 },
};

/* Whether a flag sets the key of that full name, in whichever spelling. */
static bool sets_key(const struct policy_flag *flag, const char *key)
{
	const char *name = flag->key ?: flag->arg;
	const char *rest = text_after_nocase(blanks_skip(name), key);

	return !policy_flag_is_file(flag) && rest && strchr("=", *blanks_skip(rest));
}

static void warn_of_overruled(const struct policy_flag *flag)
{
	static const char *const keys[] = { "sandbox.root", "sandbox.user", "sandbox.cwd",
					    "files.workspace" };

	for (size_t i = 0; i < ARRAY_LEN(keys); i++)
		if (sets_key(flag, keys[i]))
			say("warning: --set %s has no effect, since the Dockerfile decides that",
			    keys[i]);
}

/* A policy can turn real users off, but the flags that come last say what every build needs. */
static int resolve_policy(struct policy **policy, struct error *err)
{
	static const char *const needs[] = { "sandbox.user=root", "sandbox.cwd=/",
					     "files.workspace=none" };
	struct policy_flags *flags = &policy_flags_given;
	int r;

	for (size_t i = 0; i < flags->n; i++) {
		warn_of_overruled(&flags->v[i]);
		if (policy_flag_is_file(&flags->v[i]) || sets_key(&flags->v[i], "network.allow"))
			default_policy = false;
	}
	if (default_policy)
		policy_flags_prepend(flags, DEFAULT_POLICY);
	for (size_t i = 0; i < ARRAY_LEN(needs); i++)
		ARRAY_PUSH(flags->v, flags->n, (struct policy_flag){ "set", NULL, needs[i] });
	*policy = policy_new(NULL);
	(*policy)->sandbox.users = CHOICE_UNSET;
	r = policy_flags_apply(flags, *policy, err);
	if (r == 0)
		default_users(*policy, &no_users);
	return r;
}

/* A step that ran under one policy does not stand in for a run under another. Limits aside. */
static char *describe_conditions(const struct policy *policy)
{
	const struct policy_mounts *const lists[] = { &policy->files.read, &policy->files.cache,
						      &policy->files.write };
	AUTO_FREE char *network = policy_canonical(policy);
	AUTO_BUF struct buf text = { 0 };
	char hex[SHA256_HEX + 1];

	buf_printf(&text, "%d %s", policy->sandbox.users, network);
	for (size_t i = 0; i < policy->env.set.n; i++)
		buf_printf(&text, "%s%c", policy->env.set.v[i], 0);
	for (size_t i = 0; i < policy->env.pass.n; i++)
		buf_printf(&text, "%s%c", policy->env.pass.v[i], 0);
	for (size_t i = 0; i < ARRAY_LEN(lists); i++)
		for (size_t k = 0; k < lists[i]->n; k++)
			buf_printf(&text, "%s%c%s%c", lists[i]->v[k].source, 0,
				   lists[i]->v[k].inside, 0);
	for (size_t i = 0; i < policy->files.hide.n; i++)
		buf_printf(&text, "hide %s%c", policy->files.hide.v[i].path, 0);
	for (size_t i = 0; i < policy->sandbox.devices.n; i++)
		buf_printf(&text, "device %s%c", policy->sandbox.devices.v[i], 0);
	buf_printf(&text, "seccomp %s", policy->sandbox.seccomp);
	sha256_hex(text.data, text.len, hex);
	return xstrdup(hex);
}

static int run_job(const struct build_job *job, struct error *err)
{
	if (default_policy && !sandboxes.runs.n && !request.quiet)
		say("this build may reach the public internet (policy `" DEFAULT_POLICY
		    "`); -p or --allow chooses another policy");
	if (job->image && *no_users.text && sandboxes.policy->sandbox.users == SANDBOX_USERS_ONE) {
		say("the steps have one uid, so a chown in them has no effect: %s", no_users.text);
		*no_users.text = '\0';
	}
	return build_sandbox_run(&sandboxes, job, err);
}

static json_t *account(const struct policy *policy)
{
	char hash[POLICY_HASH_MAX];

	policy_egress_hash(policy, hash);
	return json_pack("{ss? so si so sI ss}", "group", sandboxes.runs.n ? sandboxes.group : NULL,
			 "runs", sandboxes.runs.n ? json_from_argv(sandboxes.runs.v) : json_array(),
			 "denials", sandboxes.denials, "pulls",
			 pulls.n ? json_from_argv(pulls.v) : json_array(), "cached",
			 (json_int_t)request.n_cached, "egress_hash", hash);
}

static void print_built(const struct snapshot *image, const struct policy *policy)
{
	AUTO_FREE char *name = image_stored_name(tags.v[0]);
	json_t *facts;

	if (!store_prints_json()) {
		puts(image->digest);
		return;
	}
	facts = json_pack("{ss ss}", "name", text_after(name, POLICY_IMAGE), "digest",
			  image->digest);
	json_object_update_new(facts, account(policy));
	command_print_json_line(facts);
}

/* It is written anew after each thing that it tells of, since a signal may end the build. */
static void write_account(void)
{
	AUTO_JSON json_t *facts = account_fd < 0 ? NULL : account(sandboxes.policy);

	if (facts && (ftruncate(account_fd, 0) < 0 || json_dumpfd(facts, account_fd, 0) < 0))
		say("warning: cannot write %s: %s", account_file, strerror(errno));
}

static int admit_pull(const char *reference, struct error *err)
{
	int r = guard_pulls ? registry_check(reference, sandboxes.policy, err) : 0;

	if (r == 0)
		strv_push(&pulls, reference);
	write_account();
	return r;
}

int image_build_command(struct invocation *call, struct error *err)
{
	AUTO_SNAPSHOT struct snapshot image = SNAPSHOT_INIT;
	AUTO_POLICY struct policy *policy = NULL;
	AUTO_FREE char *conditions = NULL;
	int r;

	if (!tags.n)
		return command_misuse(err, "the image needs a name: pass -t NAME");
	r = reserve_standard_fds(err) ?: resolve_policy(&policy, err);
	if (r == 0 && account_file &&
	    (account_fd = open(account_file, O_WRONLY | O_APPEND | O_CREAT | O_TRUNC | O_CLOEXEC,
			       0666)) < 0)
		return fail_errno(err, "cannot write %s", account_file);
	r = r ?: image_continue_in_child(call->state.path, err);
	if (r != 0)
		return r;
	request.state = call->state.path;
	request.context = call->operands[0];
	request.args = args;
	request.labels = labels;
	request.secrets = secrets;
	request.conditions = conditions = describe_conditions(policy);
	request.run = run_job;
	request.admit_pull = admit_pull;
	request.quiet = sandboxes.quiet = progress_is_muted();
	sandboxes.policy = policy;
	sandboxes.after_each = write_account;
	r = image_build(&image, &request, err);
	for (size_t i = 0; r == 0 && i < tags.n; i++) {
		AUTO_FREE char *name = image_stored_name(tags.v[i]);

		r = image_tag(request.state, &image, name, tags.v[i], err);
	}
	if (sandboxes.runs.n && !request.quiet)
		say("`agentrun ps -a --group %s` lists the records of the steps", sandboxes.group);
	write_account();
	if (r == 0)
		print_built(&image, policy);
	return r;
}

static int read_config(const struct command_option *option, const char *file, struct error *err)
{
	json_error_t why;
	json_t *given = json_load_file(file, 0, &why);

	json_decref(config_changes);
	config_changes = given;
	if (!json_is_object(given))
		return fail(err, EINVAL, "--config %s: %s", file,
			    given ? "it is not an object" : why.text);
	return 0;
}

const struct command_option image_commit_options[] = {
	{ "config", "FILE", "JSON whose members replace those of the OCI configuration",
	  .set = read_config },
	{ 0 },
};

static int commit(const struct run *run, const char *state, const char *given, struct error *err)
{
	AUTO_CLOSE int files = kernel_open(run->fd, "files", O_PATH | O_DIRECTORY, 0);
	AUTO_FREE char *name = image_stored_name(given);
	AUTO_SNAPSHOT struct snapshot image = SNAPSHOT_INIT;
	AUTO_RUN_LAYER struct run_layer layer = { 0 };
	AUTO_STRV struct strv left_out = { 0 };
	int r;

	if (files < 0)
		return fail(err, ENOENT, "it has no files");
	r = run_layer_open(&layer, files, run_status(run) == RUN_LIVE, err);
	r = r ?: run_layer_commit(&image, state, NULL, &layer, config_changes, &left_out, err);
	/* A run that ends removes its layer, perhaps while that was being read. */
	if (r == 0 && layer.live && !run_layer_is_whole(&layer, run_status(run) == RUN_LIVE))
		return fail(err, ESHUTDOWN, "it ended meanwhile, and its root is gone");
	r = r ?: image_tag(state, &image, name, given, err);
	for (size_t i = 0; r == 0 && !progress_is_muted() && i < left_out.n; i++)
		say("%s is a mount, and not in the image", left_out.v[i]);
	if (r == 0)
		store_print_stored(text_after(name, POLICY_IMAGE), &image);
	return r;
}

int image_commit_command(struct invocation *call, struct error *err)
{
	struct run run = RUN_INIT;
	int r = check_name(call->operands[1], err) ?:
			run_find(&run, &call->state, call->operands[0], err);

	r = r ?: image_continue_in_child(call->state.path, err);
	if (r == 0 && (r = commit(&run, call->state.path, call->operands[1], err)) < 0)
		error_prefix(err, "run %s", run.id);
	run_close(&run);
	return r;
}

int image_prune_command(struct invocation *call, struct error *err)
{
	size_t count = 0;
	int r = image_build_prune(call->state.path, &count, err);

	if (r == 0 && store_prints_json())
		command_print_json_line(json_pack("{sI}", "removed", (json_int_t)count));
	else if (r == 0)
		printf("removed: %zu entries of the build cache\n", count);
	return r;
}
