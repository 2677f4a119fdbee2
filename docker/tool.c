#include "docker/tool.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>

#include "base/alloc.h"
#include "base/base64.h"
#include "base/io.h"
#include "base/subprocess.h"
#include "base/text.h"
#include "docker/engine.h"

#define LOGINS "/dev/fd/3"
#define CHUNK (1 << 16) /* also the longest line */
#define OUTPUT_MAX (4 << 20)
#define HOLD_MS 200 /* a line of agentrun's own may turn out to be its last, the failure */
#define END_MS 10000
#define PREFIX "agentrun: "

struct running {
	LIST_ENTRY(running) link;
	struct tool *tool;
	pid_t pid;
	int in, out, errors;
	struct buf line;
	char *last; /* line */
	bool last_is_held;
};

static LIST_HEAD(, running) all;
static struct waiters ended;

static void running_free(struct running *run)
{
	close_fd(&run->in);
	close_fd(&run->out);
	close_fd(&run->errors);
	buf_free(&run->line);
	free(run->last);
}

static int make_pipe(int *reading, int *writing)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return -errno;
	*reading = ends[0];
	*writing = ends[1];
	return 0;
}

static int start(struct running *run, int account, struct error *err)
{
	const struct tool *tool = run->tool;
	AUTO_JSON json_t *file = json_pack("{sO*}", "auths", tool->logins);
	AUTO_FREE char *text = allocated(json_dumps(file, 0));
	AUTO_CLOSE int logins = memory_file("logins", text, strlen(text));
	AUTO_CLOSE int in = -1, out = -1, errors = -1;
	AUTO_STRV struct strv argv = { 0 }, env = { 0 };

	if (!tool->reads_body)
		in = memory_file("input", tool->input ?: "", strlen(tool->input ?: ""));
	if (account < 0 || logins < 0 || (tool->reads_body ? make_pipe(&in, &run->in) : in) < 0 ||
	    make_pipe(&run->out, &out) < 0 || make_pipe(&run->errors, &errors) < 0)
		return fail_errno(err, "cannot prepare to execute %s", engine.program);
	strv_push(&argv, engine.program);
	strv_push(&argv, "image");
	for (size_t i = 0; i < tool->arguments.n; i++)
		strv_push(&argv, tool->arguments.v[i]);
	for (char **entry = environ; *entry; entry++)
		strv_push(&env, *entry);
	if (json_object_size(tool->logins))
		strv_setenv(&env, "REGISTRY_AUTH_FILE", LOGINS);
	run->pid = subprocess_start(
		&(struct subprocess){ .argv = argv.v,
				      .env = env.v,
				      .death_signal = SIGTERM,
				      .new_session = true,
				      SUBPROCESS_FDS(in, out, errors, logins, account) },
		err);
	return MIN(run->pid, 0);
}

static void release_line(struct running *run)
{
	if (run->last_is_held && run->tool->hear)
		run->tool->hear(run->tool->request, run->last);
	run->last_is_held = false;
}

static void end_line(struct running *run)
{
	release_line(run);
	free(run->last);
	run->last = buf_take(&run->line);
	run->last_is_held = true;
	if (!text_after(run->last, PREFIX))
		release_line(run);
}

static void read_errors(struct running *run)
{
	char bytes[4096];
	const ssize_t n = read(run->errors, bytes, sizeof(bytes));

	for (ssize_t i = 0; i < n; i++) {
		if (bytes[i] != '\n')
			buf_add_char(&run->line, bytes[i]);
		if (bytes[i] == '\n' || run->line.len == CHUNK)
			end_line(run);
	}
	if (n <= 0)
		close_fd(&run->errors);
}

