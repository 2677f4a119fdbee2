/* Handles the supervisor's commands, which start the router, change its policy and stop it. */
#pragma once

#include <stdbool.h>

/* How long the agent's last bytes may take to leave, once the run is over. */
#define COMMANDS_WIND_DOWN_MS 2000

/* Starts listening to the channel. When that closes, the process exits. */
void commands_start(void);

/* Call after each turn of the loop. Sends the turn's events; false when it is time to exit. */
bool commands_end_turn(void);
