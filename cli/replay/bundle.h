/*
 * A recorded run in one file: a tar archive under zstd, and then a frame that zstd skips, with the
 * format and a digest of all before it. The digest finds damage; it says nothing of the author.
 *
 * The archive holds recipe.json, each policy, ending.json (the exit status and the changed files'
 * digests), recording/ and trees/HEX/. The frame holds "agentrun-bundle 001 " and the SHA-256.
 */
#pragma once

#include "cli/replay/original.h"

#define BUNDLE_FORMAT 1
#define BUNDLE_POLICY "policy.ini"
#define BUNDLE_SUMMARY "ending.json"
#define BUNDLE_TREES "trees" /* each under the hexadecimal part of its digest */

/* The frame's magic number and length, a label, three digits of format, and 64 of SHA-256. */
#define BUNDLE_LABEL "\x50\x2a\x4d\x18\x54\0\0\0agentrun-bundle "
#define BUNDLE_LABEL_SIZE (sizeof(BUNDLE_LABEL) - 1)
#define BUNDLE_TRAILER_SIZE (BUNDLE_LABEL_SIZE + 4 + 64)

/* Adds {path, kind} to @findings for each file that seems to hold a credential. */
MUST_CHECK int bundle_write(const struct original *o, const struct state *state, bool with_image,
			    int fd, json_t *findings, struct error *err);

/* Reads the regular file @fd, and stores its trees as snapshots. A failure leaves none of it. */
MUST_CHECK int bundle_read(struct original *o, const struct state *state, int fd,
			   struct error *err);
