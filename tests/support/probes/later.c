/* Preloaded, it puts time() forward by as many seconds as the file $LATER has bytes. */
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>

time_t time(time_t *out) /* NOLINT(readability-inconsistent-declaration-parameter-name) */
{
	const char *path = getenv("LATER");
	struct timespec now;
	struct stat st;

	clock_gettime(CLOCK_REALTIME, &now);
	if (path && stat(path, &st) == 0)
		now.tv_sec += st.st_size;
	if (out)
		*out = now.tv_sec;
	return now.tv_sec;
}
