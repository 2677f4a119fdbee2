/* What a client asks a job to be: its list of JOB_ entries, checked. */
#pragma once

#include <jansson.h>

#include "base/buf.h"
#include "base/error.h"

struct job_list {
	struct buf bytes;
	const char *command, *directory, *user; /* within `bytes`; the last two may be NULL */
};

MUST_CHECK int job_list_read(int fd, struct job_list *list, struct error *err);

/* Puts the placeholder into each variable that holds one of the policy's secrets. */
MUST_CHECK int job_list_hide_secrets(struct job_list *list, struct error *err);

/* Adds what the record should say of it. */
void job_list_describe(const struct job_list *list, json_t *event);

void job_list_free(struct job_list *list);
