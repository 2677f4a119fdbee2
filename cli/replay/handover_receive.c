#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "base/io.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/output.h"
#include "cli/replay/handover.h"
#include "launcher/launch.h"

#define REQUEST_MAX (1u << 30)

/* Returns the descriptor, which no child of ours is to inherit; or -1. */
static int take_descriptor(const json_t *number)
{
	int fd = (int)json_integer_value(number);

	return fd > STDERR_FILENO && fcntl(fd, F_SETFD, FD_CLOEXEC) == 0 ? fd : -1;
}

static int launch_request(const json_t *request, struct error *err)
{
	const json_t *numbers = json_object_get(request, "files");
	AUTO_FREE char *text = json_to_exact(json_object_get(request, "policy"));
	AUTO_CLOSE int reply = take_descriptor(json_object_get(request, "reply"));
	AUTO_POLICY struct policy *policy = NULL;
	AUTO_STRV struct strv command = { 0 };
	int files[RECORDING_FILES], r = policy_from_text(text, strlen(text), &policy, err);

	if (r < 0)
		return r;
	json_to_strv(json_object_get(request, "sources"), &policy->sources);
	json_to_strv(json_object_get(request, "command"), &command);
	if (reply < 0)
		return fail(err, EINVAL, "the request for a replay is damaged");
	for (size_t i = 0; i < RECORDING_FILES; i++)
		files[i] = take_descriptor(json_array_get(numbers, i));

	const struct replay_request replay = {
		.policy = policy,
		.recipe = json_object_get(request, "recipe"),
		.of = json_get_text(request, "of", NULL),
		.files = numbers ? files : NULL,
		.same_streams = json_is_true(json_object_get(request, "same_streams")),
		.reply = reply,
	};
	return launch(&(struct launch_options){
		.command = command.v ?: (char *[]){ NULL },
		.from = json_get_text(request, "from", NULL),
		.record = json_is_true(json_object_get(request, "record")),
		.quiet = json_is_true(json_object_get(request, "quiet")),
		.replay_request = &replay,
	});
}

int handover_receive(const char *fd_text)
{
	AUTO_BUF struct buf text = { 0 };
	AUTO_JSON json_t *request = NULL;
	struct error err;
	uint64_t fd;

	if (text_to_u64(fd_text, INT_MAX, &fd) && fd > STDERR_FILENO &&
	    read_all((int)fd, REQUEST_MAX, &text) == 0 && close((int)fd) == 0)
		request = json_loadb(buf_str(&text), text.len, 0, NULL);
	if (json_get_text(request, "policy", NULL))
		return command_status(launch_request(request, &err), &err);
	say(HANDOVER_OPTION " is for agentrun replay, and not for use by hand");
	return STATUS_FAILED;
}
