#include "cli/build_output.h"

#include <stdio.h>
#include <string.h>

#include "base/text.h"

#define LINE_MAX_BYTES 8192
#define TAIL_BYTES 8192UL

static void end_line(struct build_output *o)
{
	AUTO_FREE char *text = text_escape(buf_str(&o->line), o->line.len);
	const char *keep;

	buf_truncate(&o->line, 0);
	if (!o->held) {
		(void)fprintf(stderr, "  %s\n", text);
		return;
	}
	buf_printf(&o->tail, "  %s\n", text);
	if (o->tail.len < 2 * TAIL_BYTES)
		return;
	keep = strchr(o->tail.data + o->tail.len - TAIL_BYTES, '\n') + 1;
	memmove(o->tail.data, keep, strlen(keep) + 1);
	buf_truncate(&o->tail, strlen(o->tail.data));
}

/* Colours are dropped. Of a progress bar that redraws its line, the last state is shown. */
static void add_byte(struct build_output *o, char c)
{
	if (o->after_return && c != '\n' && c != '\r')
		buf_truncate(&o->line, 0);
	o->after_return = c == '\r';
	if (c == '\n') {
		o->in_escape = false;
		end_line(o);
	} else if (o->in_escape || c == '\033') {
		o->in_escape = !ascii_is_alpha(c);
	} else if (c == '\t') {
		buf_printf(&o->line, "%*s", (int)(8 - o->line.len % 8), "");
	} else if (c != '\r') {
		buf_add_char(&o->line, c);
	}
	if (o->line.len >= LINE_MAX_BYTES)
		end_line(o);
}

void build_output_add(struct build_output *output, const char *bytes, size_t len)
{
	for (size_t i = 0; i < len; i++)
		add_byte(output, bytes[i]);
}

void build_output_end(struct build_output *output, bool failed)
{
	if (output->line.len)
		end_line(output);
	if (failed)
		(void)fputs(buf_str(&output->tail), stderr);
	buf_free(&output->line);
	buf_free(&output->tail);
}
