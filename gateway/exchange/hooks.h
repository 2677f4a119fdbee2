/* The hooks that an exchange passes. */
#pragma once

#include "gateway/exchange/exchange.h"

extern const struct exchange_hook model_guard, mcp_guard, unguarded_model_hook, approver_hook,
	recorder_hook, player_hook;

/* Stores those that take part in @x, in order. Returns how many; -1 if its kind has no guard. */
int hooks_select(const struct exchange *x,
		 const struct exchange_hook *out[static EXCHANGE_HOOKS_MAX]);
