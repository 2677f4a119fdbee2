/* A job's streams, for a container's command and for an exec alike. */
#pragma once

#include <poll.h>

#include "docker/http.h"
#include "include/agentrun.h"

#define DETACH_KEYS_MAX 16

/* What a client types, on its way to a job. */
struct input {
	struct buf pending;
	bool open;		    /* more may come */
	char keys[DETACH_KEYS_MAX]; /* that detach the client */
	size_t n_keys, matched;
};

/* `keys` is like "ctrl-p,ctrl-q", which is also what "" means. They count only on a terminal. */
MUST_CHECK int input_init(struct input *input, const char *keys, bool terminal, struct error *err);
void input_free(struct input *input);
#define AUTO_INPUT __attribute__((cleanup(input_free)))

/* Once the connection has been taken over. */
void input_begin(struct input *input, struct request *request);

/* What to wait for. `job` may be NULL, here and below. */
void input_watch(const struct input *input, int client, const struct agentrun_job *job,
		 struct pollfd fds[static 2]);

enum input_state { INPUT_GOES_ON, INPUT_ENDED, INPUT_DETACHED };

/* Moves what can be moved without waiting. INPUT_ENDED once all has reached the job. */
enum input_state input_move(struct input *input, int client, const struct agentrun_job *job);

/* Takes a piece of stream 1 or 2. It may wait. */
typedef void output_sink(int stream, const void *bytes, size_t len, void *arg);

struct output {
	struct agentrun_job *job;
	output_sink *sink;
	void *arg;
	bool ended[2];
};

/* The last of the three is ready when the job has ended. */
void output_watch(const struct output *output, struct pollfd fds[static 3]);
void output_move(struct output *output, const struct pollfd fds[static 3]);

/* What a job that has ended left unread. */
void output_drain(struct output *output);

/* The type of a reply that carries output. */
const char *output_type(const struct request *request, bool terminal);

/* Takes [ROWS, COLUMNS] from ConsoleSize, or `h` and `w` from the query. */
void terminal_choose_size(const json_t *object, struct agentrun_command *command);
MUST_CHECK int resize_terminal(struct request *request, const struct agentrun_job *job,
			       struct error *err);

/* As runc words it, since clients look for these words. `what` is user, folder or command. */
int start_failure(const char *what, const char *name, int error, struct error *err);
