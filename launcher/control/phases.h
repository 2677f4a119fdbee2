/*
 * The `policy` request. The supervisor's own policy changes as the order is sent, so that whatever
 * it tells the router next is under the new one. The event is recorded when the router confirms:
 * after all that it judged by the old rules, and before all that it judges by the new.
 */
#pragma once

/* Frees the launch's rules and services, so call it once nothing points into them. */
void phases_finish(void);
