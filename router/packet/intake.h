/* Gives each packet that the sandbox's network holds back its verdict. */
#pragma once

#include "protocol/network.h"

void intake_start(const int sockets[static NETNS_SOCKETS]);

/* Judges what is waiting, and then no more. */
void intake_stop(void);
