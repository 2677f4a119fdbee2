#include "launcher/links/outbox.h"

#include <fcntl.h>
#include <string.h>
#include <sys/queue.h>

#include "base/alloc.h"
#include "base/msg.h"

#define MESSAGES_MAX 65536

struct message {
	STAILQ_ENTRY(message) next;
	uint32_t type;
	size_t len, n_fds;
	int fds[MSG_FDS_MAX];
	char payload[];
};

struct outbox {
	struct supervisor *s;
	const char *peer;
	int channel;
	struct event *writable; /* once it has been needed */
	STAILQ_HEAD(, message) messages;
	size_t n_messages;
};

struct outbox *outbox_new(struct supervisor *s, int channel, const char *peer)
{
	struct outbox *outbox = xmalloc(sizeof(*outbox));

	*outbox = (struct outbox){ .s = s, .peer = peer, .channel = channel };
	STAILQ_INIT(&outbox->messages);
	return outbox;
}

static void check(const struct outbox *outbox, int r)
{
	if (r < 0 && r != -EPIPE) {
		AUTO_FREE char *text = xasprintf("cannot reach %s: %s", outbox->peer, strerror(-r));

		supervisor_fail(outbox->s, text);
	}
}

static void free_message(struct message *message)
{
	while (message->n_fds)
		close(message->fds[--message->n_fds]);
	free(message);
}

static void drop_first(struct outbox *outbox)
{
	struct message *first = STAILQ_FIRST(&outbox->messages);

	STAILQ_REMOVE_HEAD(&outbox->messages, next);
	outbox->n_messages--;
	free_message(first);
}

static void on_writable(int fd, short what, void *arg)
{
	struct outbox *outbox = arg;

	for (const struct message *l; (l = STAILQ_FIRST(&outbox->messages)); drop_first(outbox)) {
		int r = msg_send(fd, l->type, l->payload, l->len, l->fds, l->n_fds);

		if (r == -EAGAIN) {
			event_add(outbox->writable, NULL);
			return;
		}
		check(outbox, r);
	}
}

static int enqueue(struct outbox *outbox, uint32_t type, const void *payload, size_t len,
		   const int *fds, size_t n_fds)
{
	struct message *message;

	if (outbox->n_messages == MESSAGES_MAX)
		return -ENOBUFS;
	message = xmalloc(sizeof(*message) + len);
	*message = (struct message){ .type = type, .len = len };
	if (len)
		memcpy(message->payload, payload, len);
	for (; message->n_fds < n_fds; message->n_fds++) {
		message->fds[message->n_fds] = fcntl(fds[message->n_fds], F_DUPFD_CLOEXEC, 0);
		if (message->fds[message->n_fds] < 0) {
			free_message(message);
			return -EMFILE;
		}
	}
	STAILQ_INSERT_TAIL(&outbox->messages, message, next);
	outbox->n_messages++;
	if (!outbox->writable)
		outbox->writable =
			supervisor_watch(outbox->s, outbox->channel, EV_WRITE, on_writable, outbox);
	event_add(outbox->writable, NULL);
	return 0;
}

void outbox_send(struct outbox *outbox, uint32_t type, const void *payload, size_t len,
		 const int *fds, size_t n_fds)
{
	int r = outbox->n_messages ? -EAGAIN :
				     msg_send(outbox->channel, type, payload, len, fds, n_fds);

	check(outbox, r == -EAGAIN ? enqueue(outbox, type, payload, len, fds, n_fds) : r);
}

size_t outbox_backlog(const struct outbox *outbox)
{
	return outbox->n_messages;
}

void outbox_free(struct outbox *outbox)
{
	if (!outbox)
		return;
	while (outbox->n_messages)
		drop_first(outbox);
	if (outbox->writable)
		event_free(outbox->writable);
	free(outbox);
}
