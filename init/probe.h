/* The job that attestation runs in place of a command. */
#pragma once

#include "base/strv.h"
#include "protocol/probe.h"

/* Writes the findings to standard output. */
int probe_run(const struct strv *arguments);
