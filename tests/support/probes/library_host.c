/* A harness on libagentrun. `library_host SCENE` exits with 0 if all was as the header says. */

#include <dirent.h>
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "include/agentrun.h"

#define THREADS 16
#define JOBS_AT_ONCE 150

#define WORDS(...) ((const char *[]){ __VA_ARGS__, NULL })
#define COMMAND(...)                                                                               \
	(&(struct agentrun_command){ .size = sizeof(struct agentrun_command), __VA_ARGS__ })
#define OPTIONS(...)                                                                               \
	(&(struct agentrun_options){ .size = sizeof(struct agentrun_options), __VA_ARGS__ })
#define CHECK(condition) check((condition), __LINE__)

static __thread struct agentrun_error error;
static __thread struct agentrun_result result;
static struct agentrun_sandbox *box;

static void check(int holds, int line)
{
	if (!holds) {
		fprintf(stderr, "line %d: %s %s\n", line, error.text, result.json ?: "");
		_exit(1);
	}
}

static int execute(const struct agentrun_command *command)
{
	agentrun_result_free(&result);
	return agentrun_exec(box, command, &result, &error);
}

static int readable(int fd, int timeout_ms)
{
	return poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, timeout_ms) == 1;
}

static void results(void)
{
	CHECK(execute(COMMAND(.argv = WORDS("sh", "-c", "cat; echo $A >&2; pwd >&2; exit 3"),
			      .input = "a\0b", .input_len = 3, .env = WORDS("A=1"),
			      .cwd = "/tmp")) == 0);
	CHECK(result.outcome == AGENTRUN_EXITED && result.exit_code == 3);
	CHECK(result.out_len == 3 && !memcmp(result.out, "a\0b", 4));
	CHECK(!strcmp(result.err, "1\n/tmp\n"));
	CHECK(execute(COMMAND(.argv = WORDS("sh", "-c", "echo so far; sleep 60"),
			      .timeout_ms = 50)) == 0);
	CHECK(result.outcome == AGENTRUN_ABORTED && !strcmp(result.reason, "timeout"));
	CHECK(execute(COMMAND(.argv = WORDS("seq", "100000"), .output_max = 4)) == 0);
	CHECK(result.truncated && !strcmp(result.out, "1\n2\n") && result.exit_code == 0);
	CHECK(execute(COMMAND(.argv = WORDS("tty"), .flags = AGENTRUN_TERMINAL)) == 0);
	CHECK(strstr(result.out, "/dev/pts/") != NULL);
	CHECK(execute(COMMAND(.argv = WORDS("no-such-command"))) == 0);
	CHECK(result.exit_code == 127 && result.error == ENOENT);
	CHECK(execute(COMMAND(.argv = NULL)) == -EINVAL);
	CHECK(execute(&(struct agentrun_command){ .argv = WORDS("true") }) == -EINVAL);
}

static void files(void)
{
	const size_t size = 50 << 20;
	char *sent = memset(malloc(size), 'x', size), *got;
	size_t len;

	CHECK(agentrun_write_file(box, "/tmp/a/b", sent, size, &error) == 0);
	CHECK(agentrun_read_file(box, "/tmp/a/b", size, &got, &len, &error) == 0);
	CHECK(len == size && !memcmp(sent, got, size));
	free(got);
	CHECK(agentrun_read_file(box, "/tmp/a/b", size - 1, &got, &len, &error) == -EFBIG);
	CHECK(agentrun_read_file(box, "/tmp/a", 1, &got, &len, &error) == -EISDIR);
	CHECK(agentrun_read_file(box, "/tmp/none", 1, &got, &len, &error) == -ENOENT);
	CHECK(agentrun_copy_out(box, "/tmp/a/b", "copy", &error) == 0);

	/* With its default action, a SIGPIPE would end this program. */
	CHECK(execute(COMMAND(.argv = WORDS("chmod", "0", "/tmp/a/b"))) == 0);
	CHECK(agentrun_write_file(box, "/tmp/a/b", sent, size, &error) == -EACCES);
	CHECK(agentrun_copy_in(box, "copy", "/tmp/a/b", &error) == -EACCES);
	free(sent);
}

static void *echo_many(void *number)
{
	char text[32];

	for (int i = 0; i < 20; i++) {
		snprintf(text, sizeof(text), "%d.%d", *(int *)number, i);
		CHECK(execute(COMMAND(.argv = WORDS("printf", text))) == 0);
		CHECK(!strcmp(result.out, text));
	}
	agentrun_result_free(&result);
	return NULL;
}

static void threads(void)
{
	pthread_t all[THREADS];
	int numbers[THREADS];

	for (int i = 0; i < THREADS; i++) {
		numbers[i] = i;
		CHECK(pthread_create(&all[i], NULL, echo_many, &numbers[i]) == 0);
	}
	for (int i = 0; i < THREADS; i++)
		pthread_join(all[i], NULL);
}

