/* The limits on amounts: memory, processes, disk, output, upload and record. limits.c drives them.
 */
#pragma once

#include "launcher/core/supervisor.h"
#include "launcher/limits/cgroup.h"

struct quotas;

/* The run's cgroup if a limit calls for one and the machine allows it, else NULL. */
struct cgroup *quotas_make_cgroup(const struct supervisor *s);

/* Call before init has started any job. Borrows `cgroup`, which may be NULL. */
MUST_CHECK int quotas_start(struct supervisor *s, const struct cgroup *cgroup, struct quotas **out,
			    struct error *err);

/* Aborts the run if a count that the kernel, the router or the streams keep says so. Takes NULL. */
void quotas_check(struct quotas *quotas);

/* The same, for the upload alone. */
void quotas_check_upload(struct quotas *quotas);

/* The supervisor's notices. Takes NULL. */
void quotas_notice(struct quotas *quotas, enum notice notice);

/* Adds each limit that is set to the result's `limits`, and frees `quotas`. Takes NULL. */
void quotas_finish(struct quotas *quotas, json_t *limits);
