/* What the supervisor does with the signals that it is sent. */
#pragma once

/* First of all: turns SIGPIPE and SIGXFSZ into errors, and undoes an inherited SIGCHLD ignore. */
void signals_prepare(void);

/* Signals stay blocked until the result is written. This drops the pending ones, and unblocks. */
void signals_release(void);
