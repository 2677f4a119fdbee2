/*
 * The caller's terminal, on standard input, during an interactive run. A process has one, so this
 * module has one state. Any thread may call in.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/ioctl.h>

#include "base/error.h"

/* Whether fd is the same terminal as standard input. */
bool terminal_is(int fd);

/* True also for a terminal that is not our controlling one: there is no job control to respect. */
bool terminal_in_foreground(void);

/*
 * Takes the sandbox's pty master, even on failure; copies modes and size to it; goes raw. From now
 * on the modes are also restored by exit() and by any fatal signal that can be caught.
 */
MUST_CHECK int terminal_attach(int master, struct error *err);

/* Restores the modes and closes the master. Harmless when not attached. */
void terminal_detach(void);

/* Goes raw if we have come back to the foreground. Returns whether the keyboard is ours. */
bool terminal_claim(void);

/* After a stop: the shell has had the terminal, so set the modes again if it is ours. */
void terminal_continued(void);

void terminal_resize(void);

/* Makes the sandbox's pty a column narrower, until terminal_resize(). */
void terminal_narrow(void);

/* That of the caller's terminal; 24 by 80 if it has none. */
struct winsize terminal_size(void);

/* Whether the sandbox's pty edits lines, as it does for a program that draws nothing. */
bool terminal_agent_reads_lines(void);

/* Looks through what the user typed for the suspend character. */
void terminal_watch_input(const char *bytes, size_t size);
bool terminal_take_suspend_key(void);

/* Restores the modes and stops us or our group. Returns, raw if in the foreground, on SIGCONT. */
void terminal_suspend(bool whole_group);
