/* What is read of a repository: the input is tried as an index, as settings and as ignore rules. */
#include "overlay/git/config.h"
#include "overlay/git/ignore.h"
#include "overlay/git/index_file.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/scratch.h"

static void read_staged(const struct git_staged *staged, void *all)
{
	buf_add(all, staged->id, staged->id_size);
	buf_add_str(all, staged->path);
}

/* An index that has been marked is still an index, and marking it again changes nothing. */
static void try_index(const char *data, size_t len)
{
	AUTO_STRV struct strv paths = { 0 }, tracked = { 0 }, tracked_again = { 0 }, listed = { 0 };
	AUTO_BUF struct buf index = { 0 }, once = { 0 }, twice = { 0 }, staged = { 0 };

	strv_push(&paths, "a");
	buf_add(&index, data, len);
	(void)git_index_paths_are_safe(&index, 20);
	(void)git_index_visit(&index, 20, read_staged, &staged);
	git_index_list_paths(&index, 32, "a", &listed);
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

/* Whatever the rules, a last one that takes all back leaves nothing ignored. */
static void try_ignore_rules(const char *data, size_t len)
{
	AUTO_BUF struct buf text = { 0 };
	struct git_ignore rules = { 0 };

	buf_add(&text, data, len);
	git_ignore_add(&rules, buf_str(&text));
	(void)git_ignore_matches(&rules, "a/b/a/b/c.o", false);
	(void)git_ignore_matches(&rules, "a", true);
	git_ignore_add(&rules, "!*");
	require(!git_ignore_matches(&rules, "a/b", true));
	git_ignore_free(&rules);
}

void fuzz(const char *data, size_t len)
{
	try_index(data, len);
	try_settings(data, len);
	try_ignore_rules(data, len);
}
