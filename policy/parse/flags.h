/*
 * The command-line flags that mirror policy keys. A command puts POLICY_OPTIONS in its
 * getopt_long() table and POLICY_SHORT_OPTIONS in its string, offers each option to
 * policy_flags_take(), and ends with policy_flags_resolve().
 */
#pragma once

#include <getopt.h>

#include "policy/policy.h"

enum {
	POLICY_OPT_ALLOW = 0x1000, /* clear of any command's own values */
	POLICY_OPT_TIMEOUT,
	POLICY_OPT_CACHE,
	POLICY_OPT_READ,
	POLICY_OPT_WRITE,
	POLICY_OPT_ENV,
	POLICY_OPT_SET,
};

#define POLICY_SHORT_OPTIONS "p:"

/* clang-format off */
#define POLICY_OPTIONS \
	{ "policy", required_argument, NULL, 'p' }, \
	{ "allow", required_argument, NULL, POLICY_OPT_ALLOW }, \
	{ "timeout", required_argument, NULL, POLICY_OPT_TIMEOUT }, \
	{ "cache", required_argument, NULL, POLICY_OPT_CACHE }, \
	{ "read", required_argument, NULL, POLICY_OPT_READ }, \
	{ "write", required_argument, NULL, POLICY_OPT_WRITE }, \
	{ "env", required_argument, NULL, POLICY_OPT_ENV }, \
	{ "set", required_argument, NULL, POLICY_OPT_SET }

#define POLICY_OPTIONS_HELP \
	"  -p, --policy FILE|NAME   apply a policy; repeats apply in order, flags last\n" \
	"      --allow DEST         allow HOST[:PORT], *.DOMAIN, an address or a range\n" \
	"      --timeout DURATION   abort the run after this long (default 1h; or none)\n" \
	"      --cache DIR          mount DIR as a private overlay, dropped at the end\n" \
	"      --read DIR           mount DIR read-only ('DIR -> PATH' moves it)\n" \
	"      --write DIR          mount DIR so that writes reach the host\n" \
	"      --env NAME[=VALUE]   pass or set a variable\n" \
	"      --set SECTION.KEY=VALUE   set any policy key\n"
/* clang-format on */

/* Starts as { 0 }. The arguments are borrowed. */
struct policy_flags {
	struct policy_flag {
		int opt;
		const char *arg;
	} * v;
	size_t n;
};

/* Keeps an option from getopt_long() and returns true, if it is one of ours. */
bool policy_flags_take(struct policy_flags *flags, int opt, const char *arg);

/* The finished policy: defaults, each -p, then the other flags. `places` as for policy_new(). */
MUST_CHECK int policy_flags_resolve(const struct policy_flags *flags,
				    const struct policy_places *places, struct policy **out,
				    struct error *err);

/* The same on top of a policy that is not yet finished. */
MUST_CHECK int policy_flags_apply(const struct policy_flags *flags, struct policy *p,
				  struct error *err);

void policy_flags_free(struct policy_flags *flags);