static void read_output(struct running *run)
{
	struct tool *tool = run->tool;
	char bytes[CHUNK];
	const ssize_t n = read(run->out, bytes, sizeof(bytes));

	if (n > 0 && tool->writes_body && tool->request && tool->request->reply == REPLY_NONE)
		reply_stream(tool->request, "application/x-tar");
	if (n <= 0 || (tool->writes_body && reply_write(tool->request, bytes, (size_t)n) < 0))
		close_fd(&run->out);
	else if (!tool->writes_body && tool->output.len < OUTPUT_MAX)
		buf_add(&tool->output, bytes, (size_t)n);
}

static void follow(struct running *run)
{
	int client = run->tool->request ? run->tool->request->fd : -1;

	while (run->out >= 0 || run->errors >= 0) {
		struct pollfd fds[] = { { run->out, POLLIN, 0 },
					{ run->errors, POLLIN, 0 },
					{ client, 0, 0 } };

		if (UNLOCKED(poll(fds, ARRAY_LEN(fds), run->last_is_held ? HOLD_MS : -1)) == 0)
			release_line(run);
		if (fds[0].revents)
			read_output(run);
		if (fds[1].revents)
			read_errors(run);
		if (fds[2].revents) {
			kill(run->pid, SIGTERM);
			client = -1;
		}
	}
}

int tool_run(struct tool *tool, struct error *err)
{
	__attribute__((cleanup(running_free))) struct running run = {
		.tool = tool, .in = -1, .out = -1, .errors = -1
	};
	AUTO_CLOSE int account = memfd_create("account", MFD_CLOEXEC);
	int r = engine.ending ? fail(err, ESHUTDOWN, "the server is ending") :
				start(&run, account, err);
	int status;

	if (r < 0)
		return r;
	LIST_INSERT_HEAD(&all, &run, link);
	/* Half an archive may look like a whole one, so the tool must not see it end. */
	if (tool->reads_body && (r = request_copy(tool->request, run.in, err)) < 0)
		kill(run.pid, SIGTERM);
	else
		close_fd(&run.in);
	follow(&run);
	LIST_REMOVE(&run, link);
	status = subprocess_wait(run.pid);
	tool->account = json_loadfd(account, 0, NULL);
	engine_wake(&ended);
	if (status == 0) {
		release_line(&run);
		return r;
	}
	if (WIFSIGNALED(status) || !run.last)
		return r ?: fail(err, EINTR, "it was interrupted");
	return fail(err, EIO, "%s", text_after(run.last, PREFIX) ?: run.last);
}

void tool_free(struct tool *tool)
{
	strv_free(&tool->arguments);
	buf_free(&tool->output);
	json_decref(tool->logins);
	json_decref(tool->account);
}

void tools_end(void)
{
	const struct running *run;

	LIST_FOREACH(run, &all, link)
		kill(run->pid, SIGTERM);
	while (!LIST_EMPTY(&all) && engine_wait(&ended, -1, END_MS) == 0)
		;
}

int tool_report(struct request *request, json_t *message)
{
	AUTO_FREE char *text = allocated(json_dumps(message, JSON_COMPACT));
	AUTO_FREE char *line = xasprintf("%s\r\n", text);

	json_decref(message);
	if (request->reply == REPLY_NONE)
		reply_stream(request, "application/json");
	return reply_write(request, line, strlen(line));
}

int tool_report_failure(struct request *request, int code, const struct error *err)
{
	AUTO_JSON json_t *text = json_from_text(err->text);

	if (request->reply == REPLY_NONE)
		return code;
	return tool_report(request,
			   json_pack("{s{sO} sO}", "errorDetail", "message", text, "error", text));
}

json_t *tool_decode_header(const struct request *request, const char *name)
{
	const char *text = json_get_text(request->headers, name, "");
	AUTO_BUF struct buf decoded = { 0 };
	AUTO_JSON json_t *value = NULL;

	if (base64_decode(&decoded, text, strlen(text)))
		value = json_loadb(buf_str(&decoded), decoded.len, 0, NULL);
	return json_is_object(value) ? take_ptr(value) : NULL;
}