/* More at once than the channel to init holds. */
static void burst(void)
{
	static struct agentrun_job *jobs[JOBS_AT_ONCE];
	static char padding[60000];

	memset(padding, 'x', sizeof(padding) - 1);
	for (int i = 0; i < JOBS_AT_ONCE; i++)
		CHECK(agentrun_job_start(box, COMMAND(.argv = WORDS("true", padding)), &jobs[i],
					 &error) == 0);
	for (int i = 0; i < JOBS_AT_ONCE; i++) {
		CHECK(agentrun_job_wait(jobs[i], -1, &result, &error) == 0);
		CHECK(result.outcome == AGENTRUN_EXITED && result.exit_code == 0);
		agentrun_result_free(&result);
		agentrun_job_close(jobs[i]);
	}
}

static void polling(void)
{
	struct agentrun_job *job;
	char reply[8] = "";

	CHECK(agentrun_job_start(box, COMMAND(.argv = WORDS("cat"), .flags = AGENTRUN_STDIN), &job,
				 &error) == 0);
	CHECK(write(agentrun_job_stream(job, 0), "hi", 2) == 2);
	CHECK(readable(agentrun_job_stream(job, 1), 30000));
	CHECK(read(agentrun_job_stream(job, 1), reply, 7) == 2 && !strcmp(reply, "hi"));
	CHECK(agentrun_job_wait(job, 0, &result, &error) == -ETIMEDOUT);
	CHECK(agentrun_job_signal(job, SIGTERM, &error) == 0);
	CHECK(readable(agentrun_job_fd(job), 30000));
	CHECK(agentrun_job_wait(job, 0, &result, &error) == 0 && result.signal == SIGTERM);
	agentrun_job_close(job);
}

static int count_events(const char *text)
{
	char *event;
	int n = 0;

	for (; agentrun_next_event(box, &event, &error) == 1; free(event))
		n += strstr(event, text) != NULL;
	return n;
}

static void events(void)
{
	int fd = agentrun_events_fd(box, &error);

	CHECK(readable(fd, 30000) && count_events("\"start\"") == 1 && !readable(fd, 0));
	CHECK(agentrun_set_policy(box, WORDS("offline"), &error) == 0);
	CHECK(readable(fd, 30000) && count_events("previous_hash") == 1);
	CHECK(agentrun_set_policy(box, WORDS("offline", "--allow", "a.test"), &error) < 0);
	CHECK(strstr(error.text, "widen") != NULL);
}

/* A host that reaps nothing, and so leaves the library no exit status. */
static void handles(void)
{
	struct agentrun_sandbox *other = NULL;

	signal(SIGCHLD, SIG_IGN);
	CHECK(agentrun_spawn(OPTIONS(.options = WORDS("-p", "no-such")), &other, &error) < 0);
	CHECK(strstr(error.text, "no-such") != NULL);
	CHECK(agentrun_spawn(OPTIONS(.program = "/nowhere"), &other, NULL) == -ENOENT);
	CHECK(agentrun_open("no-such", NULL, &other, &error) < 0 && !other);
	CHECK(agentrun_open(agentrun_id(box), NULL, &other, &error) == 0);
	CHECK(!strcmp(agentrun_directory(box), agentrun_directory(other)));
	agentrun_close(other);
	CHECK(agentrun_spawn(OPTIONS(.command = WORDS("false")), &other, &error) == 0);
	CHECK(agentrun_wait(other, -1, &result, &error) == 0 && result.exit_code == 1);
	agentrun_close(other);
}

static void crash(void)
{
	puts(agentrun_id(box));
	fflush(stdout);
	raise(SIGKILL);
}

static void stop(void)
{
	agentrun_result_free(&result);
	CHECK(!readable(agentrun_fd(box), 0));
	CHECK(agentrun_wait(box, 0, &result, &error) == -ETIMEDOUT);
	CHECK(agentrun_stop(box, -1, &error) == 0 && readable(agentrun_fd(box), 30000));
	CHECK(agentrun_wait(box, 0, &result, &error) == 0 && result.outcome == AGENTRUN_STOPPED);
	CHECK(readable(agentrun_fd(box), 0) && agentrun_stop(box, 0, &error) == 0);
	CHECK(execute(COMMAND(.argv = WORDS("true"))) == -ESHUTDOWN);
	agentrun_close(box);
}

static int count_descriptors(void)
{
	DIR *dir = opendir("/proc/self/fd");
	int n = 0;

	while (dir && readdir(dir))
		n++;
	CHECK(dir && closedir(dir) == 0);
	return n;
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*play)(void);
	} scenes[] = { { "results", results }, { "files", files },     { "threads", threads },
		       { "burst", burst },     { "polling", polling }, { "events", events },
		       { "handles", handles }, { "crash", crash } };
	int descriptors = count_descriptors();

	for (size_t i = 0; argc == 2 && i < sizeof(scenes) / sizeof(*scenes); i++) {
		if (strcmp(scenes[i].name, argv[1]) != 0)
			continue;
		CHECK(agentrun_spawn(NULL, &box, &error) == 0);
		scenes[i].play();
		stop();
		CHECK(count_descriptors() == descriptors);
		return 0;
	}
	return 2;
}
