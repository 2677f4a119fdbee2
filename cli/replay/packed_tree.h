/* The stream that transfer_pack() writes, as base/transfer.c describes it. */
#pragma once

#include "base/cursor.h"
#include "base/sha256.h"

/* Covers paths, kinds, contents and what is executable; not times, nor the order in a folder. */
void packed_tree_digest(struct cursor stream, char out[static SHA256_HEX + 1]);

/* The same for the stream of protocol/entries.h, with its owners and modes. */
void packed_entries_digest(struct cursor stream, char out[static SHA256_HEX + 1]);
