#include "protocol/init_list.h"

#include <string.h>

#include "base/cursor.h"

void init_list_add(struct buf *list, enum init_tag tag, const char *text)
{
	buf_add_char(list, (char)tag);
	buf_add(list, text, strlen(text) + 1);
}

void init_list_add_all(struct buf *list, enum init_tag tag, char *const *texts)
{
	for (; texts && *texts; texts++)
		init_list_add(list, tag, *texts);
}

void init_list_select(const struct buf *list, enum init_tag tag, struct strv *out)
{
	struct cursor in = cursor_of(list->data, list->len);
	const char *text;
	uint8_t found;

	while (cursor_u8(&in, &found) && cursor_string(&in, &text))
		if (found == tag)
			strv_push(out, text);
}
