/* The attestation keys of [policy], and the [monitor] section. */
#pragma once

#include <stdint.h>

#include "base/strv.h"

/* Each is tighter than the one before. */
enum boundary_class { CLASS_OPEN, CLASS_SCOPED, CLASS_MODEL_ONLY, CLASS_OFFLINE };

/* As the policy spells them. Ends with NULL. */
extern const char *const boundary_classes[];

enum inference_place { INFERENCE_AUTO, INFERENCE_EXTERNAL };

struct policy_attest {
	enum boundary_class expect;
	enum inference_place inference;
	struct strv harmless; /* patterns for variables' names and for paths inside */
};

#define MONITOR_TIMEOUT_MS 30000

enum monitor_approve { APPROVE_NO, APPROVE_YES };

struct policy_monitor {
	char *command; /* for a shell on the host, or NULL */
	enum monitor_approve approve;
	uint64_t timeout_ms; /* for each approval, and for its exit */
};
