#include "docker/mount_flags.h"

#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/path.h"
#include "docker/binds.h"

static void add_quoted(struct buf *text, const char *path)
{
	buf_add_char(text, '"');
	for (const unsigned char *c = (const unsigned char *)path; *c; c++)
		buf_printf(text, *c < ' ' || *c > '~' || strchr("\"\\", *c) ? "\\x%02x" : "%c", *c);
	buf_add_char(text, '"');
}

/* In a folder that the container may write, the points of other mounts can be made. */
static char *flag_for(const char *path, const char *target, bool writable)
{
	struct buf text = { 0 };
	struct stat st = { 0 };

	(void)stat(path, &st);
	buf_printf(&text, "--set=files.%s",
		   S_ISCHR(st.st_mode) ? "write=" :
		   !writable	       ? "read=" :
		   S_ISDIR(st.st_mode) ? "write=create:" :
					 "write=");
	add_quoted(&text, path);
	buf_add_str(&text, " -> ");
	add_quoted(&text, target);
	return buf_take(&text);
}

void mount_flags_add(const char *path, const char *target, bool writable, struct strv *flags)
{
	AUTO_STRV struct strv policies = { 0 };

	strv_take(flags, flag_for(path, target, writable));
	if (writable) {
		bind_note_writable(path);
		bind_list_policies(path, &policies);
	}
	for (size_t i = 0; i < policies.n; i++) {
		AUTO_FREE char *file = path_join(path, policies.v[i]),
			       *inside = path_join(target, policies.v[i]);

		strv_take(flags, flag_for(file, inside, false));
	}
}

static void add_hides_in(const char *folder, struct strv *flags)
{
	const struct policy_hides *hides = &engine.policy->files.hide;

	for (size_t i = 0; folder && i < hides->n; i++) {
		AUTO_FREE char *path = path_join(folder, hides->v[i].path);
		struct buf text = { 0 };

		if (*hides->v[i].path == '/' || (access(path, F_OK) < 0 && errno != EACCES))
			continue;
		buf_add_str(&text, "--set=files.hide=" POLICY_OPTIONAL);
		add_quoted(&text, path);
		strv_take(flags, buf_take(&text));
	}
}

void mount_flags_hide(const char *path, struct strv *flags)
{
	AUTO_FREE char *cwd = getcwd(NULL, 0);

	add_hides_in(cwd, flags);
	add_hides_in(path, flags);
}
