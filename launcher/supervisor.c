#include "launcher/supervisor.h"

#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/subprocess.h"
#include "launcher/attest/attest.h"
#include "launcher/control/control.h"
#include "launcher/control/phases.h"
#include "launcher/credentials/credentials.h"
#include "launcher/limits/limits.h"
#include "launcher/limits/model_usage.h"
#include "launcher/links/inbound.h"
#include "launcher/links/outbox.h"
#include "launcher/links/peers.h"
#include "launcher/links/ports.h"
#include "launcher/links/router_link.h"
#include "launcher/replay/recipe.h"
#include "launcher/runtime/agent.h"
#include "launcher/runtime/builder.h"
#include "launcher/runtime/init_link.h"
#include "launcher/streams/detach.h"
#include "launcher/streams/signals.h"
#include "launcher/streams/streams.h"
#include "launcher/watch/monitor.h"
#include "launcher/watch/quarantine.h"
#include "netns/netns.h"
#include "policy/decide/decide.h"

#define AWAIT_START (AWAIT_INIT_READY | AWAIT_ROUTER_READY | AWAIT_ATTESTATION | AWAIT_TERMINAL)
#define AWAIT_EVENTS (AWAIT_INIT_EXIT | AWAIT_ROUTER_CLOSED)
#define AWAIT_END (AWAIT_EVENTS | AWAIT_OUTPUT | AWAIT_MONITOR)

/* How long init, the router or the reader of our output gets to finish once a run is cut short. */
#define PATIENCE_MS 5000

static void set_kill_timer(struct supervisor *s, uint64_t ms)
{
	/* A grace is of no use to processes that are held. */
	struct timeval delay =
		clock_timeval(quarantine_holds(s) && s->phase < PHASE_DRAINING ? 0 : ms);

	evtimer_add(s->kill_timer, &delay);
}

/* The kernel kills the rest of a pid namespace along with its first process. */
static void kill_sandbox(struct supervisor *s)
{
	if (s->awaited & AWAIT_INIT_EXIT)
		kill(s->init_pid, SIGKILL);
}

static bool ended_by_itself(const struct supervisor *s)
{
	enum outcome outcome = s->launch->result.outcome;

	return outcome == OUTCOME_EXITED || outcome == OUTCOME_SIGNALED;
}

static void end_with(struct supervisor *s, enum outcome outcome, const char *reason,
		     const char *message)
{
	launch_set_outcome(s->launch, outcome, reason, message);
	s->phase = MAX(s->phase, PHASE_ENDING);
}

void supervisor_fail(struct supervisor *s, const char *message)
{
	const struct result *result = &s->launch->result;

	if (s->phase == PHASE_BUILDING)
		s->launch->blame_machine = true;
	/* The first failure is the cause; what follows from it is not news. */
	if (result->outcome != OUTCOME_ERROR || !result->message)
		end_with(s, OUTCOME_ERROR, NULL, message);
	kill_sandbox(s);
	if (s->kill_timer)
		set_kill_timer(s, PATIENCE_MS);
}

bool supervisor_record(struct supervisor *s, json_t *event)
{
	struct error err;

	if (event)
		launch_record(s->launch, event);
	if (record_flush(s->launch->record, &err) == 0) {
		control_record_grew(s->launch);
		monitor_feed(s);
		return true;
	}
	supervisor_fail(s, err.text);
	return false;
}

void supervisor_abort(struct supervisor *s, const char *reason, const char *format, ...)
{
	AUTO_FREE char *message = NULL;
	bool running = s->phase == PHASE_RUNNING;
	va_list args;

	/* An agent that trips a wire and exits before we hear of it has still tripped it. */
	if (!running && !ended_by_itself(s))
		return;
	va_start(args, format);
	message = xvasprintf(format, args);
	va_end(args);
	end_with(s, OUTCOME_ABORTED, reason, message);
	if (running) {
		init_link_shut_down(s->init, SIGTERM);
		set_kill_timer(s, s->launch->policy->limits.grace_ms);
	}
	supervisor_record(s, json_pack("{ss ss so}", "event", "abort", "reason", reason, "message",
				       json_from_text(message)));
}

