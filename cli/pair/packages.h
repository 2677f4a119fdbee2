/*
 * Lets pip, uv, npm, cargo, Go, Maven and conda read the indexes that they use outside. Their own
 * files say which: asking the tools would take seconds. Settings in the workspace do not count,
 * since an agent may have written them.
 */
#pragma once

#include "cli/pair/session.h"

MUST_CHECK int packages_bring_in(struct session *s, struct error *err);
