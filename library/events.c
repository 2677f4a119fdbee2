/* Events are read from the record itself. The supervisor only says when it has grown. */
#include <fcntl.h>
#include <sys/socket.h>

#include "library/sandbox.h"
#include "protocol/run.h"

static int open_record(struct agentrun_sandbox *sandbox, struct error *err)
{
	AUTO_CLOSE int fd = openat(sandbox->directory, RECORD_FILE, O_RDONLY | O_CLOEXEC);

	if (fd < 0 || !(sandbox->record = fdopen(fd, "r")))
		return fail_errno(err, "cannot open %s/" RECORD_FILE, sandbox->path);
	(void)take_fd(&fd);
	return 0;
}

/* Call before reading the record, so that no notice of a new event is missed. */
static void clear_notices(int watcher)
{
	while (connection_await(watcher, 0, NULL) == 0) {
		AUTO_JSON json_t *notice = NULL;

		if (connection_receive(watcher, &notice, NULL, NULL) < 0) {
			(void)shutdown(watcher, SHUT_RDWR);
			return;
		}
	}
}

static int read_line(struct agentrun_sandbox *sandbox, char **event, struct error *err)
{
	AUTO_FREE char *line = NULL;
	size_t size = 0;
	ssize_t len;

	clearerr(sandbox->record);
	len = getline(&line, &size, sandbox->record);
	if (len > 0 && line[len - 1] == '\n') {
		line[len - 1] = '\0';
		*event = take_ptr(line);
		return 1;
	}
	if (!feof(sandbox->record) || (len > 0 && fseeko(sandbox->record, -len, SEEK_CUR) < 0))
		return fail_errno(err, "cannot read %s/" RECORD_FILE, sandbox->path);
	return 0;
}

int agentrun_next_event(struct agentrun_sandbox *sandbox, char **event,
			struct agentrun_error *error)
{
	int r;

	pthread_mutex_lock(&sandbox->lock);
	if (sandbox->watcher >= 0)
		clear_notices(sandbox->watcher);
	r = sandbox->record ? 0 : open_record(sandbox, as_error(error));
	r = r ?: read_line(sandbox, event, as_error(error));
	pthread_mutex_unlock(&sandbox->lock);
	return r;
}

static int start_watching(struct agentrun_sandbox *sandbox, struct error *err)
{
	AUTO_CLOSE int fd = connection_dial(sandbox->directory, err);
	int r = fd < 0 ? fd :
			 connection_send(fd, json_pack("{ss}", "request", "watch"), NULL, 0, err);

	if (r < 0)
		return r == -ESHUTDOWN ? sandbox->end : r;
	return sandbox->watcher = take_fd(&fd);
}

int agentrun_events_fd(struct agentrun_sandbox *sandbox, struct agentrun_error *error)
{
	int fd;

	pthread_mutex_lock(&sandbox->lock);
	fd = sandbox->watcher >= 0 ? sandbox->watcher : start_watching(sandbox, as_error(error));
	pthread_mutex_unlock(&sandbox->lock);
	return fd;
}
