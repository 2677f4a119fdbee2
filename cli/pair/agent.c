#include "cli/pair/agent.h"

#include <fcntl.h>
#include <glob.h>
#include <string.h>

#include "base/alloc.h"
#include "base/install.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "cli/pair/user.h"
#include "policy/parse/reader.h"
#include "policy/parse/syntax.h"

#define FILE_MAX (1U << 20)

struct field {
	const char *name;
	size_t offset;
	enum { FIELD_TEXT, FIELD_WORDS, FIELD_TEXTS } kind;
};

/* clang-format off */
#define TEXT(type, name) { #name, offsetof(struct type, name), FIELD_TEXT }
#define LIST(type, name) { #name, offsetof(struct type, name), FIELD_WORDS }
#define EACH(type, name) { #name, offsetof(struct type, name), FIELD_TEXTS }

static const struct field agent_fields[] = {
	TEXT(agent, title), TEXT(agent, program), TEXT(agent, policy), LIST(agent, search),
	LIST(agent, keys), TEXT(agent, folder), TEXT(agent, folder_variable), LIST(agent, share),
	LIST(agent, saves),
	{ 0 },
};

static const struct field settings_fields[] = {
	LIST(agent_settings, from), LIST(agent_settings, keep), LIST(agent_settings, drop),
	TEXT(agent_settings, projects), TEXT(agent_settings, argument),
	TEXT(agent_settings, initial), EACH(agent_settings, set), EACH(agent_settings, set_signed_in),
	{ 0 },
};

static const struct field project_fields[] = {
	TEXT(agent_project, needs), LIST(agent_project, lines),
	TEXT(agent_project, option), TEXT(agent_project, script_variable),
	EACH(agent_project, script), LIST(agent_project, show), LIST(agent_project, settings),
	{ 0 },
};

static const struct field login_fields[] = {
	LIST(agent_login, arguments), LIST(agent_login, variables), EACH(agent_login, set),
	TEXT(agent_login, settings_file), TEXT(agent_login, settings), TEXT(agent_login, file),
	{ 0 },
};

static const struct field account_fields[] = {
	TEXT(agent_account, token), TEXT(agent_account, refresh_token), TEXT(agent_account, expires),
	TEXT(agent_account, account), TEXT(agent_account, token_url), TEXT(agent_account, client_id),
	TEXT(agent_account, client_secret_in), TEXT(agent_account, policy),
	LIST(agent_account, service), TEXT(agent_account, account_header),
	{ 0 },
};
/* clang-format on */

struct reading {
	struct agent *agent;
	const struct field *fields; /* of the section that is open */
	void *base;
};

static void open_account(struct reading *r, const char *name)
{
	struct agent *agent = r->agent;

	ARRAY_PUSH(agent->accounts, agent->n_accounts,
		   (struct agent_account){ .name = name ? xstrdup(name) : NULL });
	*r = (struct reading){ agent, account_fields, &agent->accounts[agent->n_accounts - 1] };
}

static int open_section(struct reading *r, const char *name, struct error *err)
{
	const char *inside = text_after(name, "settings ");
	struct agent *agent = r->agent;

	if (strcmp(name, "agent") == 0) {
		*r = (struct reading){ agent, agent_fields, agent };
	} else if (strcmp(name, "login") == 0) {
		*r = (struct reading){ agent, login_fields, &agent->login };
	} else if (text_after(name, "login ") && !strchr(name, '/')) {
		open_account(r, text_after(name, "login "));
	} else if (strcmp(name, "project") == 0) {
		*r = (struct reading){ agent, project_fields, &agent->project };
	} else if (inside && (*inside == '/' || text_after(inside, "~/"))) {
		ARRAY_PUSH(agent->settings, agent->n_settings,
			   (struct agent_settings){ .inside = xstrdup(inside) });
		*r = (struct reading){ agent, settings_fields,
				       &agent->settings[agent->n_settings - 1] };
	} else {
		return fail(
			err, EINVAL,
			"expected [agent], [project], [login], [login NAME] or [settings PATH]");
	}
	return 0;
}

static int set_field(const struct field *f, void *field, const char *value, struct error *err)
{
	char *text;
	int r;

	if (f->kind == FIELD_WORDS) {
		syntax_split_words(value, field);
		return 0;
	}
	r = syntax_unquote(value, &text, err);
	if (r == 0 && f->kind == FIELD_TEXTS) {
		strv_take(field, text);
	} else if (r == 0) {
		free(*(char **)field);
		*(char **)field = text;
	}
	return r;
}

static const struct field *find_field(const struct field *fields, const char *key)
{
	for (const struct field *f = fields; f && f->name; f++)
		if (strcasecmp(f->name, key) == 0)
			return f;
	return NULL;
}

static int take_line(const struct reader_line *line, void *arg, struct error *err)
{
	struct reading *r = arg;
	const struct field *f;
	void *base = NULL;

	if (line->section)
		return open_section(r, line->section, err);
	if (r->fields == login_fields && find_field(account_fields, line->key))
		open_account(r, NULL);
	f = find_field(r->fields, line->key);
	if (!f && r->fields == account_fields && (f = find_field(login_fields, line->key)))
		base = &r->agent->login;
	if (!f)
		return fail(err, EINVAL, "unknown key \"%.80s\"", line->key);
	return set_field(f, (char *)(base ?: r->base) + f->offset,
			 syntax_cut_comment(line->value, false), err);
}

