/* The requests by which an MCP client finds out how to log in, and does so. Pure. */
#pragma once

#include <stdbool.h>

#include "base/buf.h"

enum oauth_step { OAUTH_NONE, OAUTH_DISCOVERY, OAUTH_AUTHORIZE, OAUTH_REGISTER, OAUTH_TOKEN };

enum oauth_step oauth_step_of(const char *method, const char *path);

/* Whether `body` is what that step posts, and so nothing that a server could take for a call. */
bool oauth_body_fits(enum oauth_step step, const struct buf *body);
