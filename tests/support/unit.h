/* cmocka, with the headers it needs first, and a fail_msg() that does without its fail(). */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/error.h"

#undef fail_msg
#define fail_msg(format, ...)                                                                      \
	do {                                                                                       \
		print_error("ERROR: " format "\n", ##__VA_ARGS__);                                 \
		_fail(__FILE__, __LINE__);                                                         \
		abort();                                                                           \
	} while (0)
