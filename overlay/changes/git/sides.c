/* Reads a file of a git folder as the run left it, as it found it, and as the host has it. */
#include <string.h>

#include "base/alloc.h"
#include "overlay/changes/git/parts.h"

const struct change *side_change(const struct git_folder *folder, const char *name)
{
	AUTO_FREE char *path = xasprintf("%s%s", folder->prefix, name);
	const struct change *change = changes_find(folder->plan->changes, path);
	const enum verdict verdict =
		change ? plan_ruling(folder->plan, change)->verdict : VERDICT_UNCHOSEN;

	if (verdict == VERDICT_UNCHOSEN || verdict == VERDICT_HELD)
		return NULL;
	return S_ISREG(change->old_mode) || S_ISREG(change->new_mode) ? change : NULL;
}

bool side_is_untouched(const struct git_folder *folder, const struct change *change)
{
	return folder->untouched[change - folder->plan->changes->v];
}

bool side_read_run(const struct git_folder *folder, const struct change *change, struct buf *out)
{
	AUTO_ENTRY struct node file = ENTRY_INIT;

	return !S_ISREG(change->new_mode) ||
	       (change_find_new(folder->plan->changes, change, &file) == 0 &&
		entry_read(&file, REF_FILE_MAX, out) == 0);
}

bool side_read_base(const struct git_folder *folder, const struct change *change, struct buf *out)
{
	AUTO_ENTRY struct node file = ENTRY_INIT;

	return change_base_is_known(change) &&
	       (!S_ISREG(change->old_mode) ||
		(change_find_old(folder->plan->changes, change, &file) == 0 &&
		 entry_read(&file, REF_FILE_MAX, out) == 0));
}

void reflogs_read(struct reflogs *logs, const struct git_folder *folder, const char *name)
{
	AUTO_BUF struct buf base = { 0 }, run = { 0 }, host = { 0 };
	AUTO_FREE char *path = reflog_path(name);
	const struct change *change = side_change(folder, path);

	if (change && side_read_base(folder, change, &base))
		reflog_parse(buf_str(&base), &logs->base);
	if (change && side_read_run(folder, change, &run))
		reflog_parse(buf_str(&run), &logs->run);
	if (ref_read_file(folder->dir, path, &host) == 0)
		reflog_parse(buf_str(&host), &logs->host);
}

void reflogs_free(struct reflogs *logs)
{
	strv_free(&logs->base);
	strv_free(&logs->run);
	strv_free(&logs->host);
}

bool reflog_has_id(const struct strv *lines, const char *id)
{
	for (size_t i = 0; i < lines->n; i++)
		if (strncmp(reflog_new_id(lines->v[i]), id, REF_ID_HEX) == 0)
			return true;
	return false;
}
