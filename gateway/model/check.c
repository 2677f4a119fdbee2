/*
 * The walker. Under `strip`, a value that fails takes with it the smallest thing that can go
 * without making the rest mean more: an optional key, else the object that holds it, and so on up
 * to an entry of a list or a key of the request. What is left empty goes too.
 */
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "gateway/model/walk.h"

const struct shape *const grammars[GRAMMARS] = {
	[GRAMMAR_OPENAI_CHAT] = &openai_chat,
	[GRAMMAR_OPENAI_COMPLETION] = &openai_completion,
	[GRAMMAR_OPENAI_EMBEDDING] = &openai_embedding,
	[GRAMMAR_OPENAI_RESPONSE] = &openai_response,
	[GRAMMAR_ANTHROPIC_MESSAGE] = &anthropic_message,
	[GRAMMAR_BEDROCK_COUNT] = &bedrock_count,
	[GRAMMAR_GEMINI_REQUEST] = &gemini_request,
	[GRAMMAR_GEMINI_INTERACTION] = &gemini_interaction,
	[GRAMMAR_CODE_ASSIST_REQUEST] = &code_assist_request,
	[GRAMMAR_OLLAMA_REQUEST] = &ollama_request,
};

const struct shape scalar_map = { "map", .fields = FIELDS(DATA("*")) };

#define NAME_MAX_LEN 64
#define DATE_LEN 8

static bool is_date(const char *text, size_t len)
{
	for (size_t i = 0; i < len; i++)
		if (!ascii_is_digit(text[i]))
			return false;
	return len == DATE_LEN;
}

bool check_names(const char *names, const char *name, size_t len)
{
	while (names) {
		size_t same = 0;

		while (same < len && names[same] == name[same] && names[same] > '#')
			same++;
		if (names[same] == '*' || (names[same] == '#' && is_date(name + same, len - same)))
			return true;
		if (same == len && (names[same] == ' ' || !names[same]))
			return true;
		names = strchr(names + same, ' ');
		names = names ? names + 1 : NULL;
	}
	return false;
}

/* A key or type as the tables spell it. One that is too long to be in them is cut short. */
struct name {
	char text[NAME_MAX_LEN + 1];
	size_t len;
};

static void name_of_key(const struct check *c, const struct jnode *key, struct name *out)
{
	out->len = c->snake_case ? 0 : MIN(key->len, NAME_MAX_LEN);
	memcpy(out->text, key->text, out->len);
	for (size_t i = 0; c->snake_case && i < key->len && out->len < NAME_MAX_LEN; i++) {
		char letter = key->text[i];

		if (letter == '_' && i > 0 && i + 1 < key->len && key->text[i + 1] >= 'a' &&
		    key->text[i + 1] <= 'z')
			letter = (char)(key->text[++i] - 'a' + 'A');
		out->text[out->len++] = letter;
	}
	out->text[out->len] = '\0';
}

/* `mark` is "." before a key and ":" before a type. */
static bool check_admitted(struct check *c, const struct shape *shape, const char *mark,
			   const char *name, const struct jnode *value)
{
	char entry[2 * NAME_MAX_LEN];

	snprintf(entry, sizeof(entry), "%s%s%.*s", shape->name ?: "", shape->name ? mark : "",
		 NAME_MAX_LEN, name);
	if (model_is_admit_name(name) && strv_contains(&c->rules->admit, entry))
		return true;
	return check_object(
		c, value, REASON_UNKNOWN,
		"agentrun does not know this %s; \"admit = %s\" passes it unread, %s",
		*mark == '.' ? "key" : "type", entry,
		model_admit_names_tool(entry) ?
			"and if the provider runs this tool, that lets the agent search, "
			"fetch or run code there, outside [network]" :
			"so add that only if it cannot make the provider fetch, run "
			"code or call another model");
}

static bool holds_object(const struct jnode *value)
{
	if (jnode_type(value) != J_ARRAY)
		return jnode_type(value) == J_OBJECT;
	JNODE_FOREACH(entry, value)
		if (holds_object(entry))
			return true;
	return false;
}

static bool check_data(struct check *c, const struct jnode *value)
{
	return jnode_type(value) < J_ARRAY || !holds_object(value) ||
	       check_object(c, value, REASON_BAD_VALUE,
			    "text, a number or a list of them is expected, and no object");
}

static const struct member *find_field(const struct member *fields, const struct name *key)
{
	for (; fields && fields->keys; fields++) {
		const struct member *found = *fields->keys ? NULL : find_field(fields->arg, key);

		if (found)
			return found;
		if (*fields->keys && check_names(fields->keys, key->text, key->len))
			return fields;
	}
	return NULL;
}

enum fate { KEEP, DROP_KEY, DROP_OBJECT };

static enum fate check_member(struct check *c, const struct jnode *object, struct jnode *value,
			      const struct shape *shape, const struct variant *variant)
{
	struct name key;

	name_of_key(c, jnode_key(value), &key);
	if (variant && strcmp(key.text, "type") == 0)
		return KEEP;

	const struct member *field = find_field(variant ? variant->fields : NULL, &key) ?:
					     find_field(shape->fields, &key);
	if (!field)
		return check_admitted(c, shape, ".", key.text, value) ? KEEP : DROP_KEY;
	if (c->snake_case && key.len != jnode_key(value)->len && jnode_get(object, key.text)) {
		check_refuse(c, REASON_BAD_VALUE, "the key is also there as \"%s\"", key.text);
		return DROP_OBJECT;
	}
	if (field->check ? field->check(c, value, field->arg) : check_data(c, value))
		return KEEP;
	return field->optional || !shape->name ? DROP_KEY : DROP_OBJECT;
}

