/* The guard of services of kind `mcp`. */
#pragma once

#include "gateway/exchange/exchange.h"

extern const struct exchange_hook mcp_guard;
