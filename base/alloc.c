#include "base/alloc.h"

#include <stdio.h>
#include <string.h>

void out_of_memory(void)
{
	fputs("agentrun: out of memory\n", stderr);
	_exit(125);
}

void *allocated(void *memory)
{
	if (!memory)
		out_of_memory();
	return memory;
}

void *xmalloc(size_t size)
{
	return allocated(malloc(size ? size : 1));
}

void *xcalloc(size_t count, size_t size)
{
	return allocated(calloc(count ? count : 1, size ? size : 1));
}

void *xrealloc(void *old, size_t size)
{
	return allocated(realloc(old, size ? size : 1));
}

char *xstrdup(const char *text)
{
	return allocated(strdup(text));
}

char *xstrndup(const char *text, size_t max)
{
	return allocated(strndup(text, max));
}

char *xvasprintf(const char *format, va_list args)
{
	char *text;

	if (vasprintf(&text, format, args) < 0)
		out_of_memory();
	return text;
}

char *xasprintf(const char *format, ...)
{
	va_list args;
	char *text;

	va_start(args, format);
	text = xvasprintf(format, args);
	va_end(args);
	return text;
}

/* The capacity is not stored: it is the least power of two that holds `n`. */
void *array_grow(void *array, size_t n, size_t element_size)
{
	if (n & (n - 1))
		return array;
	return allocated(reallocarray(array, n ? 2 * n : 1, element_size));
}
