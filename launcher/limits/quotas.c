#include "launcher/limits/quotas.h"

#include <inttypes.h>
#include <sys/resource.h>

#include "base/alloc.h"
#include "base/text.h"
#include "launcher/agent/agent.h"
#include "launcher/helper/process_tree.h"
#include "launcher/limits/disk.h"
#include "launcher/limits/oom.h"
#include "launcher/limits/sampler.h"
#include "launcher/links/router_channel.h"
#include "launcher/links/router_start.h"
#include "policy/parse/quantity.h"

#define SAMPLE_TASKS_MS 50
/* The next sample comes before allocation at this pace could have passed the limit. */
#define FASTEST_BYTES_PER_MS (4U << 20)
/* Nobody is told when RLIMIT_NPROC is hit, so it is set this much higher than the sampled limit. */
#define TASKS_MARGIN 256
#define TASKS_MAX (4U << 20) /* PID_MAX_LIMIT, the most that pids.max takes */

enum quota { MEMORY, PROCESSES, DISK, OUTPUT, UPLOAD, RECORD, QUOTAS };

static const struct kind {
	const char *key;
	size_t offset; /* in struct policy_limits */
	bool in_bytes;
	bool harms_host; /* and so gets no grace */
	const char *before, *after;
} kinds[QUOTAS] = {
	[MEMORY] = { "memory", offsetof(struct policy_limits, memory), true, true,
		     "needed more than", "of memory" },
	[PROCESSES] = { "processes", offsetof(struct policy_limits, processes), false, true,
			"needed more than", "processes and threads" },
	[DISK] = { "disk", offsetof(struct policy_limits, disk), true, true, "needed more than",
		   "of disk" },
	[OUTPUT] = { "output", offsetof(struct policy_limits, output), true, false,
		     "wrote more than", "of output" },
	[UPLOAD] = { "upload", offsetof(struct policy_limits, upload), true, false, "sent",
		     "over the network" },
	[RECORD] = { "record", offsetof(struct policy_limits, record), true, true,
		     "caused more than", "of record" },
};

struct quotas {
	struct supervisor *s;
	const struct cgroup *cgroup;
	uint64_t max[QUOTAS];
	bool sampled[QUOTAS], fired[QUOTAS], incomplete[QUOTAS];
	struct disk_meter disk;
	bool kills_for_memory;
	struct oom oom;
	struct sampler *sampler;
	struct event *cgroup_event, *output_event, *disk_event;
};

static void fire(struct quotas *q, enum quota which)
{
	const struct kind *kind = &kinds[which];
	AUTO_FREE char *amount = NULL;

	if (q->fired[which])
		return;
	q->fired[which] = true;
	amount = kind->in_bytes ? quantity_format_size(q->max[which]) :
				  xasprintf("%" PRIu64, q->max[which]);
	supervisor_abort(q->s, kind->key, "the agent %s %s %s (limits.%s)", kind->before, amount,
			 kind->after, kind->key);
	if (kind->harms_host)
		supervisor_end_grace(q->s);
}

void quotas_check_upload(struct quotas *q)
{
	if (q && router_channel_activity().bytes_up >= q->max[UPLOAD])
		fire(q, UPLOAD);
}

static void on_disk_verdict(int fd, short what, void *arg)
{
	struct quotas *q = arg;
	enum disk_verdict verdict = disk_meter_verdict(&q->disk);

	q->incomplete[DISK] = verdict == DISK_INCOMPLETE;
	if (verdict == DISK_OVER)
		fire(q, DISK);
	else if (verdict == DISK_FAILED)
		supervisor_fail(q->s, "the meter of limits.disk died");
}

void quotas_check(struct quotas *q)
{
	if (!q)
		return;
	if (q->kills_for_memory)
		oom_see_kills(&q->oom, q->s, cgroup_oom_kills(q->cgroup));
	else if (cgroup_was_hit(q->cgroup, CGROUP_MEMORY))
		fire(q, MEMORY);
	if (cgroup_was_hit(q->cgroup, CGROUP_PIDS))
		fire(q, PROCESSES);
	if (streams_output_bytes(agent_streams()) > q->max[OUTPUT])
		fire(q, OUTPUT);
	if (q->disk_event && supervisor_phase(q->s) == PHASE_DRAINING)
		on_disk_verdict(-1, 0, q);
	quotas_check_upload(q);
}

