/* Telling the user something while the agent runs, without spoiling what the agent shows. */
#pragma once

#include "launcher/core/supervisor.h"

/* In an interactive run it is shown for some seconds; in any other it is said. */
void notice_tell(const char *format, ...) PRINTF_LIKE(1, 2);

/* The first has that stay until other news comes. The second takes it away, as no longer true. */
void notice_prolong(void);
void notice_withdraw(void);

/* One that is shown until the next call, in an interactive run only; NULL for none. */
void notice_keep(const char *text, bool news);

/* Has the agent draw its display again, if something of ours has covered it. */
void notice_mend_display(void);
