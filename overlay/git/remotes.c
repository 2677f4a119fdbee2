#include "overlay/git/remotes.h"

#include "base/alloc.h"
#include "base/text.h"
#include "overlay/git/conditions.h"
#include "overlay/git/config.h"
#include "overlay/git/locate.h"

static void add_remote(const struct git_settings *settings, const char *name, struct strv *urls)
{
	AUTO_FREE char *for_push = xasprintf("remote.%s.pushurl", name);
	AUTO_FREE char *plain = xasprintf("remote.%s.url", name);
	const char *url = git_settings_get(settings, for_push) ?: git_settings_get(settings, plain);

	if (url)
		strv_push(urls, url);
}

void git_list_remotes(const char *folder, struct strv *urls)
{
	AUTO_GIT_PLACE struct git_place place = { 0 };
	AUTO_GIT_SETTINGS struct git_settings settings = { git_condition_holds, &place, .n = 0 };

	if (!git_place_around(&place, folder))
		return;
	git_settings_read_repository(&settings, place.common_dir, place.git_dir);
	add_remote(&settings, git_settings_get(&settings, "remote.pushdefault") ?: "", urls);
	add_remote(&settings, "origin", urls);
	for (size_t i = 0; i < settings.n; i++)
		if (text_glob("remote.*.url", settings.v[i].key) && settings.v[i].value)
			strv_push(urls, settings.v[i].value);
}
