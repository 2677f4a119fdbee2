/* Putting files where a COPY, an ADD or a WORKDIR says. */
#pragma once

#include "store/image/build/destination.h"
#include "store/image/build/source.h"

/*
 * `spec` is that of a STEP_COPY, and `list` has its sources. With `verify`, a file whose digest is
 * no longer the listed one gives -ESTALE.
 */
MUST_CHECK int copy_files(struct destination *to, const json_t *spec,
			  const struct source_list *list, bool verify, struct error *err);

/* `spec` is that of a STEP_MKDIR. */
MUST_CHECK int copy_make_folder(struct destination *to, const json_t *spec, struct error *err);
