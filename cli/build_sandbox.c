#include "cli/build_sandbox.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/random.h>
#include <sys/signalfd.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/install.h"
#include "base/io.h"
#include "base/json.h"
#include "base/path.h"
#include "base/text.h"
#include "base/tree.h"
#include "base/userns_many.h"
#include "cli/build_output.h"
#include "cli/remote.h"

#define POLICY_NAME "build.ini"

/* `dir` is a private folder outside the state directory, which no sandbox may see. */
static int add_secret(struct strv *flags, const char *dir, const struct build_secret *secret,
		      struct error *err)
{
	AUTO_FREE char *path = xasprintf("%s/secret%zu", dir, flags->n);

	/* A policy would expand or split such a path, and the Dockerfile chose it. */
	if (strchr(secret->target, '$') || strstr(secret->target, "->"))
		return fail(err, EINVAL, "a secret's target may hold neither $ nor ->");
	if (write_new(AT_FDCWD, path, 0600, secret->value, secret->len) < 0 ||
	    chmod(path, (secret->mode & ACCESSPERMS) | S_IRUSR) < 0)
		return fail_errno(err, "cannot write a secret to %s", dir);
	strv_take(flags, xasprintf("--read=%s -> /%s", path, secret->target));
	return 0;
}

/* Each step gets the policy as it was when the build began. */
static int choose_flags(struct build_sandboxes *all, const struct build_job *job, const char *dir,
			struct strv *flags, struct error *err)
{
	AUTO_FREE char *text = policy_format(all->policy), *path = path_join(dir, POLICY_NAME);
	uint32_t random;
	int r = 0;

	if (write_new(AT_FDCWD, path, 0600, text, strlen(text)) < 0)
		return fail_errno(err, "cannot write %s", path);
	if (!*all->group && getrandom(&random, sizeof(random), 0) == sizeof(random))
		(void)snprintf(all->group, sizeof(all->group), "build-%08x", random);
	strv_take(flags, xasprintf("--policy=%s", path));
	if (job->offline)
		strv_push(flags, "--policy=offline");
	strv_take(flags, xasprintf("--group=%s", all->group));
	strv_take(flags, xasprintf("--name=step-%zu", all->runs.n + 1));
	strv_take(flags, job->image ?
				 xasprintf("--set=sandbox.root=" POLICY_IMAGE "%s", job->image) :
				 xstrdup("--set=sandbox.root=host"));
	if (!job->image)
		strv_push(flags, "--set=sandbox.users=one");
	strv_push(flags, "--keep-caches");
	strv_push(flags, "--quiet");
	for (size_t i = 0; r == 0 && i < job->n_secrets; i++)
		r = add_secret(flags, dir, &job->secrets[i], err);
	return r;
}

/* It starts from "/", so that the user's last run in this folder stays the last. */
static int start(struct build_sandboxes *all, const struct build_job *job,
		 struct agentrun_sandbox **sandbox, struct error *err)
{
	AUTO_FREE char *dir = path_join(getenv("XDG_RUNTIME_DIR") ?: "/tmp", "agentrun-XXXXXX");
	struct agentrun_options options = { sizeof(options), .directory = "/" };
	AUTO_STRV struct strv flags = { 0 };
	AUTO_FREE char *program = NULL;
	int r = install_path("bin/agentrun", &program, err);

	if (r == 0 && !mkdtemp(dir)) {
		free(dir);
		if (!mkdtemp(dir = xstrdup("/tmp/agentrun-XXXXXX")))
			return fail_errno(err, "cannot make a folder in /tmp");
	}
	r = r ?: choose_flags(all, job, dir, &flags, err);
	options.options = (const char *const *)flags.v;
	options.program = program;
	r = r ?: agentrun_spawn(&options, sandbox, as_public(err));
	(void)!tree_remove(AT_FDCWD, dir, NULL);
	if (r == 0)
		strv_push(&all->runs, agentrun_id(*sandbox));
	return r;
}

/* Returns how many bytes there were, or -1 at the end of the stream. */
static ssize_t pump(int stream, int file, struct build_output *output, int *failure)
{
	char bytes[1 << 16];
	const ssize_t n = stream < 0 ? 0 : read(stream, bytes, sizeof(bytes));

	if (n > 0 && file >= 0)
		*failure = *failure ?: write_all(file, bytes, (size_t)n);
	else if (n > 0)
		build_output_add(output, bytes, (size_t)n);
	return n > 0 ? n : n < 0 && errno == EAGAIN ? 0 : -1;
}

/* Until the job has ended, or `signals` has one. */
static int follow(struct agentrun_job *running, int file, int signals, struct build_output *output,
		  struct error *err)
{
	struct pollfd fds[] = { { agentrun_job_stream(running, 1), POLLIN, 0 },
				{ agentrun_job_stream(running, 2), POLLIN, 0 },
				{ agentrun_job_fd(running), POLLIN, 0 },
				{ signals, POLLIN, 0 } };
	const int files[] = { file, -1 };
	int failure = 0;

