/* Tells the user of `exec`, on a terminal, what the run asks for and when it is about to end. */
#pragma once

#include "library/sandbox.h"

/* With `on_console`, they go to console_set_notice(), and else to standard error. */
void exec_notices_begin(struct agentrun_sandbox *sandbox, bool on_console);

/* Asks the run, if that is due. Returns how long it is until the next time, or -1 for never. */
int exec_notices_check(void);
