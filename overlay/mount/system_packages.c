/* A file that is still as its package shipped it tells no more of the host than /usr does. */
#include <fcntl.h>
#include <md5.h>
#include <string.h>

#include "base/io.h"
#include "base/secret_patterns.h"
#include "base/text.h"
#include "overlay/mount/system_files.h"

#define DPKG_STATUS "/var/lib/dpkg/status"
#define DPKG_STATUS_MAX (64 << 20)

static bool is_matched(const struct strv *patterns, const char *path, size_t len)
{
	for (size_t i = 0; i < patterns->n; i++)
		if (text_glob_n(patterns->v[i], strlen(patterns->v[i]), path, len))
			return true;
	return false;
}

/* Each line of a Conffiles field is " PATH MD5", and has a third word if the file is obsolete. */
void system_survey_packages(struct system_files *files, const struct strv *never)
{
	AUTO_BUF struct buf status = { 0 };
	bool in_field = false;

	if (read_file(AT_FDCWD, DPKG_STATUS, DPKG_STATUS_MAX, &status) < 0)
		return;
	strv_push(&files->watched, DPKG_STATUS);
	for (char *rest = status.data, *line; (line = strsep(&rest, "\n"));) {
		const char *md5;

		if (*line != ' ')
			in_field = strcmp(line, "Conffiles:") == 0;
		if (!in_field || !text_after(line++, " /etc/"))
			continue;
		md5 = strrchr(line, ' ');
		if (md5 && strlen(md5 + 1) == SYSTEM_MD5_HEX &&
		    !is_matched(never, line, (size_t)(md5 - line)))
			strv_push(&files->packaged, line);
	}
}

bool system_package_text_is_public(const char *md5, const struct buf *text)
{
	char actual[MD5_DIGEST_STRING_LENGTH];

	return strcmp(MD5Data((const uint8_t *)buf_str(text), text->len, actual), md5) == 0 &&
	       !credential_in_text(buf_str(text), text->len);
}
