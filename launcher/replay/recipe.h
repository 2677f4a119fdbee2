/* What each run keeps so that it can be started again, and what --record adds: docs/replay.md. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "base/strv.h"
#include "evidence/recording.h"
#include "protocol/router.h"

struct launch;
struct streams_options;

/* What a launch is given when it repeats a run. */
struct replay_request {
	struct policy *policy;
	const json_t *recipe; /* one that original.h has checked */
	const char *of;	      /* the id of a run here; NULL for a bundle's */
	const int *files;     /* the recording to answer from; NULL for the real network */
	bool same_streams;    /* no terminal, and the outputs joined as they were */
	char *id;	      /* gets the new run's: RUN_ID_LEN + 1 bytes */
};

struct recording {
	enum recording_mode mode;
	int files[RECORDING_FILES];
	json_t *missed; /* a set of texts */
};

/* The steps of a launch, in order. Only recipe_write() does anything for an ordinary run. */
void recipe_restore_account(struct launch *l);
void recipe_restore_environment(struct launch *l);
MUST_CHECK int recipe_write(struct launch *l, struct error *err);
void recording_prepare_streams(const struct launch *l, struct streams_options *options);
void recording_see_streams(struct launch *l, bool terminal, bool joined);
void recording_see_event(struct launch *l, const json_t *event);
void recording_finish(struct launch *l);
void recording_advise(const struct launch *l);
void recording_free(struct recording *recording);

/* Appends the texts of an array that json_from_exact() filled. */
void recipe_texts(const json_t *array, struct strv *out);
