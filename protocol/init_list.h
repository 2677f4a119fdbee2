/* The tagged lists of protocol/init.h. */
#pragma once

#include "base/buf.h"
#include "base/strv.h"
#include "protocol/init.h"

void init_list_add(struct buf *list, enum init_tag tag, const char *text);
void init_list_add_all(struct buf *list, enum init_tag tag, char *const *texts);

/* Appends the entries of `list` that have this tag to `out`. */
void init_list_select(const struct buf *list, enum init_tag tag, struct strv *out);
