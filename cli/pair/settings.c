#include "cli/pair/settings.h"

#include <string.h>

#include "base/alloc.h"
#include "base/json.h"
#include "cli/pair/document.h"
#include "cli/pair/project_settings.h"
#include "cli/pair/scrub.h"
#include "cli/pair/share.h"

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

static int add_descriptions(const struct agent_settings *settings, const struct strv *objects,
			    json_t *document, struct error *err)
{
	for (size_t i = 0; i < objects->n; i++) {
		AUTO_JSON json_t *keys = json_loads(objects->v[i], 0, NULL);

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

static int write_initial(struct session *s, const struct agent_settings *settings,
			 struct error *err)
{
	AUTO_JSON json_t *document = json_loads(settings->initial, 0, NULL);
	json_t *projects = json_object_get(document, settings->projects ?: "");
	AUTO_JSON json_t *each = json_incref(json_object_get(projects, "*"));
	AUTO_STRV struct strv places = { 0 };
	AUTO_BUF struct buf text = { 0 };

	if (!each)
		return session_write(s, settings->inside, settings->initial, SESSION_IF_MISSING,
				     err);
	json_object_del(projects, "*");
	project_settings_list_places(s, &places);
	for (size_t i = 0; i < places.n; i++)
		json_object_set(projects, places.v[i], each);
	document_write(&text, document, DOCUMENT_JSON);
	return session_write(s, settings->inside, text.data, SESSION_IF_MISSING, err);
}

static int bring_in(struct session *s, const struct agent_settings *settings, struct error *err)
{
	AUTO_JSON json_t *document = json_object();
	AUTO_BUF struct buf text = { 0 };
	int r;

	if (settings->initial)
		return write_initial(s, settings, err);
	r = read_users(s, settings, document, err);
	if (r < 0 || (json_object_size(document) == 0 && settings->set.n == 0))
		return r;
	scrub(document, &s->left_out);
	r = add_descriptions(settings, &settings->set, document, err);
	if (r == 0 && s->signed_in)
		r = add_descriptions(settings, &settings->set_signed_in, document, err);
	r = r ?: add_policys(s, settings->inside, document, err);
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

	share_all(s);
	for (size_t i = 0; r == 0 && i < s->agent.n_settings; i++)
		r = bring_in(s, &s->agent.settings[i], err);
	return r ?: project_settings_move(s, err);
}