	while (!failure && !fds[2].revents) {
		if (poll(fds, ARRAY_LEN(fds), -1) < 0 && errno != EINTR)
			return fail_errno(err, "cannot wait for the step");
		if (fds[3].revents)
			return fail(err, EINTR, "interrupted");
		for (int i = 0; i < 2; i++)
			if (fds[i].revents && pump(fds[i].fd, files[i], output, &failure) < 0)
				fds[i].fd = -1;
	}
	/* What it left in the background may write for ever. */
	for (int i = 0; i < 2; i++)
		for (ssize_t n = 1, left = fds[i].fd < 0 ? 0 : (ssize_t)job_backlog_max(fds[i].fd);
		     left > 0 && n > 0; left -= n)
			n = pump(fds[i].fd, files[i], output, &failure);
	return failure ? fail(err, -failure, "cannot keep the download: %s", strerror(-failure)) :
			 0;
}

static int judge(const json_t *result, struct error *err)
{
	const char *message = json_get_text(result, "message", NULL);
	const int status = answer_number(result, "exit_code");

	if (message)
		return fail(err, ECANCELED, "%s", message);
	return status ? fail(err, ECANCELED, "the command failed with status %d", status) : 0;
}

/* As in any image, the policy's variables win over the Dockerfile's. */
static int execute(const struct build_sandboxes *all, struct agentrun_sandbox *sandbox,
		   const struct build_job *job, int signals, struct error *err)
{
	AUTO_STRV struct strv env = { 0 };
	struct build_output output = { .held = all->quiet };
	struct agentrun_command command = { sizeof(command), (const char *const *)job->argv.v,
					    .cwd = job->cwd, .user = job->user,
					    .flags = job->output < 0 ? AGENTRUN_MERGE_OUTPUT : 0 };
	struct agentrun_job *running = NULL;
	int r;

	for (size_t i = 0; i < job->env.n; i++) {
		AUTO_FREE char *name = xstrndup(job->env.v[i], strcspn(job->env.v[i], "="));

		if (!strv_getenv(&all->policy->env.set, name))
			strv_push(&env, job->env.v[i]);
	}
	command.env = (const char *const *)env.v;
	r = job_begin(sandbox, &command, NULL, &running, err);
	r = r ?: follow(running, job->output, signals, &output, err);
	r = r ?: agentrun_job_wait(running, -1, NULL, as_public(err));
	r = r ?: judge(running->result, err);
	agentrun_job_close(running);
	build_output_end(&output, r < 0);
	return r;
}

/* Ends the sandbox. `r` is how its job went, to which this adds what the sandbox knows. */
static int stop(struct build_sandboxes *all, struct agentrun_sandbox *sandbox, int r,
		struct error *err)
{
	struct agentrun_result result = { 0 };
	struct error problem;
	int ended = agentrun_stop(sandbox, 0, as_public(&problem)) ?:
			    agentrun_wait(sandbox, -1, &result, as_public(&problem));
	AUTO_JSON json_t *facts = ended == 0 ? json_loads(result.json, 0, NULL) : NULL;
	const int denials = answer_number(facts, "denials");

	all->denials += MAX(denials, 0);
	if (ended < 0)
		return r ?: fail(err, -ended, "%s", problem.text);
	if (result.outcome == AGENTRUN_ABORTED)
		r = fail(err, ECANCELED, "the step was aborted: %s", result.reason);
	else if (result.outcome != AGENTRUN_STOPPED)
		r = r ?: fail(err, ECANCELED, "the step's sandbox failed");
	if (r < 0 && denials > 0)
		r = fail(err, -r, "%s, after %d denials; `agentrun log %s` shows them", err->text,
			 denials, sandbox->id);
	else if (denials > 0)
		say("the step had %d denials; `agentrun log %s` shows them", denials, sandbox->id);
	agentrun_result_free(&result);
	return r;
}

static int collect(struct agentrun_sandbox *sandbox, const struct build_job *job, struct error *err)
{
	AUTO_CLOSE int files = kernel_open(sandbox->directory, "files", O_PATH | O_DIRECTORY, 0);
	AUTO_RUN_LAYER struct run_layer layer = { 0 };

	if (files < 0)
		return fail_errno(err, "cannot open the files of run %s", sandbox->id);
	return run_layer_open(&layer, files, false, err) ?: job->collect(&layer, job->arg, err);
}

static int run(struct build_sandboxes *all, const struct build_job *job, int signals,
	       struct error *err)
{
	AUTO_REMOTE struct agentrun_sandbox *sandbox = NULL;
	int r = start(all, job, &sandbox, err), removed;

	if (r != 0)
		return r;
	r = stop(all, sandbox, execute(all, sandbox, job, signals, err), err);
	if (r == 0 && job->collect)
		r = collect(sandbox, job, err);
	removed = userns_remove_tree(sandbox->directory, "files", r < 0 ? NULL : err);
	return r ?: removed;
}

int build_sandbox_run(struct build_sandboxes *all, const struct build_job *job, struct error *err)
{
	static const int endings[] = { SIGINT, SIGTERM, SIGHUP, SIGPIPE };
	AUTO_CLOSE int signals = -1;
	sigset_t held, before;
	struct sigaction action;
	int r;

	sigemptyset(&held);
	for (size_t i = 0; i < ARRAY_LEN(endings); i++)
		if (sigaction(endings[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
			sigaddset(&held, endings[i]);
	signals = signalfd(-1, &held, SFD_CLOEXEC);
	if (signals < 0)
		return fail_errno(err, "cannot watch for signals");
	sigprocmask(SIG_BLOCK, &held, &before);
	r = run(all, job, signals, err);
	all->after_each();
	sigprocmask(SIG_SETMASK, &before, NULL);
	return r;
}
