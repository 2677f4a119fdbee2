/*
 * Hosted web tools. A provider's filter takes a domain to cover all beneath it, so a tool gets only
 * the domains that [network] allows whole. An empty list would mean "anywhere", and is never sent.
 */
#include <string.h>

#include "base/alloc.h"
#include "gateway/model/walk.h"
#include "policy/decide/provider_reach.h"

#define ALLOWED "allowed_domains"
#define ASKED_MAX 256 /* with the policy's rules, this bounds the work for one tool */

static bool is_listed(const struct jnode *list)
{
	return jnode_given(list) && (jnode_type(list) != J_ARRAY || jnode_next(list, NULL));
}

/* Adds what both `entry` ("example.test/docs") and the policy cover. False if that is less. */
static bool intersect(struct check *c, const struct jnode *entry, struct strv *out)
{
	AUTO_FREE char *text = jnode_string(entry);
	char name[NAME_TEXT_MAX];

	if (!text || !name_normalise(text, strcspn(text, "/"), name) || strpbrk(text, " ,\t\r\n"))
		return false;

	const char *path = text + strcspn(text, "/");
	if (provider_may_have_domain(c->policy, name)) {
		strv_take(out, xasprintf("%s%s", name, path));
		return true;
	}
	for (size_t i = 0; i < c->reach->domains.n; i++)
		if (name_is_within(c->reach->domains.v[i], name))
			strv_take(out, xasprintf("%s%s", c->reach->domains.v[i], path));
	return false;
}

static void set_list(struct check *c, struct jnode *tool, const char *within, const char *key,
		     const struct strv *list)
{
	AUTO_BUF struct buf json = { 0 };

	if (within)
		buf_printf(&json, "{\"%s\":", key);
	for (size_t i = 0; i < list->n; i++) {
		buf_add_char(&json, i ? ',' : '[');
		jdoc_quote(&json, list->v[i], strlen(list->v[i]));
	}
	buf_add_str(&json, within ? "]}" : "]");
	jdoc_set(c->doc, tool, within ?: key, buf_str(&json));
}

static bool cannot_narrow(struct check *c, const struct jnode *tool)
{
	return check_object(
		c, tool, REASON_HOSTED,
		"the provider's filter cannot hold this web tool to the [network] rules; "
		"it needs domains that are allowed whole, as \"x.test, *.x.test\"");
}

static bool narrow_to_asked(struct check *c, struct jnode *tool, const struct web_filter *filter,
			    const struct jnode *asked)
{
	AUTO_STRV struct strv list = { 0 };
	bool whole = true;
	size_t n = 0;

	JNODE_FOREACH(entry, asked)
		whole &= ++n <= ASKED_MAX && intersect(c, entry, &list);
	if (list.n == 0)
		return cannot_narrow(c, tool);
	strv_sort_unique(&list);
	set_list(c, tool, filter->within, ALLOWED, &list);
	if (!whole)
		check_note(c, REASON_NARROWED,
			   "its domains were cut to those that [network] allows");
	return true;
}

static bool narrow_by_blocking(struct check *c, struct jnode *tool, const char *key)
{
	AUTO_STRV struct strv list = { 0 };

	JNODE_FOREACH(entry, jnode_get(tool, key)) {
		char *text = jnode_string(entry);

		if (text)
			strv_take(&list, text);
	}
	for (size_t i = 0; i < c->reach->excluded.n; i++)
		strv_push(&list, c->reach->excluded.v[i]);
	jnode_drop(jnode_get(tool, ALLOWED));
	set_list(c, tool, NULL, key, &list);
	check_note(c, REASON_NARROWED, "it was kept from the domains that [network] refuses");
	return true;
}

static bool narrow(struct check *c, struct jnode *tool, const struct web_filter *filter)
{
	const struct jnode *lists = filter->within ? jnode_get(tool, filter->within) : tool;
	const struct jnode *asked = jnode_get(lists, ALLOWED);
	struct jnode *blocked = filter->blocked ? jnode_get(tool, filter->blocked) : NULL;

	if (is_listed(asked)) {
		if (is_listed(blocked))
			return cannot_narrow(c, tool);
		jnode_drop(blocked);
		return narrow_to_asked(c, tool, filter, asked);
	}
	if (filter->blocked && c->reach->excluded.n > 0)
		return narrow_by_blocking(c, tool, filter->blocked);
	if (is_listed(blocked) || c->reach->domains.n == 0)
		return cannot_narrow(c, tool);
	jnode_drop(blocked);
	set_list(c, tool, filter->within, ALLOWED, &c->reach->domains);
	check_note(c, REASON_NARROWED, "it was held to the domains that [network] allows");
	return true;
}

bool check_web(struct check *c, struct jnode *value, const void *arg)
{
	const struct web_filter *filter = arg;

	if (!model_allows_hosted(c->rules, HOSTED_WEB))
		return check_object(c, value, REASON_HOSTED,
				    "it would make the provider search or fetch from the web; to "
				    "permit that within [network], add \"hosted = web\"");
	if (++c->n_web_tools > CHECK_WEB_TOOLS_MAX)
		return check_refuse(c, REASON_HOSTED, "the request has more than %d web tools",
				    CHECK_WEB_TOOLS_MAX);
	if (!c->reach)
		c->reach = provider_reach(c->policy);
	if (!c->reach->anywhere && !(filter ? narrow(c, value, filter) : cannot_narrow(c, value)))
		return false;
	if (filter && filter->has_callers)
		jdoc_set(c->doc, value, "allowed_callers", "[\"direct\"]");
	return true;
}

bool check_web_settings(struct check *c, struct jnode *value, const void *arg)
{
	return check_web(c, value, NULL) && check_settings(c, value, arg);
}