static bool check_members(struct check *c, struct jnode *object, const struct shape *shape,
			  const struct variant *variant)
{
	struct step step = { .parent = c->at };
	enum fate fate = KEEP;
	bool dropped = false;

	c->at = &step;
	JNODE_FOREACH(value, object) {
		if (!jnode_given(value)) /* SDKs write null for what they leave out */
			continue;
		step.key = jnode_key(value);
		fate = check_member(c, object, value, shape, variant);
		if (fate == DROP_OBJECT || c->refused)
			break;
		if (fate == DROP_KEY) {
			jnode_drop(value);
			dropped = true;
		}
	}
	c->at = step.parent;
	return fate != DROP_OBJECT && !c->refused && (!dropped || jnode_next(object, NULL));
}

static bool check_typed(struct check *c, struct jnode *object, const struct shape *shape)
{
	const struct jnode *tag = jnode_get(object, "type");
	AUTO_FREE char *given = jnode_string(tag);
	const char *type = given ?: "-";
	size_t len = strlen(type);

	if (jnode_given(tag) && (!given || strcmp(given, "-") == 0))
		return check_object(c, object, REASON_BAD_VALUE, "its type is not a name");
	for (const struct variant *v = shape->variants; v->types; v++)
		if (check_names(v->types, type, len))
			return (!v->check || v->check(c, object, v->arg)) &&
			       check_members(c, object, shape, v);
	if (!given)
		return check_object(c, object, REASON_BAD_VALUE, "it has no type");
	return check_admitted(c, shape, ":", type, object);
}

static bool check_one(struct check *c, struct jnode *value, const struct shape *shape)
{
	if (jnode_type(value) == J_STRING && shape->text)
		return shape->text(c, value, NULL);
	if (jnode_type(value) != J_OBJECT)
		return check_object(c, value, REASON_BAD_VALUE, "an object is expected");
	return shape->variants ? check_typed(c, value, shape) :
				 check_members(c, value, shape, NULL);
}

bool check_shape(struct check *c, struct jnode *value, const void *arg)
{
	const struct shape *shape = arg;
	struct step step = { .parent = c->at };

	if (jnode_type(value) != J_ARRAY)
		return check_one(c, value, shape);
	c->at = &step;
	for (struct jnode *entry = NULL; !c->refused && (entry = jnode_next(value, entry));
	     step.index++) {
		if (check_one(c, entry, shape))
			continue;
		if (shape->stand_in)
			jdoc_replace(c->doc, entry, shape->stand_in);
		else
			jnode_drop(entry);
	}
	c->at = step.parent;
	return !c->refused && (step.index == 0 || jnode_next(value, NULL));
}

bool check_text_or_shape(struct check *c, struct jnode *value, const void *arg)
{
	return jnode_type(value) == J_STRING || check_shape(c, value, arg);
}

bool check_settings(struct check *c, struct jnode *value, const void *arg)
{
	const struct member fields[] = { SETTINGS(arg, arg), { 0 } };
	const struct shape shape = { "settings", fields, .text = check_nothing };

	return !holds_object(value) || check_shape(c, value, &shape);
}

/* Whether some tool has the same value for `key` as `choice` has. */
static bool has_tool(const struct jnode *tools, const struct jnode *choice, const char *key)
{
	AUTO_FREE char *wanted = jnode_string(jnode_get(choice, key));

	JNODE_FOREACH(tool, tools)
		if (wanted && jnode_is(jnode_get(tool, key), wanted))
			return true;
	return false;
}

/* Providers refuse a request that says how to use a tool that it does not have. */
static void drop_orphans(struct jnode *request, const struct jnode *had_tools)
{
	static const char *const keys[] = { "tool_choice", "parallel_tool_calls", "toolConfig",
					    "tool_config" };
	struct jnode *tools = jnode_get(request, "tools");
	struct jnode *choice = jnode_get(request, "tool_choice");
	AUTO_FREE char *type = jnode_string(jnode_get(choice, "type"));

	for (size_t i = 0; had_tools && !tools && i < ARRAY_LEN(keys); i++)
		jnode_drop(jnode_get(request, keys[i]));
	if (type && strcmp(type, "tool") == 0 && !has_tool(tools, choice, "name"))
		jnode_drop(choice);
	if (type && text_after(type, "web_search") && !has_tool(tools, choice, "type"))
		jnode_drop(choice);
}

void check_request(struct check *c, const struct shape *shape)
{
	struct jnode *request = c->doc->root;
	const struct jnode *tools = jnode_get(request, "tools");

	if (jnode_type(request) != J_OBJECT)
		check_refuse(c, REASON_BAD_VALUE, "the body is not a JSON object");
	else if (!c->refused)
		check_members(c, request, shape, NULL);
	if (c->n_changes > 0 && !c->refused)
		drop_orphans(request, tools);
}
