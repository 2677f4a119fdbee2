/* Judges one query, records the verdict, and makes the reply. */
#pragma once

#include "router/dns/message.h"

/* False if there is to be no reply. */
bool dns_answer(const void *message, size_t len, struct dns_reply *reply);