void supervisor_end_grace(struct supervisor *s)
{
	if (s->phase != PHASE_ENDING)
		return;
	limits_sample_now(s->limits);
	kill_sandbox(s);
}

static void end_as_stopped(struct supervisor *s)
{
	AUTO_FREE char *message = xasprintf("stopped by SIG%s", sigabbrev_np(s->stop_signal));

	end_with(s, OUTCOME_STOPPED, NULL, message);
	s->launch->result.signal = s->stop_signal;
}

void supervisor_stop(struct supervisor *s, int signal)
{
	if (s->phase == PHASE_RUNNING && s->stop_signal)
		return;
	s->stop_signal = signal;
	if (s->phase == PHASE_BUILDING)
		end_as_stopped(s);
	set_kill_timer(s, s->phase == PHASE_RUNNING ? s->launch->policy->limits.grace_ms : 0);
}

void supervisor_shut_down(struct supervisor *s, uint64_t grace_ms, const char *message)
{
	if (s->phase == PHASE_RUNNING) {
		end_with(s, OUTCOME_STOPPED, NULL, message);
		init_link_shut_down(s->init, SIGTERM);
		set_kill_timer(s, grace_ms);
	} else if (s->phase == PHASE_DRAINING) {
		s->stop_signal = SIGTERM;
		set_kill_timer(s, PATIENCE_MS);
	} else if (grace_ms == 0) {
		supervisor_end_grace(s);
	}
}

/* The grace is over, or our patience is. Each time it fires, we wait for less. */
static void on_kill_timer(int fd, short what, void *arg)
{
	struct supervisor *s = arg;

	if (s->phase == PHASE_RUNNING)
		end_as_stopped(s);
	if (s->phase == PHASE_ENDING) {
		supervisor_end_grace(s);
		return;
	}
	if (s->awaited & AWAIT_ROUTER_CLOSED) {
		supervisor_fail(s, "the router did not finish, so the record may lack events");
	} else if (ended_by_itself(s)) {
		if (s->stop_signal)
			end_as_stopped(s);
		else
			end_with(s, OUTCOME_ABORTED, "wall",
				 s->awaited & AWAIT_OUTPUT ? "the output was not read in time" :
							     "the monitor did not exit in time");
	}
	event_base_loopbreak(s->base);
}

void supervisor_agent_ended(struct supervisor *s)
{
	s->phase = PHASE_ENDING;
	/* Init is killing what is left, unless it never had an agent. */
	if (s->launch->result.outcome == OUTCOME_ERROR)
		init_link_shut_down(s->init, SIGKILL);
}

void supervisor_arrived(struct supervisor *s, enum awaited what)
{
	struct error err;

	s->awaited &= ~what;
	if (s->phase == PHASE_BUILDING && !(s->awaited & AWAIT_START) && !attest_begin(s)) {
		s->phase = PHASE_RUNNING;
		s->started_ms = clock_now_ms();
		if (limits_start(s->limits, &err) < 0 || ports_open(s, &err) < 0 ||
		    monitor_start(s, &err) < 0 || agent_start(s, &err) < 0)
			supervisor_fail(s, err.text);
		else
			control_serve(s);
	}
	if (!(s->awaited & AWAIT_EVENTS))
		monitor_finish(s);
	if (!(s->awaited & AWAIT_END))
		event_base_loopbreak(s->base);
}

/* A finished agent's output may wait for its reader until the deadline; an aborted one's, briefly.
 */
static void start_draining(struct supervisor *s)
{
	const struct launch *l = s->launch;
	uint64_t wall_ms = l->policy->limits.wall_ms;

	s->phase = PHASE_DRAINING;
	router_link_finish(s->router);
	evtimer_del(s->kill_timer);
	if (s->stop_signal || !ended_by_itself(s))
		set_kill_timer(s, PATIENCE_MS);
	else if (wall_ms != LIMIT_NONE)
		set_kill_timer(s, wall_ms - MIN(wall_ms, l->result.wall_ms) + PATIENCE_MS);
}