void quotas_notice(struct quotas *q, enum notice notice)
{
	if (!q)
		return;
	if (notice == NOTICE_RECORD_GREW) {
		sampler_wake(q->sampler);
		if (supervisor_record_size(q->s) > q->max[RECORD])
			fire(q, RECORD);
	} else if (notice == NOTICE_EXITED) {
		quotas_check(q);
		/* Init has died unasked, so the kernel found nothing larger to kill. */
		if (supervisor_phase(q->s) < PHASE_ENDING &&
		    cgroup_was_hit(q->cgroup, CGROUP_MEMORY))
			fire(q, MEMORY);
	}
}

static void on_count_changed(int fd, short what, void *arg)
{
	quotas_check(arg);
}

static uint64_t sample_memory(struct quotas *q)
{
	const uint64_t max = q->max[MEMORY];
	const struct memory_usage usage = supervisor_runtime(q->s)->measure_memory(max);

	q->incomplete[MEMORY] |= usage.incomplete;
	if (usage.bytes <= max)
		return usage.provisional ? SAMPLER_AGAIN :
					   MAX((max - usage.bytes) / FASTEST_BYTES_PER_MS, 1);
	if (q->kills_for_memory && usage.ownerless <= max && oom_kill_largest(&q->oom, q->s))
		return SAMPLER_AGAIN;
	fire(q, MEMORY);
	return SAMPLER_STOP;
}

static uint64_t take_sample(void *arg)
{
	struct quotas *q = arg;
	uint64_t next_ms = q->sampled[MEMORY] ? sample_memory(q) : SAMPLE_TASKS_MS;

	if (!q->sampled[PROCESSES] || next_ms == SAMPLER_STOP)
		return next_ms;
	if (supervisor_runtime(q->s)->measure().tasks <= q->max[PROCESSES] + 1) /* and init */
		return MIN(next_ms, SAMPLE_TASKS_MS);
	fire(q, PROCESSES);
	return SAMPLER_STOP;
}

/* The count is that of the sandbox's user namespace, so the caller's other processes are apart. */
static int cap_tasks(const struct quotas *q, struct error *err)
{
	pid_t init = supervisor_runtime(q->s)->sandbox->pid;
	struct rlimit limit;

	if (prlimit(init, RLIMIT_NPROC, NULL, &limit) == 0) {
		limit.rlim_max =
			MIN(limit.rlim_max, MIN(q->max[PROCESSES], TASKS_MAX) + TASKS_MARGIN);
		limit.rlim_cur = MIN(limit.rlim_cur, limit.rlim_max);
		if (prlimit(init, RLIMIT_NPROC, &limit, NULL) == 0)
			return 0;
	}
	return fail_errno(err, "cannot apply limits.processes");
}

struct cgroup *quotas_make_cgroup(const struct supervisor *s)
{
	const struct policy_limits *policy = &supervisor_plan(s)->policy->limits;
	struct cgroup_request request = { supervisor_plan(s)->run.id,
					  supervisor_runtime(s)->sandbox->pid, router_pid(),
					  .max = { policy->memory, policy->processes },
					  .kill_one = policy->on_memory == ON_MEMORY_KILL };

	/* Moving a process between cgroups takes milliseconds, so only a limit is worth it. */
	if (policy->cpu_time_ms == LIMIT_NONE && policy->memory == LIMIT_NONE &&
	    policy->processes == LIMIT_NONE)
		return NULL;
	if (policy->processes != LIMIT_NONE)
		request.max[CGROUP_PIDS] = MIN(policy->processes + 1, TASKS_MAX); /* and init */
	return cgroup_create(&request);
}

int quotas_start(struct supervisor *s, const struct cgroup *cgroup, struct quotas **out,
		 struct error *err)
{
	struct quotas *q = xmalloc(sizeof(*q));
	const char *policy = (const char *)&supervisor_plan(s)->policy->limits;
	int r = 0;

