/* agentrun policy set */
#include <string.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/text.h"
#include "cli/output.h"
#include "cli/policy.h"
#include "cli/policy_options.h"
#include "cli/remote.h"
#include "policy/keys/key.h"
#include "policy/warnings.h"

#define POLICY_BYTES_MAX (64U << 20)

static bool has_item_beyond(const struct key *key, const struct section *section,
			    const struct policy *next, const struct policy *const known[static 2])
{
	AUTO_STRV struct strv items = { 0 }, others = { 0 };

	key_format(key, (const char *)next + section->offset, &items);
	for (size_t i = 0; i < 2; i++)
		key_format(key, (const char *)known[i] + section->offset, &others);
	strv_sort_unique(&others);
	for (size_t i = 0; i < items.n; i++)
		if (!strv_sorted_contains(&others, items.v[i]))
			return true;
	return false;
}

/* Such a key has had its warning, which names the flag. */
static bool is_set_by_flag(const struct section *section, const struct key *key)
{
	AUTO_FREE char *name = xasprintf("%s.%s", section->name, key->name);

	for (size_t i = 0; i < policy_flags_given.n; i++)
		if (text_after(policy_flags_given.v[i].key ?: policy_flags_given.v[i].arg, name))
			return true;
	return false;
}

/* Names each key that a phase cannot change, unless it is at its default or as the run has it. */
static void warn_of_fixed_keys(const struct policy *next, const struct policy *launched)
{
	AUTO_POLICY struct policy *plain = policy_new(NULL);

	if (policy_finish(plain, NULL) < 0)
		return;
	for (const struct section *const *s = policy_sections; *s; s++) {
		if (*s == &section_network || *s == &section_service)
			continue;
		for (const struct key *key = (*s)->keys; key->name; key++)
			if (strcmp(key->name, "name") != 0 && !is_set_by_flag(*s, key) &&
			    has_item_beyond(key, *s, next,
					    (const struct policy *[]){ plain, launched }))
				say("warning: %s.%s has no effect: it is fixed when a run starts",
				    (*s)->name, key->name);
	}
}

static void compare_with_launch(const struct policy *next, const char *id)
{
	AUTO_POLICY struct policy *launched = NULL;
	AUTO_BUF struct buf text = { 0 };
	struct run run = RUN_INIT;
	struct error ignored;
	int r = run_locate(&run, id, &ignored);

	r = r ?: read_file(run.fd, "policy.ini", POLICY_BYTES_MAX, &text);
	r = r ?: policy_from_text(buf_str(&text), text.len, &launched, &ignored);
	run_close(&run);
	if (r == 0)
		warn_of_fixed_keys(next, launched);
}

int policy_cmd_set(struct invocation *call, struct error *err)
{
	AUTO_FREE char *text = policy_format(policy_settings.policy);
	AUTO_CLOSE int file = memory_file("policy", text, strlen(text));
	AUTO_REMOTE struct agentrun_sandbox *sandbox = NULL;
	AUTO_JSON json_t *answer = NULL;
	AUTO_STRV struct strv warnings = { 0 };
	int r = file < 0 ? fail_errno(err, "cannot hand the policy over") :
			   remote_open(call->operands[0], &sandbox, err);

	r = r	  ?:
		    sandbox_ask(sandbox, json_pack("{ss}", "request", "policy"), file, -1, &answer,
				err);
	if (r < 0)
		return r;
	compare_with_launch(policy_settings.policy, call->operands[0]);
	policy_warn_of_void_guards(policy_settings.policy, &warnings);
	for (size_t i = 0; i < warnings.n; i++)
		say("warning: %s", warnings.v[i]);
	if (policy_settings.json)
		command_print_json_line(take_ptr(answer));
	else
		printf("%s (%s)\n", answer_text(answer, "egress_hash"),
		       answer_text(answer, "change"));
	return 0;
}
