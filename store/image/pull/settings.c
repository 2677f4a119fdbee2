#include "store/image/pull/settings.h"

#include <fcntl.h>
#include <string.h>

#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "store/folders.h"

#define FILE_MAX (16U << 20)
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

char *settings_path(const char *variable, const char *path)
{
	const char *folder = getenv(variable);

	return folder && *folder ? path_join(folder, path) : NULL;
}

char *settings_config_path(const char *path)
{
	AUTO_FREE char *usual = path_join(".config", path);

	return settings_path("XDG_CONFIG_HOME", path) ?: settings_path("HOME", usual);
}

void settings_list(const char *folder, const char *suffix, struct strv *paths)
{
	AUTO_STRV struct strv names = { 0 };

	if (folder)
		store_list(AT_FDCWD, folder, &names);
	for (size_t i = 0; i < names.n; i++)
		if (text_ends_with(names.v[i], suffix))
			strv_take(paths, path_join(folder, names.v[i]));
}

int settings_read(const char *path, struct buf *text, struct error *err)
{
	AUTO_BUF struct buf whole = { 0 };
	int r = path ? read_file(AT_FDCWD, path, FILE_MAX, &whole) : -ENOENT;

	if (r == -ENOENT || r == -ENOTDIR || r == -EACCES)
		return fail(err, ENOENT, "cannot read %s: %s", path ?: "it", strerror(-r));
	if (r < 0)
		return fail_errno(err, "cannot read %s", path);
	if (strlen(buf_str(&whole)) != whole.len)
		return fail(err, EINVAL, "%s is not UTF-8 text", path);
	buf_add_str(text, text_after(buf_str(&whole), BYTE_ORDER_MARK) ?: buf_str(&whole));
	return 0;
}

/* The parser's own message would quote the text, which may be a password. */
int settings_read_json(const char *path, json_t **object, struct error *err)
{
	AUTO_BUF struct buf text = { 0 };
	json_error_t problem;
	int r = settings_read(path, &text, err);

	if (r < 0)
		return r;
	if (strspn(buf_str(&text), " \t\r\n") == text.len)
		return -ENOENT;
	*object = json_loads(text.data, 0, &problem);
	return *object ? 0 : fail(err, EINVAL, "%s:%d: this is not valid JSON", path, problem.line);
}
