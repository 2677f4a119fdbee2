/* The usual origin of an exchange: the real server, or the service's `upstream`, over HTTP/1.1. */
#pragma once

#include "gateway/exchange/exchange.h"

extern const struct exchange_origin upstream_origin;
