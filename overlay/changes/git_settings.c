#include "overlay/changes/git_settings.h"

#include <git2.h>
#include <regex.h>
#include <string.h>

#include "base/alloc.h"
#include "base/path.h"

#define PATHS "^core\\.(hookspath|fsmonitor)$"
#define INCLUDES "^include(if\\..*)?\\.path$"
#define COMMANDS                                                                                   \
	"\\.(clean|smudge|process|textconv|driver|external|helper|program|"                        \
	"editor|pager|askpass|fsmonitor|[a-z]*cmd|[a-z]*command)$"

static int add_value(const git_config_entry *entry, void *list)
{
	if (entry->value && *entry->value)
		strv_push(list, entry->value);
	return 0;
}

static int add_words(const git_config_entry *entry, void *list)
{
	AUTO_FREE char *copy = xstrdup(entry->value ?: "");

	for (char *rest = copy, *word; (word = strsep(&rest, " \t\n!\"';&|<>()="));)
		if (*word)
			strv_push(list, word);
	return 0;
}

/* Not git_config_foreach_match(), which leaks memory for each key where libgit2 uses PCRE2. */
static void each_match(const git_config *config, const char *pattern, git_config_foreach_cb add,
		       struct strv *list)
{
	git_config_iterator *all;
	git_config_entry *entry;
	regex_t regex;

	if (regcomp(&regex, pattern, REG_EXTENDED | REG_NOSUB) != 0)
		out_of_memory();
	if (git_config_iterator_new(&all, config) == 0) {
		while (git_config_next(&entry, all) == 0)
			if (regexec(&regex, entry->name, 0, NULL, 0) == 0)
				(void)add(entry, list);
		git_config_iterator_free(all);
	}
	regfree(&regex);
}

/* Takes `config`. */
static void collect(struct git_settings *settings, git_config *config)
{
	each_match(config, PATHS, add_value, &settings->paths);
	each_match(config, INCLUDES, add_value, &settings->includes);
	each_match(config, COMMANDS, add_words, &settings->words);
	git_config_free(config);
}

void git_settings_read(struct git_settings *settings, const char *folder)
{
	AUTO_FREE char *path = path_join(folder, "config");
	git_config *config;

	if (git_libgit2_init() < 0)
		return;
	if (git_config_open_default(&config) == 0)
		collect(settings, config);
	if (git_config_open_ondisk(&config, path) == 0)
		collect(settings, config);
}

void git_settings_free(struct git_settings *settings)
{
	strv_free(&settings->paths);
	strv_free(&settings->includes);
	strv_free(&settings->words);
}
