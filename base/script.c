#include "base/script.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/path.h"

#define SHEBANG_MAX 256 /* as in the kernel */

bool script_is_program(const char *path)
{
	struct stat st;

	return stat(path, &st) == 0 && S_ISREG(st.st_mode) && access(path, X_OK) == 0;
}

bool script_is_in_system(const char *path)
{
	static const char *const listed[] = { "/usr", "/bin", "/sbin", "/lib", "/lib64" };

	for (size_t i = 0; i < ARRAY_LEN(listed); i++)
		if (path_below(path, listed[i]))
			return true;
	return false;
}

char *script_interpreter(const char *path)
{
	AUTO_CLOSE int fd = kernel_open(AT_FDCWD, path, O_RDONLY | O_NONBLOCK | O_NOCTTY, 0);
	char line[SHEBANG_MAX] = "", *word, *rest;

	if (fd < 0 || read(fd, line, sizeof(line) - 1) < 0 || strncmp(line, "#!", 2) != 0)
		return NULL;
	line[strcspn(line, "\n")] = '\0';
	word = strtok_r(line + 2, " \t", &rest);
	if (word && strcmp(word, "/usr/bin/env") == 0)
		while ((word = strtok_r(NULL, " \t", &rest)) && *word == '-')
			continue;
	return word ? xstrdup(word) : NULL;
}
