/* The checks of single values that the tables name. */
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "gateway/model/walk.h"
#include "policy/decide/provider_reach.h"

#define OUTSIDE_REFERENCE "a server may fetch what a $ref names; put that schema under $defs"

bool check_nothing(struct check *c, struct jnode *value, const void *arg)
{
	return true;
}

/* A reference that is not to a part of the same schema, or NULL. */
static const struct jnode *outside_reference(const struct jnode *schema)
{
	const struct jnode *found = NULL;

	for (struct jnode *value = NULL; !found && (value = jnode_next(schema, value));) {
		const struct jnode *key = jnode_key(value);

		if (jnode_type(value) != J_STRING)
			found = outside_reference(value);
		else if (jnode_type(schema) == J_OBJECT && value->text[0] != '#' &&
			 check_names("$ref $dynamicRef $recursiveRef", key->text, key->len))
			found = value;
	}
	return found;
}

/* vLLM and SGLang also take a schema as JSON text. */
static bool check_schema_text(struct check *c, const struct jnode *value)
{
	AUTO_FREE char *text = jnode_string(value);
	AUTO_JDOC struct jdoc doc = { 0 };

	if (text && !strchr(text, '{'))
		return true;
	if (!text || jdoc_parse(text, strlen(text), &doc, NULL) < 0)
		return check_object(c, NULL, REASON_BAD_VALUE, "a schema in JSON is expected");
	return !outside_reference(doc.root) ||
	       check_object(c, NULL, REASON_MEDIA_URL, OUTSIDE_REFERENCE);
}

bool check_schema(struct check *c, struct jnode *value, const void *arg)
{
	if (jnode_type(value) == J_STRING)
		return check_schema_text(c, value);

	const struct jnode *reference = outside_reference(value);

	return !reference || check_object(c, reference, REASON_MEDIA_URL, OUTSIDE_REFERENCE);
}

bool check_closed(struct check *c, struct jnode *value, const void *arg)
{
	return check_object(c, value, REASON_HOSTED, "it would make the provider %s",
			    (const char *)arg);
}

bool check_off(struct check *c, struct jnode *value, const void *arg)
{
	if (jnode_type(value) == J_FALSE ||
	    (jnode_type(value) == J_ARRAY && !jnode_next(value, NULL)))
		return true;
	return check_closed(c, value, arg);
}

bool check_choice(struct check *c, struct jnode *value, const void *arg)
{
	AUTO_FREE char *word = jnode_string(value);

	if (jnode_type(value) == J_ARRAY) {
		JNODE_FOREACH(entry, value)
			if (!check_choice(c, entry, arg))
				return false;
		return true;
	}
	return (word && check_names(arg, word, strlen(word))) ||
	       check_object(c, NULL, REASON_HOSTED, "only these keep the provider from acting: %s",
			    (const char *)arg);
}

bool check_boolean(struct check *c, struct jnode *value, const void *arg)
{
	return jnode_type(value) == J_TRUE || jnode_type(value) == J_FALSE ||
	       check_refuse(c, REASON_BAD_VALUE, "true or false is expected");
}

static bool is_data_url(const char *text, size_t len)
{
	return len > strlen("data:") && memcmp(text, "data:", strlen("data:")) == 0 &&
	       memchr(text, ',', len);
}

bool check_media(struct check *c, struct jnode *value, const void *arg)
{
	if (jnode_type(value) == J_STRING && is_data_url(value->text, value->len))
		return true;

	AUTO_FREE char *url = jnode_string(value);
	if (!url)
		return check_object(c, value, REASON_BAD_VALUE, "a URL is expected");
	if (is_data_url(url, strlen(url)) || issued_has(c->issued, ISSUED_URL, url))
		return true;
	if (!model_allows_hosted(c->rules, HOSTED_MEDIA))
		return check_object(
			c, value, REASON_MEDIA_URL,
			"the provider would fetch this URL; send the data inline, or add "
			"\"hosted = media\"");

	struct verdict v = provider_decide_url(c->policy, url);
	return v.allow ||
	       check_object(c, value, REASON_MEDIA_URL,
			    "the provider would fetch a URL that [network] refuses (%s)", v.reason);
}

