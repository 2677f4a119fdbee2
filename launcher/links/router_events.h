/* Checks events from the router, which reads hostile bytes and so is not taken at its word. */
#pragma once

#include <jansson.h>
#include <stddef.h>

#include "base/cleanup.h"
#include "base/error.h"

/*
 * Parses one event. Only the router's own kinds pass, each with its own fields: a router cannot
 * write `start` or `exit`, or a line's place in the chain.
 */
MUST_CHECK int router_event_parse(const char *text, size_t len, json_t **out, struct error *err);