static void on_init_exit(int fd, short what, void *arg)
{
	struct supervisor *s = arg;
	struct result *result = &s->launch->result;
	struct rusage usage = { 0 };

	init_link_read_rest(s->init);
	limits_check_counts(s->limits); /* out of memory, the kernel kills init too */
	if (s->phase < PHASE_ENDING)
		supervisor_fail(s, "the sandbox's init died");
	(void)wait4(s->init_pid, NULL, 0, &usage);
	result->cpu_ms = (uint64_t)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000 +
			 (uint64_t)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1000;
	result->max_rss_bytes = (uint64_t)usage.ru_maxrss * 1024;
	if (s->started_ms)
		result->wall_ms = MAX(clock_now_ms() - s->started_ms, 1);
	start_draining(s);
	supervisor_arrived(s, AWAIT_INIT_EXIT);
}

static void on_router_ready(void *arg)
{
	supervisor_arrived(arg, AWAIT_ROUTER_READY);
}

static void on_router_authority(const char *pem, void *arg)
{
	struct supervisor *s = arg;

	init_link_send(s->init, INIT_AUTHORITY, pem, strlen(pem), NULL, 0);
}

static int on_router_need_credential(const char *service, void *arg, struct error *err)
{
	return credentials_ask(arg, service, err);
}

static void on_router_event(json_t *event, void *arg)
{
	struct supervisor *s = arg;

	if (attest_takes_event(s, event))
		return;
	launch_record(s->launch, json_incref(event));
	limits_see_event(s->limits, event);
	model_usage_see_event(s, event);
	quarantine_see_event(s, event);
}

static int on_router_commit(void *arg)
{
	return supervisor_record(arg, NULL) ? 0 : -EIO;
}

static int on_router_join(const struct router_join *request, void *arg, struct error *err)
{
	return peers_join(arg, request, err);
}

static int on_router_policy_set(void *arg, struct error *err)
{
	return phases_confirmed(arg, err);
}

static void on_router_closed(const char *error, void *arg)
{
	if (error)
		supervisor_fail(arg, error);
	supervisor_arrived(arg, AWAIT_ROUTER_CLOSED);
}

static int start_loop(struct supervisor *s, struct error *err)
{
	struct event_config *config = event_config_new();

	/* With so few descriptors, poll() is as quick as epoll, and has nothing to set up. */
	if (config) {
		event_config_avoid_method(config, "epoll");
		event_config_set_flag(config, EVENT_BASE_FLAG_NOLOCK | EVENT_BASE_FLAG_IGNORE_ENV |
						      EVENT_BASE_FLAG_PRECISE_TIMER |
						      EVENT_BASE_FLAG_NO_CACHE_TIME);
		s->base = event_base_new_with_config(config);
		event_config_free(config);
	}
	if (!s->base || !(s->kill_timer = evtimer_new(s->base, on_kill_timer, s)))
		return fail(err, EIO, "cannot start an event loop");
	s->limits = limits_new(s);
	return signals_watch(s, &s->signals, err);
}

static unsigned network_features(const struct policy *policy)
{
	if (policy->network.widen) /* the link cannot change with the policy */
		return NETNS_UDP | NETNS_IPV6;
	return (decide_may_use_udp(policy) ? NETNS_UDP : 0U) |
	       (decide_may_use_ipv6(policy) ? NETNS_IPV6 : 0U);
}

static int start_sandbox(struct supervisor *s, struct error *err)
{
	struct launch *l = s->launch;
	const struct builder_request request = { &l->account, l->root,
						 &l->profile, network_features(l->policy),
						 &l->env,     policy_opens_tls(l->policy) };
	int channel, pidfd;

	s->init_pid = builder_start(&request, &channel, err);
	if (s->init_pid < 0)
		return s->init_pid;
	s->awaited |= AWAIT_INIT_READY | AWAIT_INIT_EXIT;
	s->init = init_link_new(s, channel);
	pidfd = (int)syscall(SYS_pidfd_open, s->init_pid, 0);
	if (pidfd < 0)
		return fail_errno(err, "cannot watch the sandbox");
	s->init_exit = supervisor_watch(s, pidfd, EV_READ, on_init_exit, s);
	return 0;
}

