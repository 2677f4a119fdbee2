/* The part of a profile's rule that follows `if`. */
#pragma once

#include "base/cleanup.h"
#include "base/error.h"
#include "seccomp/match.h"

/* More pieces than this for one call would not fit in a filter. */
enum { CONDITION_MAX_PIECES = 1024 };

/* Gives the argument values that `text` admits. The pieces may overlap. */
MUST_CHECK int condition_parse(const char *text, struct matches *out, struct error *err);
