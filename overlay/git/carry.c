#include "overlay/git/carry.h"

#include <string.h>

#include "base/alloc.h"

static const char *const carried[] = {
	"user.name",	       "user.email",	  "author.name",	"author.email",
	"committer.name",      "committer.email", "core.autocrlf",	"core.eol",
	"core.safecrlf",       "core.whitespace", "init.defaultbranch", "merge.ff",
	"merge.conflictstyle", "pull.ff",	  "pull.rebase",	"rebase.autosquash",
	"rebase.autostash",
};

const char git_carry_lfs_filter[] = "[filter \"lfs\"]\n"
				    "\tclean = git-lfs clean -- %f\n"
				    "\tsmudge = git-lfs smudge -- %f\n"
				    "\tprocess = git-lfs filter-process\n"
				    "\trequired = true\n";

static void add_setting(struct buf *text, const char *key, const char *value)
{
	const int section = (int)strcspn(key, ".");

	buf_printf(text, "[%.*s]\n\t%s = \"", section, key, key + section + 1);
	for (; *value; value++)
		buf_printf(text, "%s%c", strchr("\"\\\n", *value) ? "\\" : "",
			   *value == '\n' ? 'n' : *value);
	buf_add_str(text, "\"\n");
}

void git_carry_settings(const struct git_settings *settings, struct buf *config)
{
	for (size_t i = 0; i < ARRAY_LEN(carried); i++)
		if (git_settings_get(settings, carried[i]))
			add_setting(config, carried[i], git_settings_get(settings, carried[i]));
}
