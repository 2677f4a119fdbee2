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

void git_carry_settings(const struct git_settings *settings, struct buf *config)
{
	for (size_t i = 0; i < ARRAY_LEN(carried); i++)
		if (git_settings_get(settings, carried[i]))
			git_setting_write(config, carried[i],
					  git_settings_get(settings, carried[i]));
}
