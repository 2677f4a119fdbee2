/* A file that is still as its package shipped it tells no more of the host than /usr does. */
#include <fcntl.h>
#include <md5.h>
#include <string.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/secret_patterns.h"
#include "base/text.h"
#include "base/tree.h"
#include "overlay/mount/system_files.h"

#define DPKG_STATUS "/var/lib/dpkg/status"
#define PACMAN_LOCAL "/var/lib/pacman/local"
#define DATABASE_FILE_MAX (64 << 20)

static bool is_matched(const struct strv *patterns, const char *path, size_t len)
{
	for (size_t i = 0; i < patterns->n; i++)
		if (text_glob_n(patterns->v[i], strlen(patterns->v[i]), path, len))
			return true;
	return false;
}

/* `entry` is a path, a space and a digest. */
static void add_packaged(struct system_files *files, const struct strv *never, const char *entry)
{
	const char *md5 = strrchr(entry, ' ');

	if (text_after(entry, "/etc/") && md5 && strlen(md5 + 1) == SYSTEM_MD5_HEX &&
	    !is_matched(never, entry, (size_t)(md5 - entry)))
		strv_push(&files->packaged, entry);
}

/* Each line of a Conffiles field is " PATH MD5", and has a third word if the file is obsolete. */
static void survey_dpkg(struct system_files *files, const struct strv *never)
{
	AUTO_BUF struct buf status = { 0 };
	bool in_field = false;

	if (read_file(AT_FDCWD, DPKG_STATUS, DATABASE_FILE_MAX, &status) < 0)
		return;
	strv_push(&files->watched, DPKG_STATUS);
	for (char *rest = status.data, *line; (line = strsep(&rest, "\n"));) {
		if (*line != ' ')
			in_field = strcmp(line, "Conffiles:") == 0;
		else if (in_field)
			add_packaged(files, never, line + 1);
	}
}

/* Each line after %BACKUP% is a path from the root, a tab and a digest. */
static void survey_pacman_package(struct system_files *files, const struct strv *never, int local,
				  const char *package)
{
	AUTO_FREE char *path = xasprintf("%s/files", package);
	AUTO_BUF struct buf text = { 0 };

	if (read_file(local, path, DATABASE_FILE_MAX, &text) < 0)
		return;
	for (char *rest = strstr(buf_str(&text), "%BACKUP%\n"), *line;
	     (line = strsep(&rest, "\n")) && *line;) {
		const char *name = strsep(&line, "\t");
		AUTO_FREE char *entry = xasprintf("/%s %s", name, line ?: "");

		add_packaged(files, never, entry);
	}
}

/* pacman makes a package's folder anew whenever it installs it. */
static void survey_pacman(struct system_files *files, const struct strv *never)
{
	AUTO_CLOSE int local = open(PACMAN_LOCAL, O_PATH | O_DIRECTORY | O_CLOEXEC);
	AUTO_STRV struct strv packages = { 0 };

	if (local < 0 || tree_list(local, &packages) < 0)
		return;
	strv_push(&files->watched, PACMAN_LOCAL);
	for (size_t i = 0; i < packages.n; i++)
		survey_pacman_package(files, never, local, packages.v[i]);
}

void system_survey_packages(struct system_files *files, const struct strv *never)
{
	survey_dpkg(files, never);
	survey_pacman(files, never);
}

bool system_package_text_is_public(const char *md5, const struct buf *text)
{
	char actual[MD5_DIGEST_STRING_LENGTH];

	return strcmp(MD5Data((const uint8_t *)buf_str(text), text->len, actual), md5) == 0 &&
	       !credential_in_text(buf_str(text), text->len);
}
