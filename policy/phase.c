#include "policy/phase.h"

#include <string.h>

#include "policy/keys/key.h"

static bool same_lists(const struct strv *a, const struct strv *b)
{
	for (size_t i = 0; i < a->n && a->n == b->n; i++)
		if (strcmp(a->v[i], b->v[i]) != 0)
			return false;
	return a->n == b->n;
}

static bool same_value(const struct key *key, const void *a, const void *b)
{
	AUTO_STRV struct strv first = { 0 }, second = { 0 };

	key_format(key, a, &first);
	key_format(key, b, &second);
	return same_lists(&first, &second);
}

int phase_check(const struct policy *current, const struct policy *next, struct error *err)
{
	static const struct policy_network unset = { .ask_timeout_ms = ASK_TIMEOUT_MS };

	for (const struct key *key = section_network.keys; key->name; key++)
		if (key->type != &type_rules && strcmp(key->name, "widen") != 0 &&
		    !same_value(key, &next->network, &unset) &&
		    !same_value(key, &next->network, &current->network))
			return fail(
				err, EPERM,
				"network.%s is fixed when a run starts: leave it out, or as it was",
				key->name);
	return 0;
}

struct policy phase_preview(const struct policy *current, const struct policy *next)
{
	struct policy view = *current;

	for (const struct key *key = section_network.keys; key->name; key++)
		if (key->type == &type_rules)
			memcpy((char *)&view.network + key->offset,
			       (const char *)&next->network + key->offset, sizeof(struct rules));
	view.network.widen = current->network.ask ? WIDEN_YES : next->network.widen;
	view.services = next->services;
	view.service_hosts = next->service_hosts;
	return view;
}

void phase_swap(struct policy *a, struct policy *b)
{
	const struct policy new_a = phase_preview(a, b);

	*b = phase_preview(b, a);
	*a = new_a;
}

bool phase_same_service(const struct service *a, const struct service *b)
{
	for (const struct key *key = section_service.keys; key->name; key++)
		if (!same_value(key, a, b))
			return false;
	return strcmp(a->name, b->name) == 0;
}

static void list_address_rules(const struct policy *p, struct strv *out)
{
	for (const struct key *key = section_network.keys; key->name; key++) {
		const struct rules *rules = (const void *)((const char *)&p->network + key->offset);

		for (size_t i = 0; key->type == &type_rules && i < rules->n; i++)
			if (rules->v[i].host.kind == HOST_RANGE ||
			    rules->v[i].host.kind == HOST_ANY)
				strv_push(out, rules->v[i].text);
	}
	strv_sort_unique(out);
}

bool phase_same_addresses(const struct policy *a, const struct policy *b)
{
	AUTO_STRV struct strv first = { 0 }, second = { 0 };

	list_address_rules(a, &first);
	list_address_rules(b, &second);
	return same_lists(&first, &second);
}
