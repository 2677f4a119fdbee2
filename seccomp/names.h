/* The names that a profile may use: system calls, argument values and errnos. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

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
