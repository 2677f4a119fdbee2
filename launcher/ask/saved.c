#include "launcher/ask/saved.h"

#include <fcntl.h>
#include <string.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "evidence/project.h"

#define SAVED_BYTES_MAX (16U << 20)
#define SECTION "[network]"

static int find_file(const struct state *state, const struct policy *policy, bool create,
		     char **out, struct error *err)
{
	const char *workspace = policy->files.workspace.source;
	AUTO_FREE char *folder = NULL;
	int r;

	if (!workspace || workspace[0] != '/')
		return fail(err, ENOENT,
			    "there is no project to save it for, as the run's workspace is not a "
			    "folder of the host: allow it for the run instead");
	r = project_folder(state, workspace, create, &folder, err);
	if (r == 0)
		*out = path_join(folder, PROJECT_ANSWERS);
	return r;
}

/* NULL if there is none. Whatever is wrong with the state directory, the launch will report. */
static char *existing_file(const struct policy *policy)
{
	struct state state = STATE_INIT;
	AUTO_FREE char *path = NULL;
	struct error ignored;
	int r = state_open(&state, false, &ignored) ?:
			find_file(&state, policy, false, &path, &ignored);

	state_close(&state);
	return r == 0 && access(path, F_OK) == 0 ? take_ptr(path) : NULL;
}

int saved_resolve_policy(const struct policy_flags *flags, struct policy **out, struct error *err)
{
	struct policy_flags more = { 0 };
	AUTO_FREE char *path = NULL;
	int r = policy_flags_resolve(flags, NULL, out, err);

	if (r < 0 || !(*out)->network.ask || !(path = existing_file(*out)))
		return r;
	for (size_t i = 0; i < flags->n; i++)
		ARRAY_PUSH(more.v, more.n, flags->v[i]);
	ARRAY_PUSH(more.v, more.n, ((struct policy_flag){ POLICY_FLAG_FILE, NULL, path }));
	policy_free(take_ptr(*out));
	r = policy_flags_resolve(&more, NULL, out, err);
	free(more.v);
	return r;
}

/* The user may have edited the file, so it can end anywhere. */
static void add_lines(const char *old, const struct strv *rules, struct buf *out)
{
	if (!*old)
		buf_add_str(out, "# Saved answers. To take one back, remove its line.\n");
	else if (!text_ends_with(old, "\n"))
		buf_add_char(out, '\n');
	if (!text_after(strrchr(old, '[') ?: "", SECTION))
		buf_add_str(out, SECTION "\n");
	for (size_t i = 0; i < rules->n; i++) {
		AUTO_FREE char *line = xasprintf("\n%s\n", rules->v[i]);

		if (!strstr(old, line))
			buf_add_str(out, line + 1);
	}
}

int saved_add(const struct launch_plan *plan, const struct strv *rules, char **path,
	      struct error *err)
{
	AUTO_BUF struct buf old = { 0 }, added = { 0 };
	AUTO_CLOSE int fd = -1;
	int r = find_file(&plan->state, plan->policy, true, path, err);

	if (r < 0)
		return r;
	fd = open(*path, O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
	if (fd < 0 || read_all(fd, SAVED_BYTES_MAX, &old) < 0)
		return fail_errno(err, "cannot read %s", *path);
	add_lines(buf_str(&old), rules, &added);
	if (write_all(fd, added.data, added.len) == 0)
		return 0;
	r = fail_errno(err, "cannot write %s", *path);
	(void)!ftruncate(fd, (off_t)old.len); /* half a line could name another host */
	return r;
}
