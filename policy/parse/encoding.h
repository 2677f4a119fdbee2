/* Converts a text file, as editors save it, to plain UTF-8. */
#pragma once

#include <stddef.h>

/*
 * Returns the text, to be freed, with UTF-16 turned into UTF-8, "\n" for each line ending, plain
 * spaces for the no-break ones, and no byte order marks. NULL if it holds a NUL or is cut short.
 */
char *encoding_normalise(const char *bytes, size_t len);
