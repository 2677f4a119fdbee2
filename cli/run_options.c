#include "cli/run_options.h"

#include "base/alloc.h"
#include "cli/policy_options.h"

struct launch_options run_options_given;

const struct command_option run_options[] = {
	{ .include = policy_options },
	{ "name", "NAME", "name the run", .text = &run_options_given.name },
	{ "group", "NAME", "put it in a group, within which live names are unique",
	  .text = &run_options_given.group },
	{ "result", "FILE", "write a copy of result.json", .text = &run_options_given.result_file },
	{ "from", "RUN", "continue from the files that an earlier run left",
	  .text = &run_options_given.from },
	{ "keep-caches", NULL, "keep the caches, for agentrun snapshot commit",
	  .flag = &run_options_given.keep_caches },
	{ "record", NULL, "keep the files, input and HTTP traffic, for agentrun replay",
	  .flag = &run_options_given.record },
	{ "rm", NULL, "remove the run's files and record when it ends",
	  .flag = &run_options_given.remove },
	{ "quiet", NULL, "print nothing of our own but errors", 'q',
	  .flag = &run_options_given.quiet },
	{ 0 },
};

void run_options_to_words(struct strv *words)
{
	for (size_t i = 0; i < policy_flags_given.n; i++)
		strv_take(words, xasprintf("--%s=%s", policy_flags_given.v[i].name,
					   policy_flags_given.v[i].arg));
	for (const struct command_option *o = run_options; o->name || o->include; o++)
		if (o->flag && *o->flag)
			strv_take(words, xasprintf("--%s", o->name));
		else if (o->text && *o->text)
			strv_take(words, xasprintf("--%s=%s", o->name, *o->text));
}
