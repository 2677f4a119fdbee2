#include "launcher/limits/quotas.h"

#include <inttypes.h>
#include <sys/resource.h>

#include "base/alloc.h"
#include "base/text.h"
#include "launcher/agent/agent.h"
#include "launcher/helper/process_tree.h"
#include "launcher/limits/disk.h"
#include "launcher/links/router_channel.h"
#include "launcher/links/router_start.h"
#include "policy/parse/quantity.h"

#define SAMPLE_MIN_MS 20
#define SAMPLE_MAX_MS 1000
#define SAMPLE_TASKS_MS 50
/* The next sample comes before allocation at this pace could have passed the limit. */
#define FASTEST_BYTES_PER_MS (4U << 20)
/* Sampling rests this many times as long as it works. */
#define SAMPLE_REST_RATIO 10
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
	struct event *timer, *cgroup_event, *output_event, *disk_event;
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

void quotas_check_record(struct quotas *q)
{
	if (q && supervisor_record_size(q->s) > q->max[RECORD])
		fire(q, RECORD);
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
	if (cgroup_was_hit(q->cgroup, CGROUP_MEMORY))
		fire(q, MEMORY);
	if (cgroup_was_hit(q->cgroup, CGROUP_PIDS))
		fire(q, PROCESSES);
	if (streams_output_bytes(agent_streams()) > q->max[OUTPUT])
		fire(q, OUTPUT);
	if (q->disk_event && supervisor_phase(q->s) == PHASE_DRAINING)
		on_disk_verdict(-1, 0, q);
	quotas_check_upload(q);
}

static void on_count_changed(int fd, short what, void *arg)
{
	quotas_check(arg);
}

static uint64_t own_cpu_ms(void)
{
	struct timespec used;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
	return (uint64_t)used.tv_sec * 1000 + (uint64_t)used.tv_nsec / 1000000;
}

/* Sampling goes on during the grace of another abort, when memory can still run out. */
static void on_sample_due(int fd, short what, void *arg)
{
	struct quotas *q = arg;
	uint64_t began_ms = own_cpu_ms(), next_ms = SAMPLE_MAX_MS, used;

	if (supervisor_phase(q->s) == PHASE_DRAINING)
		return;
	if (q->sampled[PROCESSES]) {
		if (supervisor_runtime(q->s)->measure().tasks >
		    q->max[PROCESSES] + 1) { /* and init */
			fire(q, PROCESSES);
			return;
		}
		next_ms = SAMPLE_TASKS_MS;
	}
	if (q->sampled[MEMORY]) {
		struct memory_usage usage =
			supervisor_runtime(q->s)->measure_memory(q->max[MEMORY]);

		q->incomplete[MEMORY] |= usage.incomplete;
		used = usage.bytes;
		if (used > q->max[MEMORY]) {
			fire(q, MEMORY);
			return;
		}
		next_ms = MIN(next_ms, (q->max[MEMORY] - used) / FASTEST_BYTES_PER_MS);
	}
	next_ms = MAX(next_ms, (own_cpu_ms() - began_ms) * SAMPLE_REST_RATIO);
	supervisor_arm(q->timer, MAX(MIN(next_ms, SAMPLE_MAX_MS), SAMPLE_MIN_MS));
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
					  .max = { policy->memory, policy->processes } };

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

	*q = (struct quotas){ .s = s, .cgroup = cgroup, .disk.channel = -1 };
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
	if ((q->sampled[MEMORY] || q->sampled[DISK]) && process_tree_check(err) < 0) {
		error_prefix(err, "cannot sample memory or disk");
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
	if (r == 0 && (q->sampled[MEMORY] || q->sampled[PROCESSES])) {
		q->timer = supervisor_watch(s, -1, 0, on_sample_due, q);
		supervisor_arm(q->timer, SAMPLE_MIN_MS);
	}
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

	if (!q->incomplete[which])
		return limit;
	json_object_set_new(limit, "incomplete", json_true());
	if (!supervisor_plan(q->s)->options->quiet)
		say("warning: limits.%s may have counted too little: the kernel did not show the "
		    "open files of one of the agent's processes",
		    kinds[which].key);
	return limit;
}

void quotas_finish(struct quotas *q, json_t *limits)
{
	if (!q)
		return;
	for (enum quota i = 0; i < QUOTAS; i++)
		if (q->max[i] != LIMIT_NONE)
			json_object_set_new(limits, kinds[i].key, describe(q, i));
	supervisor_unwatch(&q->timer);
	supervisor_unwatch(&q->cgroup_event);
	supervisor_unwatch(&q->output_event);
	supervisor_unwatch(&q->disk_event);
	disk_meter_stop(&q->disk);
	free(q);
}
