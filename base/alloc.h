/*
 * Allocation that never returns NULL. A process that is out of memory exits, and its run ends
 * with it. So anything that a peer can make us store needs a size limit.
 */
#pragma once

#include <stdarg.h>
#include <stddef.h>

#include "base/cleanup.h"

#define NEVER_NULL __attribute__((returns_nonnull, warn_unused_result))

_Noreturn void out_of_memory(void);

/* Passes on what another allocator returned, unless that is NULL. */
NEVER_NULL void *allocated(void *memory);

NEVER_NULL void *xmalloc(size_t size);
NEVER_NULL void *xcalloc(size_t count, size_t size);
NEVER_NULL void *xrealloc(void *old, size_t size);
NEVER_NULL char *xstrdup(const char *text);
NEVER_NULL char *xstrndup(const char *text, size_t max);
NEVER_NULL char *xasprintf(const char *format, ...) PRINTF_LIKE(1, 2);
NEVER_NULL char *xvasprintf(const char *format, va_list args) PRINTF_LIKE(1, 0);

/* Makes room for element `n` of an array that started as NULL and only this function has grown. */
NEVER_NULL void *array_grow(void *array, size_t n, size_t element_size);

/* Appends to the array `v` of `n` elements, in amortised constant time. */
#define ARRAY_PUSH(v, n, ...)                                                                      \
	do {                                                                                       \
		(v) = array_grow((v), (n), sizeof(__typeof__(*(v))));                              \
		(v)[n] = (__VA_ARGS__);                                                            \
		(n)++;                                                                             \
	} while (0)
