/* agentrun image */
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/subprocess.h"
#include "base/text.h"
#include "cli/image.h"
#include "cli/output.h"
#include "cli/store.h"
#include "policy/keys/files.h"
#include "policy/parse/quantity.h"
#include "store/image/import/import.h"
#include "store/image/owners_layer.h"
#include "store/image/pull/pull.h"
#include "store/image/reference.h"

static const char *ref, *pull_name;
static struct pull_request request;

static _Noreturn void end_like(int status)
{
	sigset_t none;

	sigemptyset(&none);
	if (WIFSIGNALED(status) && signal(WTERMSIG(status), SIG_DFL) != SIG_ERR &&
	    sigprocmask(SIG_SETMASK, &none, NULL) == 0)
		(void)raise(WTERMSIG(status));
	_exit(WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status));
}

/* Each layer of an image holds up to three descriptors. */
static void allow_many_files(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
		(void)setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max });
}

int image_continue_in_child(const char *state, struct error *err)
{
	static const int endings[] = { SIGINT, SIGTERM, SIGHUP };
	sigset_t awaited, before;
	int status = 0;
	pid_t pid;

	sigemptyset(&awaited);
	sigaddset(&awaited, SIGCHLD);
	for (size_t i = 0; i < ARRAY_LEN(endings); i++)
		sigaddset(&awaited, endings[i]);
	(void)signal(SIGCHLD, SIG_DFL);
	(void)signal(SIGXFSZ, SIG_IGN); /* a write past `ulimit -f` then fails with a reason */
	allow_many_files();
	sigprocmask(SIG_BLOCK, &awaited, &before);
	pid = subprocess_fork(&(struct subprocess){ .death_signal = SIGKILL }, err);
	if (pid <= 0) {
		sigprocmask(SIG_SETMASK, &before, NULL);
		return pid;
	}
	while (waitpid(pid, &status, WNOHANG) == 0) {
		const int received = sigwaitinfo(&awaited, NULL);

		if (received > 0 && received != SIGCHLD)
			(void)kill(pid, received);
	}
	if (WIFSIGNALED(status))
		(void)!snapshot_sweep(state, &(size_t){ 0 }, NULL);
	end_like(status);
}

/* A name stands as it is. A reference gets the name that `pull` would give it. */
static int name_to_store(const char *name, char **stored, struct error *err)
{
	AUTO_REFERENCE struct reference reference = { 0 };

	if (!ascii_is_alnum(*name))
		return fail(err, EINVAL, "'%.200s': a name starts with a letter or digit", name);
	if (strpbrk(name, "/@") && reference_parse(&reference, name, err) < 0)
		return -EINVAL;
	*stored = reference.registry ? image_stored_name(name) : xasprintf(POLICY_IMAGE "%s", name);
	return 0;
}

static int pull_one(const char *state, const char *reference, struct error *err)
{
	AUTO_SNAPSHOT struct snapshot image = SNAPSHOT_INIT;
	AUTO_FREE char *stored = pull_name ? NULL : image_stored_name(reference);
	int r = pull_name ? name_to_store(pull_name, &stored, err) : 0;

	request.reference = reference;
	request.name = pull_name ? stored : NULL;
	r = r ?: image_pull(&image, state, &request, err);
	if (r == 0 && store_prints_json())
		command_print_json_line(json_pack(
			"{ss ss ss ss}", "name", text_after(stored, POLICY_IMAGE), "digest",
			image.digest, "reference", reference, "manifest", request.manifest));
	else if (r == 0)
		puts(image.digest);
	(void)fflush(stdout);
	return r;
}

/* One that fails does not stop the others. */
static int pull(struct invocation *call, struct error *err)
{
	int status;

	if (pull_name && call->n_operands > 1)
		return command_misuse(err, "--name is for one image");
	status = image_continue_in_child(call->state.path, err);
	for (size_t i = 0; status >= 0 && i < call->n_operands; i++)
		status = command_status(pull_one(call->state.path, call->operands[i], err), err) ?:
				 status;
	return status;
}

static int import(struct invocation *call, struct error *err)
{
	const char *name = call->operands[0], *source = call->operands[1];
	AUTO_SNAPSHOT struct snapshot image = SNAPSHOT_INIT;
	AUTO_FREE char *stored = NULL;
	int r;

	if (strcmp(source, "-") == 0 && isatty(STDIN_FILENO))
		return fail(err, EINVAL, "'-' reads a tar file from standard input; pipe one in");
	r = name_to_store(name, &stored, err) ?: image_continue_in_child(call->state.path, err);
	r = r ?: image_import(&image, call->state.path, stored, source, ref, err);
	if (r == 0)
		store_print_stored(name, &image);
	return r;
}

static int load(struct invocation *call, struct error *err)
{
	AUTO_JSON json_t *loaded = json_array();
	AUTO_FREE char *stored = NULL;
	int r = pull_name ? name_to_store(pull_name, &stored, err) : 0;

	if (isatty(STDIN_FILENO))
		return fail(err, EINVAL, "it reads a tar file from standard input; pipe one in");
	r = r ?: image_continue_in_child(call->state.path, err);
	r = r ?: image_load(call->state.path, STDIN_FILENO, stored, loaded, err);
	for (size_t i = 0; i < json_array_size(loaded); i++) {
		json_t *row = json_array_get(loaded, i);

		if (store_prints_json())
			command_print_json_line(json_incref(row));
		else
			puts(json_get_text(row, "name", ""));
	}
	return r;
}

