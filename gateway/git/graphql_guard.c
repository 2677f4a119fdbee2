/*
 * Judges GraphQL by what it does, since reading and writing share one POST.
 *
 * GitHub's mutations name a repository by an opaque id. A client has to ask for that first, so the
 * guard learns it from the same answer.
 */
#include <string.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "gateway/git/graphql.h"
#include "gateway/git/guard.h"

#define REQUEST_MAX (1u << 20)
#define ANSWER_READ_MAX (1u << 20)
#define KNOWN_IDS_MAX 256
#define JSON_TYPE "application/json"

static struct strv known_ids; /* each is "HOST REPOSITORY ID" */

/* Whatever any server might take for GraphQL. A plain GET gives only the schema, or a page. */
static bool is_wanted(const struct exchange *x)
{
	const char *path = buf_str(&x->request.path.loose);
	AUTO_FREE char *trimmed = NULL;

	if (x->service->git.graphql.n == 0)
		return false;
	trimmed = xstrndup(path, strlen(path) - (path[1] && text_ends_with(path, "/")));
	if (text_after(path, "/graphql") || text_after(path, "/api/graphql"))
		return !git_guard_only_reads(&x->request) || x->request.query.len > 0;
	return !git_guard_only_reads(&x->request) &&
	       text_after(strrchr(trimmed, '/') ?: "", "/graphql");
}

static void refuse(struct exchange *x, const char *rule, const char *why)
{
	AUTO_FREE char *message = xasprintf("agentrun refused this request: %s ([service %s] %s)",
					    why, x->service->name, rule);
	AUTO_JSON json_t *answer = json_pack("{so}", "message", json_from_text(message));
	AUTO_FREE char *text = allocated(json_dumps(answer, JSON_COMPACT));

	git_guard_refuse(x, rule, why);
	exchange_answer(x, 403, JSON_TYPE, text, strlen(text));
}

static void refuse_operation(struct exchange *x, const char *why)
{
	AUTO_FREE char *rule = git_guard_rule("graphql", &x->service->git.graphql);

	refuse(x, rule, why);
}

static void on_request(struct exchange *x, void **state)
{
	if (strcmp(x->request.method, "POST") != 0 || x->request.query.len ||
	    x->request.websocket) {
		refuse_operation(x, "GraphQL must come as a POST, with nothing after its path");
		return;
	}
	/* As a form, the same bytes could hold another query. */
	fields_remove_like(&x->request.fields, (const char *const[]){ "Content-Type", NULL });
	fields_add(&x->request.fields, "Content-Type", JSON_TYPE "; charset=utf-8");
	exchange_hold_plain_body(x, REQUEST_MAX);
}

static const char *read_request(const json_t *request, struct graphql_document *document)
{
	const json_t *variables = json_object_get(request, "variables");
	const char *query = json_get_text(request, "query", NULL);
	const size_t known = 1U + (variables != NULL) + !!json_object_get(request, "operationName");

	if (!query || json_object_size(request) != known ||
	    (variables && !json_is_object(variables) && !json_is_null(variables)))
		return "its body must be one JSON object, with only query, variables and "
		       "operationName";
	return graphql_parse(document, query);
}

static char *spell_id(const struct exchange *x, const char *id)
{
	return xasprintf("%s %s %s", x->target.name ?: "", x->service->git.repository, id);
}

static bool check_repository(struct exchange *x, const struct graphql_mutation *mutation,
			     const json_t *variables)
{
	const json_t *input = json_object_get(variables, mutation->input ?: "");
	AUTO_FREE char *rule = xasprintf("repository = %s", x->service->git.repository);
	AUTO_FREE char *id = spell_id(x, json_get_text(input, "repositoryId", ""));
	AUTO_FREE char *only = git_guard_explain_repository(x), *why = NULL;

	if (!mutation->input || !json_is_object(input))
		why = xasprintf("%.100s must have one argument, `input`, which is a variable",
				mutation->field);
	else if (json_object_get(input, "repositoryId") && !strv_contains(&known_ids, id))
		why = xasprintf(
			"%s, whose id must come from a query of its id, name and owner's login",
			only);
	if (why)
		refuse(x, rule, why);
	return !why;
}

static bool check_mutation(struct exchange *x, const struct graphql_mutation *mutation,
			   const json_t *variables)
{
	const struct git_rules *rules = &x->service->git;
	AUTO_FREE char *why = NULL;

	git_guard_note(x, "operations", mutation->field);
	if (strcmp(mutation->field, GRAPHQL_QUERY) != 0 &&
	    git_rules_match(&rules->graphql, "", mutation->field))
		return !rules->repository || check_repository(x, mutation, variables);
	why = xasprintf("the mutation %.100s is not allowed", mutation->field);
	refuse_operation(x, why);
	return false;
}

static void on_body(struct exchange *x, void **state)
{
	AUTO_JSON json_t *request =
		json_loadb(buf_str(&x->upload), x->upload.len, JSON_REJECT_DUPLICATES, NULL);
	AUTO_GRAPHQL struct graphql_document document = { 0 };
	const char *why = read_request(request, &document);

	if (!why && document.has_query) {
		git_guard_note(x, "operations", GRAPHQL_QUERY);
		if (!git_rules_match(&x->service->git.graphql, "", GRAPHQL_QUERY))
			why = "queries are not allowed";
	}
	if (why) {
		refuse_operation(x, why);
		return;
	}
	for (size_t i = 0; i < document.n; i++)
		if (!check_mutation(x, &document.v[i], json_object_get(request, "variables")))
			return;
	if (x->service->git.repository && document.n == 0 && !document.has_inner_alias) {
		x->read_response = true;
		*state = xcalloc(1, sizeof(struct buf));
	}
}

static void learn_id(const struct exchange *x, const json_t *repository)
{
	const char *id = json_get_text(repository, "id", "");
	AUTO_FREE char *entry = spell_id(x, id);

	if (*id && known_ids.n < KNOWN_IDS_MAX && !strv_contains(&known_ids, entry))
		strv_push(&known_ids, entry);
}

/* A fork's pull requests go to its parent. */
static void learn_ids(const struct exchange *x, const struct buf *text)
{
	AUTO_JSON json_t *answer = json_loadb(buf_str(text), text->len, 0, NULL);
	const json_t *found;
	const char *key;

	json_object_foreach(json_object_get(answer, "data"), key, found) {
		AUTO_FREE char *name = xasprintf(
			"%s/%s", json_get_text(json_object_get(found, "owner"), "login", ""),
			json_get_text(found, "name", ""));

		if (strcasecmp(name, x->service->git.repository) != 0)
			continue;
		learn_id(x, found);
		learn_id(x, json_object_get(found, "parent"));
	}
}

static void on_data(struct exchange *x, void **state, const char *data, size_t len, struct buf *out)
{
	struct buf *answer = *state;

	buf_add(out, data, len);
	if (answer && len == 0)
		learn_ids(x, answer);
	else if (answer)
		buf_add(answer, data, MIN(len, ANSWER_READ_MAX - answer->len));
}

static void on_end(struct exchange *x, void **state, const char *error)
{
	if (*state)
		buf_free(*state);
	free(*state);
}

const struct exchange_hook graphql_guard = {
	.wanted = is_wanted,
	.request = on_request,
	.body = on_body,
	.data = on_data,
	.end = on_end,
};