static int check_complete(const struct agent *a, const char *path, struct error *err)
{
	const struct agent_login *l = &a->login;

	if (!a->policy)
		return fail(err, EINVAL, "%s: [agent] needs a policy", path);
	if (a->project.option && !a->project.settings.n)
		return fail(err, EINVAL, "%s: [project] needs settings", path);
	if (l->arguments.n ? !l->file || !a->n_accounts || !(a->folder_variable || l->variables.n) :
			     a->n_accounts > 0)
		return fail(err, EINVAL,
			    "%s: [login] needs arguments, file, token, and variables or else a "
			    "folder_variable in [agent]",
			    path);
	for (size_t i = 0; i < a->n_accounts; i++) {
		const struct agent_account *c = &a->accounts[i];

		if (!c->token || !c->policy || !c->service.n ||
		    (c->refresh_token && !(c->token_url && c->client_id)))
			return fail(err, EINVAL,
				    "%s: [login] needs token, policy and service, and with "
				    "refresh_token also token_url and client_id",
				    path);
	}
	return 0;
}

static int explain_unknown(const char *name, char *const folders[static 2], struct error *err)
{
	AUTO_BUF struct buf names = { 0 };

	for (size_t i = 0; i < 2; i++) {
		AUTO_FREE char *pattern = path_join(folders[i], "*.ini");
		glob_t found = { 0 };

		(void)glob(pattern, 0, NULL, &found);
		for (size_t k = 0; k < found.gl_pathc; k++) {
			const char *file = basename(found.gl_pathv[k]);

			if (strcmp(file, AGENT_ANY_COMMAND ".ini") != 0)
				buf_printf(&names, "%s%.*s", names.len ? ", " : "",
					   (int)(strrchr(file, '.') - file), file);
		}
		globfree(&found);
	}
	return fail(err, ENOENT,
		    "no agent is named \"%.80s\"; there are %s. For another program: "
		    "agentrun pair -- %.80s",
		    name, buf_str(&names), name);
}

int agent_load(struct agent *agent, const char *name, struct error *err)
{
	AUTO_FREE char *own = user_config_path("agentrun/agents"), *shipped = NULL, *path = NULL;
	struct reading reading = { .agent = agent };
	AUTO_BUF struct buf text = { 0 };
	unsigned line;
	int r = install_path(INSTALL_SHARE "agents", &shipped, err);

	if (r < 0)
		return r;
	path = xasprintf("%s/%s.ini", own, name);
	if (access(path, F_OK) < 0) {
		free(path);
		path = xasprintf("%s/%s.ini", shipped, name);
	}
	if (strchr(name, '/') || access(path, F_OK) < 0)
		return explain_unknown(name, (char *[]){ own, shipped }, err);
	if (read_file(AT_FDCWD, path, FILE_MAX, &text) < 0)
		return fail_errno(err, "cannot read %s", path);
	r = reader_parse(buf_str(&text), text.len, take_line, &reading, &line, err);
	if (r < 0) {
		error_prefix(err, "%s:%u", path, line);
		return r;
	}
	agent->name = xstrdup(name);
	agent->title = agent->title ?: xstrdup(name);
	agent->program = agent->program ?: xstrdup(name);
	return check_complete(agent, path, err);
}

static void free_fields(void *base, const struct field *fields)
{
	for (const struct field *f = fields; f->name; f++) {
		void *field = (char *)base + f->offset;

		if (f->kind != FIELD_TEXT)
			strv_free(field);
		else
			free(*(char **)field);
	}
}

void agent_free(struct agent *agent)
{
	for (size_t i = 0; i < agent->n_settings; i++) {
		free(agent->settings[i].inside);
		free_fields(&agent->settings[i], settings_fields);
	}
	free(agent->settings);
	for (size_t i = 0; i < agent->n_accounts; i++) {
		free(agent->accounts[i].name);
		free_fields(&agent->accounts[i], account_fields);
	}
	free(agent->accounts);
	free_fields(&agent->project, project_fields);
	free(agent->name);
	free_fields(&agent->login, login_fields);
	free_fields(agent, agent_fields);
}

char *agent_host_path(const struct agent *agent, const char *path)
{
	const char *moved = agent->folder_variable ? user_variable(agent->folder_variable) : NULL;
	const char *in_folder = agent->folder ? path_below(path, agent->folder) : NULL;
	const char *in_config = text_after(path, "~/.config/");

	if (moved && in_folder)
		return path_join(moved, in_folder);
	/* A file beside the folder, such as ~/.claude.json, moves into it. */
	if (moved && agent->folder && text_after(path, agent->folder))
		return path_join(moved, basename(path));
	return in_config ? user_config_path(in_config) : user_path(path);
}

char *agent_list_keys(const struct agent *agent)
{
	struct buf out = { 0 };

	for (size_t i = 0; i < agent->keys.n; i++)
		buf_printf(&out, "%s%s",
			   i == 0		 ? "" :
			   i + 1 < agent->keys.n ? ", " :
						   " or ",
			   agent->keys.v[i]);
	return buf_take(&out);
}
