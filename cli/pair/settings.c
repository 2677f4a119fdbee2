#include "cli/pair/settings.h"

#include <fcntl.h>
#include <glob.h>
#include <string.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/path.h"
#include "base/text.h"
#include "base/tree.h"
#include "cli/pair/document.h"
#include "cli/pair/scrub.h"

/* Skills and commands are often symlinks into a repository of dotfiles. */
static void share_link_targets(struct session *s, const char *folder)
{
	AUTO_CLOSE int dir = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
	AUTO_FREE char *real_folder = realpath(folder, NULL);
	AUTO_STRV struct strv names = { 0 };

	/* In the workspace, an agent could have made the links. */
	if (dir < 0 || !real_folder || session_may_write(s, folder) || tree_list(dir, &names) < 0)
		return;
	for (size_t i = 0; i < names.n; i++) {
		AUTO_FREE char *path = path_join(folder, names.v[i]), *real = realpath(path, NULL);
		char target[PATH_MAX] = "";
		AUTO_FREE char *inside = NULL;

		if (!real || path_below(real, real_folder) || session_may_write(s, path) ||
		    readlink(path, target, sizeof(target) - 1) < 0)
			continue;
		inside = *target == '/' ? xstrdup(target) : path_join(folder, target);
		session_mount(s, "read", "optional:", path, inside);
	}
}

static void share_one(struct session *s, const char *path, const char *inside)
{
	if (access(path, F_OK) < 0) {
		session_remove_mount_point(s, inside);
		return;
	}
	session_mount(s, "read", "optional:", path, inside);
	share_link_targets(s, path);
}

/* With a final "*", the agent can add its own files to the folder. */
static void share(struct session *s, const char *inside)
{
	AUTO_FREE char *path = agent_host_path(&s->agent, inside);
	glob_t found = { 0 };

	if (!text_ends_with(inside, "/*")) {
		share_one(s, path, inside);
		return;
	}
	(void)glob(path, 0, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		AUTO_FREE char *place = xasprintf("%.*s%s", (int)strlen(inside) - 1, inside,
						  basename(found.gl_pathv[i]));

		share_one(s, found.gl_pathv[i], place);
	}
	globfree(&found);
}

static int read_users(const struct session *s, const struct agent_settings *settings,
		      json_t *document, struct error *err)
{
	json_t *project;

	for (size_t i = 0; i < settings->from.n; i++) {
		AUTO_FREE char *path = agent_host_path(&s->agent, settings->from.v[i]);
		int r = session_may_copy(s, path) ?
				document_merge(document, path, document_format_of(path), err) :
				0;

		if (r < 0)
			return r;
	}
	project = json_object_get(json_object_get(document, settings->projects ?: ""),
				  session_project(s));
	if (json_is_object(project)) {
		AUTO_JSON json_t *copy = json_deep_copy(project);

		json_object_update_recursive(document, copy);
	}
	if (settings->keep.n)
		document_keep(document, (const char *const *)settings->keep.v);
	for (size_t i = 0; i < settings->drop.n; i++)
		json_object_del(document, settings->drop.v[i]);
	return 0;
}

static int add_descriptions(const struct agent_settings *settings, json_t *document,
			    struct error *err)
{
	for (size_t i = 0; i < settings->set.n; i++) {
		AUTO_JSON json_t *keys = json_loads(settings->set.v[i], 0, NULL);

		if (json_object_update_recursive(document, keys) < 0)
			return fail(err, EINVAL, "[settings %s]: set takes a JSON object",
				    settings->inside);
	}
	return 0;
}

/* What the policy mounts at the same place is what the agent needs in a sandbox, so it wins. */
static int add_policys(const struct session *s, const char *inside, json_t *document,
		       struct error *err)
{
	const struct policy_mounts *read = &s->resolved->files.read;

	for (size_t i = 0; i < read->n; i++)
		if (strcmp(read->v[i].inside, inside) == 0)
			return document_merge(document, read->v[i].source,
					      document_format_of(inside), err);
	return 0;
}

static int bring_in(struct session *s, const struct agent_settings *settings, struct error *err)
{
	AUTO_JSON json_t *document = json_object();
	AUTO_BUF struct buf text = { 0 };
	int r;

	if (settings->initial)
		return session_write(s, settings->inside, settings->initial, SESSION_IF_MISSING,
				     err);
	r = read_users(s, settings, document, err);
	if (r < 0 || (json_object_size(document) == 0 && settings->set.n == 0))
		return r;
	scrub(document, &s->left_out);
	r = add_descriptions(settings, document, err) ?:
		    add_policys(s, settings->inside, document, err);
	if (r < 0)
		return r;
	if (settings->argument)
		strv_push(&s->command, settings->argument);
	document_write(&text, document, document_format_of(settings->inside));
	return session_write(s, settings->inside, buf_str(&text), SESSION_REPLACE, err);
}

int settings_bring_in(struct session *s, struct error *err)
{
	int r = 0;

	for (size_t i = 0; i < s->agent.share.n; i++)
		share(s, s->agent.share.v[i]);
	for (size_t i = 0; r == 0 && i < s->agent.n_settings; i++)
		r = bring_in(s, &s->agent.settings[i], err);
	return r;
}
