/* renames FROM TO [COUNT]: one rename; or COUNT to and fro, printing microseconds for each. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

int main(int argc, char **argv)
{
	long count = argc > 3 ? strtol(argv[3], NULL, 10) : 1;
	struct timespec start, end;

	if (argc < 3)
		return 2;
	clock_gettime(CLOCK_MONOTONIC, &start);
	for (long i = 0; i < count; i++) {
		if (rename(argv[1 + i % 2], argv[2 - i % 2]) < 0) {
			perror("rename");
			return 1;
		}
	}
	clock_gettime(CLOCK_MONOTONIC, &end);
	if (argc > 3)
		printf("%f\n", ((double)(end.tv_sec - start.tv_sec) * 1e6 +
				(double)(end.tv_nsec - start.tv_nsec) / 1e3) /
				       (double)count);
	return 0;
}
