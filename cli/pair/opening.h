/* The lines with which a session starts. They are read from the policy that will hold. */
#pragma once

#include "cli/pair/session.h"

void opening_print(struct session *s);
