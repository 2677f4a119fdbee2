/* Maven's mirrors and repositories, from ~/.m2/settings.xml. */
#pragma once

#include "cli/pair/indexes.h"

/* Adds them, and writes a settings.xml with nothing else. False if Maven Central is still used. */
bool maven_carry(struct index_set *set, const char *text, struct buf *out);
