/*
 * A run's secrets and identity tokens. The supervisor holds them, and gives the router finished
 * headers for one service at a time. Nothing here is reachable from the sandbox.
 */
#pragma once

#include "launcher/core/plan.h"

#define CREDENTIALS_PLACEHOLDER "agentrun-placeholder"

/* Reads each secret of the launch's policy once, and fails if one cannot be had. */
MUST_CHECK int credentials_open(const struct launch_plan *plan, struct error *err);

/* The host's files that hold secrets. */
const struct strv *credentials_files(void);

/* Whether one of the secrets is in `text`. */
bool credentials_are_in(const char *text);

/* Takes every variable that holds a secret out of `env`, and sets the placeholders. */
void credentials_clean_environment(const struct launch_plan *plan, struct strv *env);

void credentials_free(void);
