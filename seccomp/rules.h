/* A seccomp profile's text, parsed. docs/kernel.md gives the format. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/buf.h"
#include "base/error.h"

/*
 * match.c: sets of argument values.
 *
 * libseccomp leaves the order of overlapping rules undefined, and has no masked "not equal". So a
 * profile's rules are cut into pieces that do not overlap, each a masked equality on each argument.
 */
enum { MATCH_ARGS = 6 };

/* The calls in which (arg[i] & mask[i]) == value[i] for every i. All zeros matches every call. */
struct match {
	uint64_t mask[MATCH_ARGS];
	uint64_t value[MATCH_ARGS];
	uint32_t action; /* SECCOMP_RET_... */
};

struct matches {
	struct match *v;
	size_t n;
};

bool match_is_everything(const struct match *match);

void matches_add(struct matches *set, const struct match *match);

/* Takes from the set all that `hole` matches. Pieces keep their actions. */
void matches_subtract(struct matches *set, const struct match *hole);

/* Adds to `out` what each member of `set` has in common with `limit`. */
void matches_intersect(const struct matches *set, const struct match *limit, struct matches *out);

void matches_free(struct matches *set);

struct call {
	char *name;
	struct matches matches; /* no two overlap */
	bool covered;		/* a rule had no condition, so one of them always matches */
	uint32_t last_action;	/* the action of the last such rule */
};

struct rules {
	uint32_t fallback; /* the action where nothing matches */
	struct call *calls;
	size_t n_calls;
};

/*
 * Reads the profile at `path`, in which `include NAME` means shipped_dir/NAME.profile. An error
 * starts with the file and line.
 */
MUST_CHECK int rules_load(const char *path, const char *shipped_dir, struct rules *out,
			  struct error *err);

/* NULL if no rule names the call. */
struct call *rules_find_call(const struct rules *rules, const char *name);

void rules_free(struct rules *rules);

/* condition.c: the part of a profile's rule that follows `if`. */

/* More pieces than this for one call would not fit in a filter. */
enum { CONDITION_MAX_PIECES = 1024 };

/* Gives the argument values that `text` admits. The pieces may overlap. */
MUST_CHECK int condition_parse(const char *text, struct matches *out, struct error *err);

/* names.c: the names that a profile may use: system calls, argument values and errnos. */

/* Whether any architecture has this call. */
bool names_is_syscall(const char *name);

/*
 * The number by which libseccomp takes a rule for this call in a filter for `arch`, or false if
 * such a filter cannot name it.
 */
bool names_syscall(const char *name, uint32_t arch, int *number);

/* The number that the kernel of `arch` gives the call; negative if it has none. */
int names_kernel_number(const char *name, uint32_t arch);

bool names_constant(const char *name, uint64_t *value);

/* 0 if there is no such errno. */
int names_errno(const char *name);

/* compile.c: turns parsed rules into a filter. Only agentrun-seccomp links this, and with it
 * libseccomp. */

/*
 * Writes the filter for `arch` (SCMP_ARCH_...) to fd, in the format of profile.h. A call through
 * any other ABI (i386, x32, 32-bit Arm) kills the process.
 */
MUST_CHECK int compile_rules(const struct rules *rules, uint32_t arch, int fd, struct error *err);

/* Rewrites a filter of struct sock_filter as a shorter one that gives the same verdicts. */
void shorten_filter(struct buf *code);