static int link_router(struct supervisor *s, struct error *err)
{
	static const struct router_callbacks callbacks = { .ready = on_router_ready,
							   .event = on_router_event,
							   .commit = on_router_commit,
							   .join = on_router_join,
							   .authority = on_router_authority,
							   .need_credential =
								   on_router_need_credential,
							   .policy_set = on_router_policy_set,
							   .closed = on_router_closed };
	struct launch *l = s->launch;
	int channel = l->router.channel;
	int r = router_give_certificates(&l->router, root_certificates(l->root), err);

	if (r < 0)
		return r;
	l->router.channel = -1;
	s->awaited |= AWAIT_ROUTER_READY | AWAIT_ROUTER_CLOSED;
	s->to_router = outbox_new(s, channel, "the router");
	return router_link_new(s->base, channel, l->policy, l->run.id, &callbacks, s, &s->router,
			       err);
}

static int open_streams(struct supervisor *s, struct error *err)
{
	struct launch *l = s->launch;
	struct streams_options options = {
		.chown = l->account.reserved,
		.uid = l->account.host_uid,
		.gid = l->account.host_gid,
		.count_discarded = l->policy->limits.idle_ms != LIMIT_NONE ||
				   l->policy->limits.output != LIMIT_NONE,
	};
	int r;

	recording_prepare_streams(l, &options);
	r = streams_open(&options, &s->streams, err);
	if (r < 0)
		return r;
	if (streams_interactive(s->streams))
		s->awaited |= AWAIT_TERMINAL;
	recording_see_streams(l, streams_interactive(s->streams), streams_joined(s->streams));
	return 0;
}

struct event *supervisor_watch(struct supervisor *s, int fd, short what, event_callback_fn callback,
			       void *arg)
{
	struct event *event = event_new(s->base, fd, what, callback, arg);

	if (!event || (fd >= 0 && event_add(event, NULL) < 0))
		out_of_memory();
	return event;
}

static void collect_final_counts(struct supervisor *s)
{
	struct result *result = &s->launch->result;
	int lost = s->streams ? streams_output_error(s->streams) : 0;

	if (lost) {
		AUTO_FREE char *message = xasprintf("output was lost: %s", strerror(lost));

		supervisor_fail(s, message);
	}
	limits_check_counts(s->limits);
	if (s->router) {
		struct router_activity activity = router_link_activity(s->router);

		result->bytes_sent = activity.bytes_up;
		result->bytes_received = activity.bytes_down;
	}
}

static void release(struct supervisor *s)
{
	quarantine_free(s);
	monitor_free(s);
	if (s->awaited & AWAIT_INIT_EXIT) {
		kill(s->init_pid, SIGKILL);
		spawn_wait(s->init_pid);
	}
	attest_free(s);
	control_leave_loop(s);
	detach_leave_loop();
	if (s->drained)
		event_free(s->drained);
	inbound_end_all(s);
	ports_close(s->ports);
	peers_close(s);
	credentials_stop(s->launch->credentials);
	streams_close(s->streams);
	if (s->to_router)
		outbox_free(s->to_router);
	router_link_free(s->router);
	router_end(&s->launch->router);
	limits_finish(s->limits);
	init_link_free(s->init);
	signals_free(s->signals);
	if (s->init_exit) {
		close(event_get_fd(s->init_exit));
		event_free(s->init_exit);
	}
	if (s->kill_timer)
		event_free(s->kill_timer);
	if (s->base)
		event_base_free(s->base);
	close_fd(&s->proc);
	close_fd(&s->terminal);
}

void supervise(struct launch *launch)
{
	struct supervisor s = { .launch = launch, .proc = -1, .terminal = -1 };
	struct error err;

	/* The streams come last: no other child is to inherit their pipes. */
	if (start_loop(&s, &err) < 0 || link_router(&s, &err) < 0 || start_sandbox(&s, &err) < 0 ||
	    control_open(&s, &err) < 0 || open_streams(&s, &err) < 0)
		supervisor_fail(&s, err.text);
	else if (event_base_dispatch(s.base) != 0)
		supervisor_fail(&s, "the event loop failed");
	collect_final_counts(&s);
	release(&s);
}
