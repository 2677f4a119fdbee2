/*
 * Gives the router the host's resolver files again when they change, as on joining a VPN. The
 * router looks a name up only once an event of its own is acknowledged, so that is the time to
 * check.
 */
#include <fcntl.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "launcher/core/supervisor.h"
#include "launcher/links/router_channel.h"

#define REQUEST_CHECK_MS 100

static const char *const paths[] = { ROUTER_RESOLV_CONF, ROUTER_HOSTS };

static struct {
	struct stat seen[ARRAY_LEN(paths)];
	uint64_t checked_ms;
} files;

static bool has_changed(const char *path, struct stat *seen)
{
	const struct stat before = *seen;

	if (stat(path, seen) < 0)
		*seen = (struct stat){ 0 };
	return seen->st_dev != before.st_dev || seen->st_ino != before.st_ino ||
	       seen->st_size != before.st_size || seen->st_ctim.tv_sec != before.st_ctim.tv_sec ||
	       seen->st_ctim.tv_nsec != before.st_ctim.tv_nsec;
}

static int start(struct supervisor *s, struct error *err)
{
	for (size_t i = 0; i < ARRAY_LEN(paths); i++)
		(void)has_changed(paths[i], &files.seen[i]);
	return 0;
}

static void check(void)
{
	static const enum router_message messages[] = { ROUTER_NEW_RESOLV_CONF, ROUTER_NEW_HOSTS };

	files.checked_ms = clock_now_ms();
	for (size_t i = 0; i < ARRAY_LEN(paths); i++) {
		AUTO_CLOSE int fd = has_changed(paths[i], &files.seen[i]) ?
					    open(paths[i], O_RDONLY | O_CLOEXEC) :
					    -1;

		if (fd >= 0)
			router_channel_send(messages[i], NULL, 0, &fd, 1);
	}
}

static void on_event(struct supervisor *s, const json_t *event)
{
	if (json_object_get(event, "decision") && !json_object_get(event, "request"))
		check();
}

/* For the requests of a connection, which come far more often and seldom lead to a look-up. */
static void on_notice(struct supervisor *s, enum notice notice)
{
	if (notice == NOTICE_RECORD_GREW && supervisor_phase(s) == PHASE_RUNNING &&
	    files.checked_ms && clock_now_ms() - files.checked_ms >= REQUEST_CHECK_MS)
		check();
}

static void stop(struct supervisor *s)
{
	files = (typeof(files)){ 0 };
}

const struct supervisor_part resolver_files_part = {
	.start = start, .notice = on_notice, .event = on_event, .stop = stop
};
