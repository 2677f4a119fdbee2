/* Launches run agentrun, so that the host's threads, descriptors and signals stay out of them. */
#include "library/connection.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "library/sandbox.h"

#define PREFIX_OF_MESSAGES "agentrun: "

typedef const char *const *words;

/* A copy of the options that a later call needs. */
struct program {
	char *path, *directory;
	char **environment;
};

static size_t count(words list)
{
	size_t n = 0;

	while (list && list[n])
		n++;
	return n;
}

void program_free(struct program *program)
{
	if (!program)
		return;
	for (char **entry = program->environment; entry && *entry; entry++)
		free(*entry);
	free(program->environment);
	free(program->directory);
	free(program->path);
	free(program);
}

static char *default_path(void)
{
	static const char anchor;
	char library[PATH_MAX], *path;
	Dl_info info;

	if (!dladdr(&anchor, &info) || !realpath(info.dli_fname, library))
		return strdup("agentrun");
	*strrchr(library, '/') = '\0';
	if (asprintf(&path, "%s/../bin/agentrun", library) < 0)
		return NULL;
	if (access(path, X_OK) == 0)
		return path;
	free(path);
	return strdup("agentrun");
}

static bool copy_options(struct program *program, const struct agentrun_options *options)
{
	size_t n = count(options->environment);

	program->path = options->program ? strdup(options->program) : default_path();
	if (!program->path ||
	    (options->directory && !(program->directory = strdup(options->directory))) ||
	    (options->environment && !(program->environment = calloc(n + 1, sizeof(char *)))))
		return false;
	for (size_t i = 0; options->environment && i < n; i++)
		if (!(program->environment[i] = strdup(options->environment[i])))
			return false;
	return true;
}

/*
 * The child gets none of the host's descriptors or signal settings. This is not base/subprocess.h,
 * because the library must not import _exit() or sigaction(): a test holds it to that.
 */
static int start(const struct program *program, char **argv, int out, int errors, pid_t *pid)
{
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	sigset_t all, none;
	int r = posix_spawn_file_actions_init(&actions);

	if (r != 0)
		return r;
	sigfillset(&all);
	sigemptyset(&none);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigdefault(&attributes, &all);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);
	r = posix_spawn_file_actions_adddup2(&actions, out, STDOUT_FILENO);
	r = r ?: posix_spawn_file_actions_adddup2(&actions, errors, STDERR_FILENO);
	r = r ?: posix_spawn_file_actions_addopen(&actions, 0, "/dev/null", O_RDONLY, 0);
	r = r ?: posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
	if (r == 0 && program->directory)
		r = posix_spawn_file_actions_addchdir_np(&actions, program->directory);
	r = r	  ?:
		    posix_spawnp(pid, argv[0], &actions, &attributes, argv,
				 program->environment ?: environ);
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	return r;
}

/* The descriptor is above 2, since the host may have closed its standard streams. */
static int scratch_file(void)
{
	AUTO_CLOSE int fd = memfd_create("agentrun", MFD_CLOEXEC);

	return fd < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
}

static int explain(int errors, struct error *err)
{
	char text[ERROR_TEXT_MAX];
	ssize_t len = pread(errors, text, sizeof(text) - 1, 0);
	const size_t skip = strlen(PREFIX_OF_MESSAGES);

	while (len > 0 && text[len - 1] == '\n')
		len--;
	if (len <= 0)
		return fail(err, EIO, "agentrun ended without an answer");
	text[len] = '\0';
	return fail(err, EINVAL, "%s", text + (strncmp(text, PREFIX_OF_MESSAGES, skip) ? 0 : skip));
}

/* Judges by what agentrun prints, not by its status: the host may reap our child itself. */
static int run(const struct program *program, const words *parts, size_t n_parts, json_t **answer,
	       struct error *err)
{
	AUTO_CLOSE int out = scratch_file(), errors = scratch_file();
	AUTO_FREE char **argv = NULL;
	size_t n = 1;
	pid_t pid;

	for (size_t i = 0; i < n_parts; i++)
		n += count(parts[i]);
	if (out < 0 || errors < 0 || !(argv = calloc(n + 1, sizeof(*argv))))
		return fail_errno(err, "cannot prepare to execute %s", program->path);
	argv[0] = program->path;
	n = 1;
	for (size_t i = 0; i < n_parts; i++)
		for (words word = parts[i]; word && *word; word++)
			argv[n++] = (char *)*word;
	if ((errno = start(program, argv, out, errors, &pid)) != 0)
		return fail_errno(err, "cannot execute %s in %s", program->path,
				  program->directory ?: "the working directory");
	(void)TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
	*answer = lseek(out, 0, SEEK_SET) == 0 ? json_loadfd(out, 0, NULL) : NULL;
	if (!json_is_object(*answer) || json_object_get(*answer, "error"))
		return explain(errors, err);
	return 0;
}

/* Runs a command that prints `run` and `directory`, and attaches to that run. */
static int run_and_attach(const struct agentrun_options *options, const words *parts,
			  size_t n_parts, struct agentrun_sandbox **sandbox, struct error *err)
{
	struct program *program = calloc(1, sizeof(*program));
	AUTO_JSON json_t *facts = NULL;
	int r = program && copy_options(program, options) ? 0 : no_memory(err);

	r = r ?: run(program, parts, n_parts, &facts, err);
	r = r	  ?:
		    sandbox_attach(answer_text(facts, "run"), answer_text(facts, "directory"),
				   sandbox, err);
	if (r < 0)
		program_free(program);
	else
		(*sandbox)->program = program;
	return r;
}

static int check_options(const struct agentrun_options **options, struct error *err)
{
	static const struct agentrun_options defaults = { .size = sizeof(defaults) };

	*options = *options ?: &defaults;
	if ((*options)->size != sizeof(defaults) || (*options)->flags & ~(unsigned)AGENTRUN_UNTIED)
		return fail(err, EINVAL, "agentrun_options has the wrong size or an unknown flag");
	return 0;
}

int agentrun_spawn(const struct agentrun_options *options, struct agentrun_sandbox **sandbox,
		   struct agentrun_error *error)
{
	char tie[32];
	int r = check_options(&options, as_error(error));

	if (r < 0)
		return r;
	(void)snprintf(tie, sizeof(tie), "--tie=%d", (int)getpid());

	const words parts[] = {
		(const char *[]){ "start", "--json", options->flags & AGENTRUN_UNTIED ? NULL : tie,
				  NULL },
		options->options,
		(const char *[]){ "--", NULL },
		options->command,
	};
	return run_and_attach(options, parts, ARRAY_LEN(parts), sandbox, as_error(error));
}

int agentrun_open(const char *run, const struct agentrun_options *options,
		  struct agentrun_sandbox **sandbox, struct agentrun_error *error)
{
	const words parts[] = { (const char *[]){ "ps", "--json", "--", run, NULL } };
	int r = check_options(&options, as_error(error));

	return r ?: run_and_attach(options, parts, ARRAY_LEN(parts), sandbox, as_error(error));
}

int agentrun_set_policy(struct agentrun_sandbox *sandbox, const char *const *arguments,
			struct agentrun_error *error)
{
	const words parts[] = { (const char *[]){ "policy", "set", "--json", sandbox->id, NULL },
				arguments };
	AUTO_JSON json_t *answer = NULL;
	int r = run(sandbox->program, parts, ARRAY_LEN(parts), &answer, as_error(error));

	if (r < 0 && connection_await(sandbox->end, 0, NULL) == 0)
		return fail(as_error(error), ESHUTDOWN, "the sandbox has ended");
	return r;
}
