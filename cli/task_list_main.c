/* Prints the tasks of a list for agentrun-slurm, one a line, read as policies and profiles are. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/lines.h"
#include "base/text.h"

#define LIST_MAX_MIB 256

/* Between a shell's quotes, a carriage return is as doubtful as it is in a comment. */
#define COMMENT_MARKS "#'\""

/* A blank after a final backslash is part of the last word. */
static void print_task(const char *path, unsigned number, const char *line)
{
	AUTO_FREE char *copy = xstrdup(blanks_skip(line));
	const char *task = blanks_trim(copy);
	size_t len = strlen(task);

	if (len == 0 || *task == '#')
		return;
	if (task[len - 1] == '\\')
		len += blank_len(blanks_skip(line) + len);
	printf("%.*s\n", (int)len, blanks_skip(line));
	len = strlen(task);
	blanks_make_plain(copy);
	if (strlen(task) != len)
		say("warning: %s:%u: a no-break or zero-width space is part of a word here; if it "
		    "should part two words, type a plain space",
		    path, number);
}

static int print_tasks(const char *path, struct error *err)
{
	AUTO_BUF struct buf bytes = { 0 };
	AUTO_LINES struct lines lines = { 0 };
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	char *line;
	int r;

	if (fd < 0 || read_all(fd, LIST_MAX_MIB << 20, &bytes) < 0)
		return fail_errno(err, "cannot read the task list %s", path);
	r = lines_open(&lines, buf_str(&bytes), bytes.len, COMMENT_MARKS, err);
	while (r >= 0 && (r = lines_next(&lines, &line, err)) > 0)
		print_task(path, lines.number, line);
	if (r < 0)
		lines_locate(&lines, path, err);
	else if (fflush(stdout) != 0 || ferror(stdout))
		r = fail_errno(err, "cannot write to standard output");
	return r;
}

int main(int argc, char **argv)
{
	struct error err = { "agentrun-task-list is started by agentrun-slurm, not by hand" };

	if (argc == 2 && print_tasks(argv[1], &err) == 0)
		return 0;
	say("%s", err.text);
	return 1;
}
