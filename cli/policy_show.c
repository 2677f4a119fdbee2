/* `policy show` and `policy hash`: a policy in its two resolved forms. */
#include <stdio.h>

#include "base/json.h"
#include "cli/output.h"
#include "cli/policy.h"
#include "evidence/card.h"
#include "policy/keys/key.h"

static json_t *key_to_json(const struct key *key, const void *base)
{
	AUTO_STRV struct strv items = { 0 };
	json_t *list;

	key_format(key, base, &items);
	if (!key->type->adds && key->type->split == SPLIT_NONE)
		return json_from_text(items.n ? items.v[0] : NULL);
	list = json_array();
	for (size_t i = 0; i < items.n; i++)
		json_array_append_new(list, json_from_text(items.v[i]));
	return list;
}

static json_t *child(json_t *parent, const char *name)
{
	if (!json_object_get(parent, name))
		json_object_set_new(parent, name, json_object());
	return json_object_get(parent, name);
}

static json_t *policy_to_json(const struct policy *p)
{
	json_t *all = json_object();

	for (struct part part = { 0 }; part_next(p, &part);) {
		json_t *keys = child(all, part.section->name);

		if (part.name)
			keys = child(keys, part.name);
		for (const struct key *key = part.section->keys; key->name; key++)
			if (key->type && key->type->format)
				json_object_set_new(keys, key->name, key_to_json(key, part.base));
	}
	return all;
}

int policy_cmd_show(struct invocation *call, struct error *err)
{
	const enum card_scope scope = policy_settings.egress ? CARD_EGRESS : CARD_WHOLE;
	bool markdown = policy_settings.markdown;
	AUTO_FREE char *text = NULL;

	if (markdown && policy_settings.json)
		return fail(err, EINVAL, "choose one of --markdown and --json");
	if (policy_settings.egress && !markdown)
		return fail(err, EINVAL, "--egress needs --markdown");
	if (!policy_settings.json)
		text = markdown ? card_markdown(policy_settings.policy, scope) :
				  policy_format(policy_settings.policy);
	if (text)
		printf("%s", text);
	else
		command_print_json_line(policy_to_json(policy_settings.policy));
	return 0;
}

int policy_cmd_hash(struct invocation *call, struct error *err)
{
	AUTO_FREE char *text =
		policy_settings.canonical ? policy_canonical(policy_settings.policy) : NULL;
	char hash[POLICY_HASH_MAX];

	policy_egress_hash(policy_settings.policy, hash);
	if (policy_settings.json)
		command_print_json_line(
			json_pack("{ssss*}", "egress_hash", hash, "canonical", text));
	else if (text)
		printf("%s", text);
	else
		puts(hash);
	return 0;
}
