/* Requests that wait for the monitor's approval. One that gets no answer in time is refused. */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "base/msg.h"

#define REASON_MONITOR "monitor"
#define REASON_MONITOR_SILENT "monitor-silent"

struct approval;

/* @refusal is NULL for a yes, else a REASON_. The approval is gone by then. */
typedef void approval_done(const char *refusal, void *arg);

struct approval *approval_await(uint64_t request, approval_done *done, void *arg);

/* Takes NULL. */
void approval_cancel(struct approval *approval);

/* For ROUTER_APPROVAL. An answer that nothing waits for is dropped. */
int approval_take_answer(struct msg *msg, struct error *err);
