/* Finds recorded exchanges. Only their keys stay in memory. The file may be hostile. */
#pragma once

#include "base/error.h"
#include "gateway/recording/fingerprint.h"

#define INDEX_LINE_MAX (8u << 20)
#define INDEX_ENTRIES_MAX (1u << 20)

/* The field of an entry for each enum fingerprint_kind. */
extern const char *const index_fingerprint_keys[FINGERPRINT_KINDS];

struct index;

/* Reads @fd, which stays in use, from its start. A last line without its end is passed over. */
MUST_CHECK int index_load(int fd, struct index **out, struct error *err);
void index_free(struct index *index);

bool index_has_target(const struct index *index, const char *target);

/*
 * Marks as used, and returns a new reference to, the first unused entry that matches by the
 * strictest fingerprint; or NULL. With @repeat, the last match serves again when all are used.
 */
json_t *index_take(struct index *index, const struct fingerprint *fingerprint, bool repeat);

/* The entry whose line starts most like @line; of several, the first that is unused. Or NULL. */
json_t *index_nearest(const struct index *index, const char *line);

/* Fills in a response's head. False if the entry has none that could be sent. */
MUST_CHECK bool index_response(const json_t *entry, struct response *response);
