/* The prompt's question about a path that the guard of a live workspace has set aside. */
#pragma once

#include "base/buf.h"
#include "launcher/core/supervisor.h"

#define OFFER_TAKE 't'
#define OFFER_LEAVE 'l'

/* Appends the question about the newest that has no answer. False if there is none. */
bool offer_add(struct supervisor *s, struct buf *text);

/* Whether the key answers the question that was added last. */
bool offer_takes_key(int key);

/* On success too, err->text says what happened. */
MUST_CHECK int offer_answer(struct supervisor *s, int key, struct error *err);

/* That question is no longer on the screen. */
void offer_withdraw(void);
