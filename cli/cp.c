/* agentrun cp */
#include <string.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/remote.h"
#include "library/sandbox.h"

static struct copy_request request;

/* The colon of RUN:PATH, or NULL. RUN may be GROUP/NAME. */
static const char *find_colon(const char *operand)
{
	bool is_path = operand[0] == '/' || operand[0] == ':' || text_after(operand, "./") ||
		       text_after(operand, "../");

	return is_path ? NULL : strchr(operand, ':');
}

static int copy(struct invocation *call, struct error *err)
{
	const bool inward = !find_colon(call->operands[0]);
	const char *inner = call->operands[inward], *outer = call->operands[!inward];
	const char *colon = find_colon(inner);
	AUTO_REMOTE struct agentrun_sandbox *sandbox = NULL;
	AUTO_FREE char *run = NULL;
	int r;

	if (!colon || find_colon(outer))
		return command_misuse(err, "cp takes %s", cmd_cp.takes);
	run = xstrndup(inner, (size_t)(colon - inner));
	request.inward = inward;
	request.path = colon[1] ? colon + 1 : ".";
	request.host_path = strcmp(outer, "-") == 0 ? NULL : outer;
	r = reserve_standard_fds(err) ?: remote_open(run, &sandbox, err);
	r = r ?: files_copy(sandbox, &request, err);
	if (r == 0 || !sandbox || r == -ESHUTDOWN)
		return r;
	say("%s", err->text);
	return 1;
}

static const struct command_option options[] = {
	{ "user", "NAME", "copy as a user of the sandbox's /etc/passwd", .text = &request.user },
	{ 0 },
};

const struct command cmd_cp = {
	"cp",
	"SOURCE RUN:PATH\n"
	"RUN:PATH DESTINATION",
	"Copies a file or a tree into or out of a live sandbox, with its agent's rights. - is\n"
	"standard input or output. Write a host path that holds a colon as ./a:b.",
	copy,
	.operands = { 2, 2 },
	.takes = "two paths, of which one is RUN:PATH",
	.options = options,
	.notes =
		"Exit status: 0; 1 if the copy failed; 125 if the sandbox has ended or was not found.",
};
