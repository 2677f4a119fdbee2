/*
 * network.ask: connections that wait for the user. A look-up cannot wait, since resolvers give up
 * within seconds, so an unknown name gets a stand-in address and its SYN is what is held. Nothing
 * leaves the host until the supervisor sends an answer, or a policy that allows it.
 */
#pragma once

#include "base/msg.h"
#include "router/dns/message.h"
#include "router/packet/capture.h"
#include "router/router.h"

#define ASK_NAMES_MAX 16384 /* the rest of the stand-ins are kept for allowed names */
#define ASK_SYNS_MAX 1024

/* Turns the refusal of a look-up into a verdict that gives it a stand-in, if it is to have one. */
void ask_judge_lookup(const struct dns_query *query, struct verdict *verdict);

/* For a packet that the policy refuses. True if it has been dealt with, or now waits. */
bool ask_take(const struct capture_packet *syn, const struct target *target);

/* ROUTER_ANSWER. */
int ask_take_answer(struct msg *msg, struct error *err);

/* Settles each question that a new policy has a rule for. */
void ask_rejudge(void);

/* Refuses all that waits. */
void ask_stop(void);
