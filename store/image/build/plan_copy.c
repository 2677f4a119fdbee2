/* COPY and ADD. */
#include <string.h>
#include <strings.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "store/digest.h"
#include "store/image/build/paths.h"
#include "store/image/build/planner.h"

static const struct heredoc *find_heredoc(const struct instruction *it, const char *word,
					  size_t *next)
{
	if (*next < it->n_heredocs && strcmp(it->heredocs[*next].marker, word) == 0)
		return &it->heredocs[(*next)++];
	return NULL;
}

static int add_text(struct planning *p, json_t *texts, const struct heredoc *heredoc)
{
	AUTO_FREE char *content = heredoc_content(heredoc), *expanded = NULL;
	int r = heredoc->expand ? variables_expand_text(&p->variables, content, &expanded, p->err) :
				  0;

	if (r == 0)
		json_array_append_new(texts, json_pack("{ss so}", "name", heredoc->name, "text",
						       json_from_text(expanded ?: content)));
	return r;
}

static int set_sources(struct planning *p, json_t *spec)
{
	const struct instruction *it = p->it;
	json_t *sources = json_object_get(spec, "sources");
	size_t next = 0;
	int r = 0;

	for (size_t i = 0; r == 0 && i + 1 < it->words.n; i++) {
		const struct heredoc *heredoc = find_heredoc(it, it->words.v[i], &next);

		r = heredoc ? add_text(p, json_object_get(spec, "texts"), heredoc) :
			      plan_put(p, sources, NULL, it->words.v[i]);
	}
	if (r == 0 && next < it->n_heredocs)
		return fail(p->err, EINVAL, "a heredoc here is a source, written as <<NAME");
	for (size_t i = 0; r == 0 && it->keyword == KEYWORD_COPY && i < json_array_size(sources);
	     i++)
		if (paths_is_url(json_string_value(json_array_get(sources, i))))
			return fail(p->err, EINVAL, "COPY takes no URL; ADD does");
	return r;
}

static int set_destination(struct planning *p, json_t *spec)
{
	AUTO_FREE char *word = NULL, *path = NULL;
	int r = variables_expand(&p->variables, p->it->words.v[p->it->words.n - 1], &word, p->err);

	if (r != 0)
		return r;
	path = plan_path(p, word);
	json_object_set_new(spec, "dest", json_from_text(path));
	json_object_set_new(spec, "into",
			    json_boolean(!*word || strcmp(word, ".") == 0 ||
					 text_ends_with(word, "/") || text_ends_with(word, "/.")));
	return 0;
}

static int set_switch(struct planning *p, json_t *spec, const char *flag, const char *key)
{
	const char *value = instruction_flag(p->it, flag);

	if (value && strcasecmp(value, "true") != 0 && strcasecmp(value, "false") != 0)
		return fail(p->err, EINVAL, "--%s is true or false, not '%.80s'", flag, value);
	if (value)
		json_object_set_new(spec, key, json_boolean(strcasecmp(value, "true") == 0));
	return 0;
}

static int set_flags(struct planning *p, json_t *spec)
{
	static const char *const texts[] = { "from", "chown", "chmod", "checksum" };
	int r = set_switch(p, spec, "parents", "parents")		    ?:
			set_switch(p, spec, "unpack", "unpack")		    ?:
			set_switch(p, spec, "keep-git-dir", "keep_git_dir") ?:
			set_switch(p, spec, "link", "link");

	for (size_t i = 0; r == 0 && i < ARRAY_LEN(texts); i++) {
		r = plan_put(p, spec, texts[i], instruction_flag(p->it, texts[i]));
		if (!*json_get_text(spec, texts[i], ""))
			json_object_del(spec, texts[i]);
	}
	for (size_t i = 0; r == 0 && i < p->it->flags.n; i++)
		r = plan_put(p, json_object_get(spec, "exclude"), NULL,
			     text_after(p->it->flags.v[i], "exclude="));
	return r;
}

static int check_flags(struct planning *p, const json_t *spec)
{
	const char *mode = json_get_text(spec, "chmod", NULL);
	const char *checksum = json_get_text(spec, "checksum", NULL);
	const json_t *sources = json_object_get(spec, "sources");
	const char *first = json_string_value(json_array_get(sources, 0)) ?: "";

	if (mode && paths_change_mode(mode, 0) < 0)
		return fail(p->err, EINVAL, "--chmod takes a mode such as 755 or u+x, not '%.80s'",
			    mode);
	if (checksum && (json_array_size(sources) != 1 || !paths_is_url(first)))
		return fail(p->err, EINVAL, "--checksum is for a single URL");
	if (checksum && !paths_is_git(first) && !digest_is_valid(checksum))
		return fail(p->err, EINVAL, "--checksum takes sha256: and 64 hex digits");
	return 0;
}

int plan_copy(struct planning *p)
{
	AUTO_JSON json_t *spec = json_pack("{s[] s[] s[] sb}", "sources", "texts", "exclude", "add",
					   p->it->keyword == KEYWORD_ADD);
	int r = set_sources(p, spec)		 ?:
			set_destination(p, spec) ?:
			set_flags(p, spec)	 ?:
						   check_flags(p, spec);
	size_t index = 0;

	if (r == 0 && json_object_get(spec, "from")) {
		r = plan_source(p, json_get_text(spec, "from", ""), &index);
		json_object_set_new(spec, "from", json_integer((json_int_t)index));
	}
	return r ?: plan_add_step(p, STEP_COPY, take_ptr(spec));
}
