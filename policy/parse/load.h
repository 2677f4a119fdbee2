/* Applying whole policies. Only this and named.h touch files. */
#pragma once

#include "policy/keys/key.h"

/* Finds the file or name `arg`, which was written at `from`, and applies it. */
MUST_CHECK int load_policy(const char *arg, const struct source *from, struct error *err);

/* Applies INI text. `name` stands before the line number in messages. */
MUST_CHECK int load_text(const char *name, const char *text, size_t len, const struct source *from,
			 struct error *err);
