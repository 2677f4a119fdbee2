#include "launcher/credentials/secret.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/json.h"
#include "launcher/credentials/command.h"
#include "launcher/credentials/token.h"
#include "policy/keys/limits.h"

#define SPACE " \t\r\n"

void secret_wipe(char **text)
{
	if (*text)
		explicit_bzero(*text, strlen(*text));
	free(take_ptr(*text));
}

void secret_init(struct secret *s, const struct service_secret *from, uint64_t refresh_ms)
{
	s->from = (struct service_secret){ from->kind, xstrdup(from->source ?: "") };
	s->refresh_ms = refresh_ms			  ?:
				from->kind == SECRET_FILE ? SECRET_FILE_REFRESH_MS :
							    SECRET_COMMAND_REFRESH_MS;
	s->expires_ms = from->kind == SECRET_NONE ? UINT64_MAX : 0;
}

static bool can_change(const struct secret *s)
{
	return s->from.kind == SECRET_CMD || s->is_regular_file;
}

static uint64_t expiry_of(const struct secret *s)
{
	AUTO_JSON json_t *claims = NULL;
	uint64_t life_ms = s->refresh_ms;
	double left_s;

	if (!can_change(s))
		return UINT64_MAX;
	claims = token_part(s->value, 1);
	left_s = json_number_value(json_object_get(claims, "exp")) - (double)time(NULL) -
		 SECRET_EXPIRY_MARGIN_S;
	if (json_is_number(json_object_get(claims, "exp")) && left_s < UINT32_MAX)
		life_ms = MIN(life_ms, (uint64_t)MAX(left_s, 1) * 1000);
	return life_ms == LIMIT_NONE ? UINT64_MAX : clock_now_ms() + life_ms;
}

/* `what` names the source, for a message. */
static int accept_text(struct secret *s, const char *text, const char *what)
{
	size_t len;

	text += strspn(text, SPACE);
	for (len = strlen(text); len > 0 && strchr(SPACE, text[len - 1]);)
		len--;
	if (len == 0)
		return fail(&s->error, ENODATA, "%s is empty; it must hold the secret", what);
	if (len > SECRET_MAX)
		return fail(&s->error, EFBIG, "%s is longer than %d bytes", what, SECRET_MAX);
	for (size_t i = 0; i < len; i++)
		if ((unsigned char)text[i] < ' ' || text[i] == 0x7f)
			return fail(&s->error, EINVAL,
				    "%s must be one line of text, with the secret alone", what);
	if (!s->value || strlen(s->value) != len || memcmp(s->value, text, len) != 0) {
		secret_wipe(&s->previous);
		s->previous = s->value;
		s->value = xstrndup(text, len);
	}
	s->expires_ms = expiry_of(s);
	return 0;
}

static int read_variable(struct secret *s)
{
	const char *name = s->from.source, *text = getenv(name);

	if (!text)
		return fail(&s->error, ENOENT, "%s is not set; export it before agentrun starts",
			    name);
	return accept_text(s, text, name);
}

/* Only the first read may wait, as it does for a pipe. */
static int read_secret_file(struct secret *s)
{
	const char *path = s->from.source;
	AUTO_CLOSE int fd =
		open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC | (s->value ? O_NONBLOCK : 0));
	AUTO_BUF struct buf text = { 0 };
	struct stat st;
	int r;

	if (fd < 0 || fstat(fd, &st) < 0 || read_all(fd, (size_t)2 * SECRET_MAX, &text) < 0)
		return fail(&s->error, errno, "cannot read %s: %s; it must hold the secret", path,
			    strerror(errno));
	s->is_regular_file |= S_ISREG(st.st_mode);
	r = strlen(buf_str(&text)) == text.len ? accept_text(s, buf_str(&text), path) :
						 fail(&s->error, EINVAL, "%s is not text", path);
	if (text.data)
		explicit_bzero(text.data, text.len);
	return r;
}

static void on_command_done(const char *output, const char *error, void *arg)
{
	struct secret *s = arg;

	s->command = NULL;
	s->read_ms = clock_now_ms();
	if (error)
		(void)fail(&s->error, EIO, "%s; run it by hand, in /, to see why", error);
	else
		accept_text(s, output, "the command's output");
	s->done(s->arg);
}

static void run_command(int fd, short what, void *arg)
{
	struct secret *s = arg;
	char *const argv[] = { "/bin/sh", "-c", s->from.source, NULL };

	s->command = command_start(event_get_base(s->delay), argv, NULL, "", on_command_done, s);
	event_free(take_ptr(s->delay));
}

static void plan_command(struct secret *s, struct event_base *base)
{
	uint64_t due = s->read_ms ? s->read_ms + SECRET_COMMAND_GAP_MS : 0, now = clock_now_ms();
	struct timeval delay = clock_timeval(due > now ? due - now : 0);

	s->delay = evtimer_new(base, run_command, s);
	if (!s->delay || evtimer_add(s->delay, &delay) < 0)
		out_of_memory();
}

void secret_read(struct secret *s, struct event_base *base, void (*done)(void *arg), void *arg)
{
	if (s->expires_ms == UINT64_MAX && !can_change(s)) {
		done(arg);
		return;
	}
	s->error.text[0] = '\0';
	s->expires_ms = 0;
	s->done = done;
	s->arg = arg;
	if (s->from.kind == SECRET_CMD) {
		plan_command(s, base);
		return;
	}
	(s->from.kind == SECRET_ENV ? read_variable : read_secret_file)(s);
	done(arg);
}

void secret_cancel(struct secret *s)
{
	if (s->delay)
		event_free(take_ptr(s->delay));
	command_cancel(take_ptr(s->command));
}

void secret_free(struct secret *s)
{
	secret_cancel(s);
	secret_wipe(&s->value);
	secret_wipe(&s->previous);
	free(s->from.source);
}
