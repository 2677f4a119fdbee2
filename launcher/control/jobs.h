/* Jobs, from the `exec` request to their result. */
#pragma once

#include <stddef.h>
#include <stdint.h>

size_t jobs_running(void);

/* 0 if none has. */
uint64_t jobs_last_ended_ms(void);
