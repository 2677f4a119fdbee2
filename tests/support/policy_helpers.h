/* Policies from text, for the tests of policy/. */
#pragma once

#include <string.h>

#include "base/alloc.h"
#include "policy/parse/load.h"
#include "tests/support/unit.h"

/* As if the bytes were /conf/p.ini, read from /project by a user whose HOME is /home/me. */
static inline int read_bytes(const char *bytes, size_t len, struct policy **out, struct error *err)
{
	static const struct policy_places places = { .cwd = "/project", .home = "/home/me" };
	AUTO_POLICY struct policy *p = policy_new(&places);
	const struct source source = { .policy = p, .dir = "/conf" };
	int r = load_text("p.ini", bytes, len, &source, err) ?: policy_finish(p, err);

	if (r == 0)
		*out = take_ptr(p);
	return r;
}

static inline struct policy *must_read(const char *text)
{
	struct policy *p = NULL;
	struct error err;

	if (read_bytes(text, strlen(text), &p, &err) < 0)
		fail_msg("%s\nin:\n%s", err.text, text);
	return p;
}
