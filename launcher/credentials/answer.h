/* The items of a ROUTER_CREDENTIAL message: see protocol/router.h. */
#pragma once

#include "base/buf.h"

/* A shorter one is taken for a stand-in, such as "EMPTY": redacting it would mangle responses. */
#define ANSWER_BLANK_MIN 6

/* Fills in a header as service_header() gives it. What it does not use may be NULL. */
void answer_add_header(struct buf *out, const char *header, const char *secret, const char *token);

/* Has `text` redacted in responses, as it is and as a URL or JSON spells it. Takes NULL. */
void answer_add_redaction(struct buf *out, const char *text);

void answer_add_error(struct buf *out, const char *text);