static int save(struct invocation *call, struct error *err)
{
	AUTO_STRV struct strv names = { 0 };

	if (isatty(STDOUT_FILENO))
		return fail(err, EINVAL, "it writes a tar file to standard output; redirect that");
	for (size_t i = 0; i < call->n_operands; i++)
		strv_push(&names, call->operands[i]);
	return image_continue_in_child(call->state.path, err) ?:
		       image_save(call->state.path, names.v, STDOUT_FILENO, err);
}

static int tag(struct invocation *call, struct error *err)
{
	const char *state = call->state.path, *reference = call->operands[1];
	AUTO_FREE char *source = xasprintf(POLICY_IMAGE "%s", call->operands[0]);
	AUTO_FREE char *stored = image_stored_name(reference);
	AUTO_SNAPSHOT struct snapshot image = SNAPSHOT_INIT;
	int r = image_open(&image, NULL, state, source, err);

	r = r ?: image_tag(state, &image, stored, reference, err);
	if (r == 0)
		store_print_stored(text_after(stored, POLICY_IMAGE), &image);
	return r;
}

static int inspect(struct invocation *call, struct error *err)
{
	AUTO_FREE char *name = xasprintf(POLICY_IMAGE "%s", call->operands[0]);
	AUTO_JSON json_t *row = NULL;
	int r = image_inspect(call->state.path, name, &row, err);

	if (r == 0)
		command_print_json(row);
	return r;
}

static int share(struct invocation *call, struct error *err)
{
	int r = 0;

	for (size_t i = 1; r == 0 && i < call->n_operands; i++) {
		AUTO_FREE char *name = xasprintf(POLICY_IMAGE "%s", call->operands[i]);

		r = image_share(call->state.path, name, call->operands[0], err);
		if (r == 0 && store_prints_json())
			command_print_json_line(
				json_pack("{so}", "shared", json_from_text(call->operands[i])));
	}
	return r;
}

static int list(struct invocation *call, struct error *err)
{
	AUTO_JSON json_t *images = NULL;
	int r = image_list(call->state.path, &images, err);

	if (r == 0)
		store_print_list(images);
	return r;
}

static int remove_named(struct invocation *call, struct error *err)
{
	AUTO_FREE char *stored = xasprintf(POLICY_IMAGE "%s", call->operands[0]);
	int r = image_remove(call->state.path, stored, err);

	if (r == 0)
		store_print_removed(call->operands[0]);
	return r ?: owners_layer_sweep(call->state.path, err);
}

static const struct command subcommands[] = {
	{ "pull", "REF...", "fetch images from a registry", pull, .operands = { 1, MANY } },
	{ "import", "NAME SOURCE", "store an image from a file or folder", import,
	  .operands = { 2, 2 } },
	{ "load", "", "store those of a `docker save` archive on standard input", load,
	  .operands = { 0, 0 } },
	{ "save", "NAME...", "write such an archive to standard output", save,
	  .operands = { 1, MANY } },
	{ "build", "DIR", "build one from a Dockerfile", image_build_command,
	  .operands = { 1, 1 } },
	{ "commit", "RUN NAME", "store a run's root as one", image_commit_command,
	  .operands = { 2, 2 } },
	{ "ls", "", "list the images", list, .operands = { 0, 0 } },
	{ "inspect", "NAME", "print one's settings, as JSON", inspect, .operands = { 1, 1 } },
	{ "tag", "NAME NEW", "give one another name", tag, .operands = { 2, 2 } },
	{ "share", "DIR NAME...", "copy some to a store that all users can read", share,
	  .operands = { 2, MANY } },
	{ "rm", "NAME", "remove one", remove_named, .operands = { 1, 1 } },
	{ "prune", "", "empty the cache of builds", image_prune_command, .operands = { 0, 0 } },
	{ 0 },
};

static int set_timeout(const struct command_option *option, const char *value, struct error *err)
{
	int r = quantity_parse_duration(value, &request.timeout_ms, err);

	return r ?: request.timeout_ms ? 0 : command_misuse(err, "--timeout must be above zero");
}

static const struct command_option options[] = {
	{ "name", "NAME", "store it under this name", .text = &pull_name, .only = "pull load" },
	{ "platform", "P", "such as linux/amd64/v3; by default, this machine's",
	  .text = &request.platform, .only = "pull" },
	{ "plain-http", NULL, "talk to the registry without TLS", .flag = &request.plain_http,
	  .only = "pull" },
	{ "timeout", "DURATION", "how long a registry may stall (20s)", .set = set_timeout,
	  .only = "pull" },
	{ "ref", "TAG", "choose one of several images in SOURCE", .text = &ref, .only = "import" },
	{ .include = image_build_options, .only = "build" },
	{ .include = image_commit_options, .only = "commit" },
	{ .include = store_options },
	{ 0 },
};

const struct command cmd_image = {
	"image",
	"COMMAND",
	"REF is a registry's name for an image, such as debian:12, and can stand for NAME.\n"
	"SOURCE is an OCI layout, a `docker save` archive or a root, as a folder or a tar file;\n"
	"'-' is standard input. Run in an image with --set sandbox.root=image:NAME.",
	.options = options,
	.subcommands = subcommands,
	.state = STATE_CREATED,
};