	*q = (struct quotas){ .s = s, .cgroup = cgroup, .disk.channel = -1, .oom.victim = -1 };
	q->kills_for_memory = supervisor_plan(s)->policy->limits.on_memory == ON_MEMORY_KILL;
	*out = q;
	for (enum quota i = 0; i < QUOTAS; i++)
		q->max[i] = *(const uint64_t *)(policy + kinds[i].offset);
	q->sampled[MEMORY] =
		q->max[MEMORY] != LIMIT_NONE && !cgroup_enforces(cgroup, CGROUP_MEMORY);
	q->sampled[PROCESSES] =
		q->max[PROCESSES] != LIMIT_NONE && !cgroup_enforces(cgroup, CGROUP_PIDS);

	if (cgroup_events_fd(cgroup) >= 0)
		q->cgroup_event = supervisor_watch(s, cgroup_events_fd(cgroup),
						   EV_READ | EV_PERSIST, on_count_changed, q);
	if (q->max[OUTPUT] != LIMIT_NONE) {
		int fd = streams_limit_output(agent_streams(), q->max[OUTPUT]);

		if (fd < 0)
			return fail_errno(err, "cannot apply limits.output");
		q->output_event = supervisor_watch(s, fd, EV_READ, on_count_changed, q);
	}
	q->sampled[DISK] = q->max[DISK] != LIMIT_NONE;
	if ((q->sampled[MEMORY] || q->sampled[PROCESSES] || q->sampled[DISK]) &&
	    process_tree_check(err) < 0) {
		error_prefix(err, "cannot sample the limits");
		return -ENOSYS;
	}
	if (q->sampled[DISK]) {
		r = disk_meter_start(&q->disk, s, err);
		if (r < 0)
			return r;
		q->disk_event = supervisor_watch(s, q->disk.channel, EV_READ, on_disk_verdict, q);
	}
	if (q->sampled[PROCESSES])
		r = cap_tasks(q, err);
	if (r == 0 && q->sampled[MEMORY])
		r = supervisor_runtime(s)->track_memory(err);
	if (r == 0 && (q->sampled[MEMORY] || q->sampled[PROCESSES]))
		q->sampler = sampler_start(s, take_sample, q);
	return r;
}

static const char *method_of(const struct quotas *q, enum quota which)
{
	if (which == OUTPUT || which == UPLOAD || which == RECORD)
		return "counter";
	return q->sampled[which] ? "sampling" : "cgroup";
}

static json_t *describe(const struct quotas *q, enum quota which)
{
	json_t *limit = json_pack("{sI ss sb}", kinds[which].in_bytes ? "limit_bytes" : "limit",
				  (json_int_t)q->max[which], "enforced_by", method_of(q, which),
				  "best_effort", q->sampled[which]);

	if (which == MEMORY && q->kills_for_memory)
		json_object_set_new(limit, "kills", json_integer((json_int_t)q->oom.kills));
	if (q->incomplete[which])
		json_object_set_new(limit, "incomplete", json_true());
	return limit;
}

static void warn(const struct quotas *q)
{
	if (q->oom.kills)
		say("warning: %" PRIu64
		    " of the agent's processes %s killed for lack of memory (limits.memory)",
		    q->oom.kills, q->oom.kills == 1 ? "was" : "were");
	for (enum quota i = 0; i < QUOTAS; i++)
		if (q->incomplete[i])
			say("warning: limits.%s may have counted too little: the kernel did not show "
			    "the open files of one of the agent's processes",
			    kinds[i].key);
}

void quotas_finish(struct quotas *q, json_t *limits)
{
	if (!q)
		return;
	for (enum quota i = 0; i < QUOTAS; i++)
		if (q->max[i] != LIMIT_NONE)
			json_object_set_new(limits, kinds[i].key, describe(q, i));
	if (!supervisor_plan(q->s)->options->quiet)
		warn(q);
	sampler_free(q->sampler);
	close_fd(&q->oom.victim);
	supervisor_unwatch(&q->cgroup_event);
	supervisor_unwatch(&q->output_event);
	supervisor_unwatch(&q->disk_event);
	disk_meter_stop(&q->disk);
	free(q);
}
