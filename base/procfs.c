#include "base/procfs.h"

#include <fcntl.h>
#include <string.h>

#include "base/io.h"
#include "base/text.h"

#define FILE_MAX (1U << 20)

char *procfs_read(int dir, const char *path)
{
	AUTO_BUF struct buf text = { 0 };

	return read_file(dir, path, FILE_MAX, &text) < 0 ? NULL : buf_take(&text);
}

const char *procfs_find(const char *text, const char *key)
{
	for (const char *line = text, *value; line; line = strchr(line, '\n')) {
		line += *line == '\n';
		if ((value = text_after(line, key)))
			return value;
	}
	return NULL;
}

uint64_t procfs_number(const char *text, const char *key)
{
	const char *value = procfs_find(text, key);

	return value ? strtoull(value, NULL, 10) : 0;
}

DIR *procfs_list_open(int dir, const char *path)
{
	AUTO_CLOSE int fd = openat(dir, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *list = fd < 0 ? NULL : fdopendir(fd);

	if (list)
		(void)take_fd(&fd);
	return list;
}

const char *procfs_list_next(DIR *list)
{
	if (!list)
		return NULL;
	for (const struct dirent *entry; (entry = readdir(list));)
		if (ascii_is_digit(entry->d_name[0]))
			return entry->d_name;
	closedir(list);
	return NULL;
}
