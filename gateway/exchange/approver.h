/* The hook that holds each request until the monitor approves it. It comes after the guard. */
#pragma once

#include "gateway/exchange/exchange.h"

extern const struct exchange_hook approver_hook;
