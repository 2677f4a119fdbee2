/*
 * hog KIND AMOUNT [later]: takes that many MiB, or tasks, and no more; says "holding"; waits for
 * input. With `later`, it waits for a byte of input first.
 */
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/shm.h>
#include <unistd.h>

static size_t amount, bytes;

static void hold(void)
{
	char byte;

	puts("holding");
	fflush(stdout);
	exit(read(STDIN_FILENO, &byte, 1) < 0);
}

static void map(int flags, int fd)
{
	memset(mmap(NULL, bytes, PROT_READ | PROT_WRITE, flags, fd, 0), 1, bytes);
}

static int fill(int fd)
{
	if (posix_fallocate(fd, 0, (off_t)bytes) != 0)
		exit(2);
	return fd;
}

static void *sleep_on(void *arg)
{
	pause();
	return arg;
}

static void *map_and_hold(void *arg)
{
	map(MAP_PRIVATE | MAP_ANONYMOUS, -1);
	hold();
	return arg;
}

static void *fill_own_descriptor(void *arg)
{
	if (unshare(CLONE_FILES) < 0)
		exit(2);
	fill(memfd_create("hog", 0));
	hold();
	return arg;
}

/* Each process forks in turn, but a counter that they share bounds them. */
static void bomb(size_t count)
{
	size_t *made = mmap(NULL, sizeof(*made), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS,
			    -1, 0);
	pid_t first = getpid();

	while (__atomic_fetch_add(made, 1, __ATOMIC_RELAXED) < count && fork() >= 0)
		continue;
	if (getpid() != first)
		pause();
}

int main(int argc, char **argv)
{
	const char *kind = argv[1];
	pthread_t thread;

	amount = strtoul(argv[2], NULL, 10);
	bytes = amount << 20;
	signal(SIGTERM, SIG_IGN);
	if (argc > 3 && getchar() == EOF)
		return 2;
	if (strcmp(kind, "heap") == 0) {
		map(MAP_PRIVATE | MAP_ANONYMOUS, -1);
	} else if (strcmp(kind, "shared") == 0) {
		map(MAP_SHARED | MAP_ANONYMOUS, -1);
	} else if (strcmp(kind, "tmpfs") == 0) {
		close(fill(open("/tmp/hog", O_RDWR | O_CREAT, 0600)));
	} else if (strcmp(kind, "memfd") == 0) {
		fill(memfd_create("hog", 0));
	} else if (strcmp(kind, "undumpable") == 0) {
		prctl(PR_SET_DUMPABLE, 0);
		fill(memfd_create("hog", 0));
	} else if (strcmp(kind, "own-descriptors") == 0) {
		pthread_create(&thread, NULL, fill_own_descriptor, NULL);
		pause();
	} else if (strcmp(kind, "sysv") == 0) {
		for (size_t i = 0; i < amount; i++)
			shmdt(memset(shmat(shmget(IPC_PRIVATE, 1 << 20, 0600), NULL, 0), 1,
				     1 << 20));
	} else if (strcmp(kind, "leaderless") == 0) {
		pthread_create(&thread, NULL, map_and_hold, NULL);
		pthread_exit(NULL);
	} else if (strcmp(kind, "each-once") == 0) {
		map(MAP_PRIVATE | MAP_ANONYMOUS, -1);
		map(MAP_SHARED, fill(open("/dev/shm/hog", O_RDWR | O_CREAT, 0600)));
		map(MAP_SHARED, fill(memfd_create("hog", 0)));
		bomb(4);
	} else if (strcmp(kind, "threads") == 0) {
		for (size_t i = 1; i < amount; i++)
			pthread_create(&thread, NULL, sleep_on, NULL);
	} else if (strcmp(kind, "bomb") == 0) {
		bomb(amount - 1);
	} else {
		return 2;
	}
	hold();
}
