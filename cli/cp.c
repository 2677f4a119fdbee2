/* agentrun cp */
#include <getopt.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/remote.h"
#include "evidence/result.h"
#include "launcher/streams/streams.h"
#include "library/files.h"

static const char help[] =
	"usage: agentrun cp [--user NAME] SOURCE RUN:PATH\n"
	"       agentrun cp [--user NAME] RUN:PATH DESTINATION\n\n"
	"Copies a file or a tree into or out of a live sandbox, with its agent's rights. - is\n"
	"standard input or output. Write a host path that holds a colon as ./a:b.\n\n"
	"      --user NAME   copy as a user of the sandbox's /etc/passwd\n\n"
	"Exit status: 0; 1 if the copy failed; 125 if the sandbox has ended or was not found.\n";

/* The colon of RUN:PATH, or NULL. RUN may be GROUP/NAME. */
static const char *find_colon(const char *operand)
{
	bool is_path = operand[0] == '/' || operand[0] == ':' || text_after(operand, "./") ||
		       text_after(operand, "../");

	return is_path ? NULL : strchr(operand, ':');
}

static int copy(const char *inner, const char *outer, struct copy_request *request)
{
	const char *colon = find_colon(inner);
	AUTO_FREE char *run = xstrndup(inner, (size_t)(colon - inner));
	AUTO_REMOTE struct agentrun_sandbox *sandbox = NULL;
	struct error err;
	int r;

	request->path = colon[1] ? colon + 1 : ".";
	request->host_path = strcmp(outer, "-") == 0 ? NULL : outer;
	r = streams_reserve(&err) ?: remote_open(run, &sandbox, &err);
	r = r ?: files_copy(sandbox, request, &err);
	if (r == 0)
		return 0;
	say("%s", err.text);
	return !sandbox || r == -ESHUTDOWN ? STATUS_FAILED : 1;
}

int cmd_cp(int argc, char **argv)
{
	static const struct option options[] = {
		{ "user", required_argument, NULL, 'u' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	struct copy_request request = { 0 };

	for (int opt; (opt = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
		if (opt == 'h')
			return fputs(help, stdout) < 0;
		if (opt != 'u')
			return command_bad_option("cp", opt, argv);
		request.user = optarg;
	}
	if (argc - optind != 2 || !find_colon(argv[optind]) == !find_colon(argv[optind + 1]))
		return command_misuse("cp", "it takes two paths, of which one is RUN:PATH");
	request.inward = !find_colon(argv[optind]);
	return copy(argv[optind + request.inward], argv[optind + !request.inward], &request);
}