bool check_bytes(struct check *c, struct jnode *value, const void *arg)
{
	AUTO_FREE char *text = jnode_string(value);

	/* Base64 has neither a scheme's colon nor a file name's dot. */
	return (text && !strpbrk(text, ":.")) || check_media(c, value, NULL);
}

bool check_stored(struct check *c, struct jnode *value, const void *arg)
{
	AUTO_FREE char *id = jnode_string(value);

	return (id && issued_has(c->issued, ISSUED_ID, id)) ||
	       check_object(c, value, REASON_STORED,
			    "this run did not create the stored object %.80s",
			    id ?: "that it names");
}

bool check_whole_or_stored(struct check *c, struct jnode *value, const void *arg)
{
	const struct jnode *content = jnode_get(value, arg);
	struct jnode *id = jnode_get(value, "id");

	return (jnode_given(content) && content->len > 0) || !jnode_given(id) ||
	       check_stored(c, id, NULL);
}

/* A shell says so in its environment, and other tools in a key of their own. */
bool check_client_run(struct check *c, struct jnode *value, const void *arg)
{
	if (jnode_is(jnode_get(value, "type"), "shell") ?
		    jnode_is(jnode_get(jnode_get(value, "environment"), "type"), "local") :
		    jnode_is(jnode_get(value, "execution"), "client"))
		return true;
	return check_closed(c, value, "run this tool itself");
}

bool check_tool_name(struct check *c, struct jnode *value, const void *arg)
{
	AUTO_FREE char *name = jnode_string(jnode_get(value, "name")), *entry = NULL;

	if (!name || !check_names(arg, name, strlen(name)))
		return true;
	entry = xasprintf("tool_name:%s", name);
	if (strv_contains(&c->rules->admit, entry))
		return true;
	/* Ordinary clients use the other name, and nothing but LiteLLM has a use for this one. */
	if (!c->proxied && strcmp(name, PROXY_SEARCH) != 0) {
		c->doubtful_tool = CLIENT_SEARCH;
		return true;
	}
	return check_object(c, NULL, REASON_HOSTED,
			    "LiteLLM takes a tool of this name for the provider's own web search; "
			    "rename it, or add \"admit = %s\" if the upstream is no such proxy",
			    entry);
}

/* Says why not, to be freed; or gives NULL. */
static char *model_objection(struct check *c, const char *name)
{
	struct buf why = { 0 };

	if (!model_listed(c->rules, name))
		buf_printf(&why, "the model \"%.80s\" is not among the service's `models`", name);
	else if (model_is_path(name) && !strv_contains(&c->rules->models, name))
		buf_printf(&why,
			   "a proxy may read the model \"%.80s\" as a URL or a path; if you mean "
			   "that, name it in full in `models`",
			   name);
	else if (model_searches(name) && !strv_contains(&c->rules->models, name) &&
		 !(model_allows_hosted(c->rules, HOSTED_WEB) &&
		   provider_may_go_anywhere(c->policy)))
		buf_printf(&why,
			   "the model \"%.80s\" may search the web by itself; if you mean "
			   "that, name it in full in `models`",
			   name);
	return why.data;
}

bool check_model(struct check *c, struct jnode *value, const void *arg)
{
	if (jnode_type(value) == J_ARRAY) {
		JNODE_FOREACH(entry, value)
			if (!check_model(c, entry, arg))
				return false;
		return true;
	}

	AUTO_FREE char *name = jnode_string(value);
	if (!name)
		return check_object(c, NULL, REASON_BAD_VALUE, "a model's name is expected");

	AUTO_FREE char *why = model_objection(c, text_after(name, arg ?: "") ?: name);
	return !why || check_object(c, NULL, REASON_MODEL, "%s", why);
}

void check_request_model(struct check *c, const char *name)
{
	static const struct jnode key = { .text = "model", .len = 5 };
	static const struct step step = { .key = &key };
	AUTO_FREE char *why = name ? model_objection(c, name) : NULL;

	c->at = &step;
	if (why)
		check_refuse(c, REASON_MODEL, "%s", why);
	else if (!name && (jnode_given(jnode_get(c->doc->root, "model")) || c->rules->models.n > 0))
		check_refuse(c, REASON_MODEL, "the request must name its model");
	c->at = NULL;
}
