#include "launcher/links/outbox.h"

#include <fcntl.h>
#include <string.h>
#include <sys/queue.h>

#include "base/alloc.h"
#include "base/msg.h"

#define LETTERS_MAX 65536

struct letter {
	STAILQ_ENTRY(letter) next;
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
	STAILQ_HEAD(, letter) letters;
	size_t n_letters;
};

struct outbox *outbox_new(struct supervisor *s, int channel, const char *peer)
{
	struct outbox *outbox = xmalloc(sizeof(*outbox));

	*outbox = (struct outbox){ .s = s, .peer = peer, .channel = channel };
	STAILQ_INIT(&outbox->letters);
	return outbox;
}

static void check(const struct outbox *outbox, int r)
{
	if (r < 0 && r != -EPIPE) {
		AUTO_FREE char *text = xasprintf("cannot reach %s: %s", outbox->peer, strerror(-r));

		supervisor_fail(outbox->s, text);
	}
}

static void free_letter(struct letter *letter)
{
	while (letter->n_fds)
		close(letter->fds[--letter->n_fds]);
	free(letter);
}

static void drop_first(struct outbox *outbox)
{
	struct letter *first = STAILQ_FIRST(&outbox->letters);

	STAILQ_REMOVE_HEAD(&outbox->letters, next);
	outbox->n_letters--;
	free_letter(first);
}

static void on_writable(int fd, short what, void *arg)
{
	struct outbox *outbox = arg;

	for (const struct letter *l; (l = STAILQ_FIRST(&outbox->letters)); drop_first(outbox)) {
		int r = msg_send(fd, l->type, l->payload, l->len, l->fds, l->n_fds);

		if (r == -EAGAIN) {
			event_add(outbox->writable, NULL);
			return;
		}
		check(outbox, r);
	}
}

static int keep(struct outbox *outbox, uint32_t type, const void *payload, size_t len,
		const int *fds, size_t n_fds)
{
	struct letter *letter;

	if (outbox->n_letters == LETTERS_MAX)
		return -ENOBUFS;
	letter = xmalloc(sizeof(*letter) + len);
	*letter = (struct letter){ .type = type, .len = len };
	if (len)
		memcpy(letter->payload, payload, len);
	for (; letter->n_fds < n_fds; letter->n_fds++) {
		letter->fds[letter->n_fds] = fcntl(fds[letter->n_fds], F_DUPFD_CLOEXEC, 0);
		if (letter->fds[letter->n_fds] < 0) {
			free_letter(letter);
			return -EMFILE;
		}
	}
	STAILQ_INSERT_TAIL(&outbox->letters, letter, next);
	outbox->n_letters++;
	if (!outbox->writable)
		outbox->writable =
			supervisor_watch(outbox->s, outbox->channel, EV_WRITE, on_writable, outbox);
	event_add(outbox->writable, NULL);
	return 0;
}

void outbox_send(struct outbox *outbox, uint32_t type, const void *payload, size_t len,
		 const int *fds, size_t n_fds)
{
	int r = outbox->n_letters ? -EAGAIN :
				    msg_send(outbox->channel, type, payload, len, fds, n_fds);

	check(outbox, r == -EAGAIN ? keep(outbox, type, payload, len, fds, n_fds) : r);
}

size_t outbox_backlog(const struct outbox *outbox)
{
	return outbox->n_letters;
}

void outbox_free(struct outbox *outbox)
{
	while (outbox->n_letters)
		drop_first(outbox);
	if (outbox->writable)
		event_free(outbox->writable);
	free(outbox);
}
