#include "launcher/doctor/check.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"

void finding_set(struct finding *finding, enum health health, const char *fix, const char *format,
		 ...)
{
	va_list args;

	finding->health = health;
	(void)snprintf(finding->fix, sizeof(finding->fix), "%s", fix ? fix : "");
	va_start(args, format);
	(void)vsnprintf(finding->detail, sizeof(finding->detail), format, args);
	va_end(args);
}

char *doctor_read_line(const char *path)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	char text[256] = "";

	if (fd < 0 || read(fd, text, sizeof(text) - 1) < 0)
		return xstrdup("");
	text[strcspn(text, "\n")] = '\0';
	return xstrdup(text);
}
