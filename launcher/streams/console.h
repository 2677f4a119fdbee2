/*
 * agentrun's own share of the terminal in an interactive run: a notice, and a prompt that a key
 * opens. The supervisor says what is to be shown, and the pumps' threads write it between the
 * agent's bytes, so the supervisor never waits for the terminal.
 *
 * The agent never sees the key. From then until the prompt closes, none of its output is read and
 * no key reaches it, so what the user sees after pressing that key is ours.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buf.h"
#include "base/error.h"
#include "base/keyboard.h"

#define CONSOLE_KEY KEY_CONTROL(']')
#define CONSOLE_KEY_NAME "Ctrl-]"

/* For streams.c. `wake` has both pumps call their filters; NULL closes the console. */
void console_attach(void (*wake)(void *arg), void *arg);
void console_filter_keys(const char *bytes, size_t size, struct buf *out);
void console_filter_output(const char *bytes, size_t size, struct buf *out); /* NULL: it is over */
bool console_takes_output(void);

/* The rest is for the supervisor's thread. */
bool console_is_attached(void);

/* Shows one line until the next call; NULL for none. News rings the bell. */
void console_set_notice(const char *text, bool news);

/* Turns CONSOLE_KEY on. Returns a borrowed eventfd for console_take_key(), or -1 with errno. */
MUST_CHECK int console_listen(void);

bool console_is_open(void);

/* For how long the agent's display has been gone, and no key has been pressed. */
uint64_t console_quiet_ms(void);

/* Shows lines in the prompt. With `takes_key`, one key counts once they have been drawn. */
void console_show(const char *text, bool takes_key);

/* That key, or 0. */
int console_take_key(void);

/* Gives the terminal back. With `pass_key`, the agent gets the key that opened the prompt. */
void console_close(bool pass_key);

/* Whether something of the agent's was covered and now is not, so that it should draw again. */
bool console_take_damage(void);
