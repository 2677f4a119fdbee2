/* What is read of a repository: the input is tried as an index, and as a settings file. */
#include "overlay/git/config.h"
#include "overlay/git/index_file.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/scratch.h"

/* An index that has been marked is still an index, and marking it again changes nothing. */
static void try_index(const char *data, size_t len)
{
	AUTO_STRV struct strv paths = { 0 }, tracked = { 0 }, tracked_again = { 0 };
	AUTO_BUF struct buf index = { 0 }, once = { 0 }, twice = { 0 };

	strv_push(&paths, "a");
	buf_add(&index, data, len);
	(void)git_index_paths_are_safe(&index, 20);
	if (git_index_skip_paths(&index, &paths, &once, &tracked) < 0)
		return;
	require(git_index_skip_paths(&once, &paths, &twice, &tracked_again) == 0);
	require(once.len == twice.len && memcmp(once.data, twice.data, once.len) == 0);
	require(tracked.n == tracked_again.n);
}

static void try_settings(const char *data, size_t len)
{
	AUTO_GIT_SETTINGS struct git_settings settings = { 0 };

	scratch_enter();
	scratch_write("/in/config", data, len);
	git_settings_read_repository(&settings, "/in", "/in");
	scratch_leave();
	for (size_t i = 0; i < settings.n; i++)
		require(strchr(settings.v[i].key, '.') && strlen(settings.v[i].value) <= len + 4);
}

void fuzz(const char *data, size_t len)
{
	try_index(data, len);
	try_settings(data, len);
}
