/*
 * A function that can fail returns 0 or a negative errno. One that knows why also fills in a
 * struct error, with operation, object and cause; whoever can reach the user prints it, once.
 */
#pragma once

#include "base/cleanup.h"

#define ERROR_TEXT_MAX 1024

struct error {
	char text[ERROR_TEXT_MAX]; /* may hold untrusted bytes, which say() escapes */
};

/* Use the macros below. `err` may be NULL, and err->text may be among the arguments. */
int error_format(struct error *err, int code, const char *format, ...) PRINTF_LIKE(3, 4);
int error_format_errno(struct error *err, const char *format, ...) PRINTF_LIKE(2, 3);

/* Lets the compiler see that a failure is never 0. */
static inline int error_code(int code)
{
	return code < 0 ? code : -EIO;
}

/* Sets the message and gives -code. It replaces cmocka's: see tests/support/unit.h. */
#undef fail
#define fail(err, code, ...) error_code(error_format((err), (code), __VA_ARGS__))

/* Sets the message, followed by what errno says, and gives -errno. */
#define fail_errno(err, ...) error_code(error_format_errno((err), __VA_ARGS__))

/* Puts context, and ": ", in front of the message. */
void error_prefix(struct error *err, const char *format, ...) PRINTF_LIKE(2, 3);
