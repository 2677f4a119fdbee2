/* Rows come from the tables of keys, so a new key that decides reach is on the card by itself. */
#include "evidence/card.h"

#include <string.h>

#include "base/alloc.h"
#include "base/buf.h"
#include "base/text.h"
#include "policy/keys/key.h"

struct writer {
	struct card card;
	const char *heading; /* for the next row */
};

static const char *keep(struct writer *w, char *text)
{
	strv_take(&w->card.texts, text);
	return text;
}

static struct card_row *add_row(struct writer *w, const char *label, const char *remark)
{
	ARRAY_PUSH(w->card.v, w->card.n,
		   (struct card_row){ take_ptr(w->heading), label, .remark = remark });
	return &w->card.v[w->card.n - 1];
}

static void add_value(struct writer *w, const char *label, const char *value)
{
	if (value)
		strv_push(&add_row(w, label, NULL)->values, value);
}

static bool is_named(const struct key *key, const char *name)
{
	return strcmp(key->name, name) == 0;
}

/* A choice at its default gets no row, unless it is a service's `kind` or is in [sandbox]. */
static bool is_default_choice(const struct part *part, const struct key *key)
{
	return key->type == &type_choice && part->section != &section_sandbox &&
	       !is_named(key, "kind") &&
	       *(const int *)((const char *)part->base + key->offset) == 0;
}

/* Paths and the values of variables are left out, because they may be private. */
static void add_key(struct writer *w, const struct part *part, const struct key *key)
{
	const struct section *s = part->section;
	AUTO_STRV struct strv items = { 0 };

	key_format(key, part->base, &items);
	if (items.n == 0 || (items.n == 1 && strcmp(items.v[0], "none") == 0))
		return;
	if ((s == &section_files && !key->type->adds) || is_default_choice(part, key))
		return;
	if (s == &section_files || (s == &section_env && !is_named(key, "pass"))) {
		add_row(w, key->name,
			keep(w, xasprintf("%zu %s%s", items.n,
					  s == &section_files ? "path" : "variable",
					  items.n == 1 ? "" : "s")));
	} else if (s == &section_sandbox && strchr("/\"", items.v[0][0])) {
		add_row(w, key->name, "a path");
	} else {
		add_row(w, key->name, NULL)->values = items;
		items = (struct strv){ 0 };
	}
}

static void add_reach(struct writer *w, const struct part *part)
{
	for (const struct key *key = part->section->keys; key->name; key++)
		if (key->type && ((key->flags & KEY_EGRESS) || is_named(key, "tokens")))
			add_key(w, part, key);
}

static void add_service(struct writer *w, const struct part *part)
{
	const struct service *service = part->base;

	w->heading = keep(w, xasprintf("Service %s", service->name));
	add_reach(w, part);
	if (service_has_credential(service))
		add_row(w, "credential", "attached outside the sandbox");
}

static void add_section(struct writer *w, const struct policy *p, const struct section *section,
			const char *heading)
{
	w->heading = heading;
	for (struct part part = { 0 }; part_next(p, &part);)
		for (const struct key *key = section->keys; part.section == section && key->name;
		     key++)
			if (key->type && key->type->format)
				add_key(w, &part, key);
}

struct card card_of(const struct policy *p, enum card_scope scope)
{
	struct writer w = { .heading = "Policy" };
	char hash[POLICY_HASH_MAX];

	add_section(&w, p, &section_policy, "Policy");
	policy_egress_hash(p, hash);
	add_value(&w, "egress hash", hash);
	for (struct part part = { 0 }; part_next(p, &part);) {
		if (part.section == &section_service) {
			add_service(&w, &part);
		} else if (part.section == &section_network) {
			w.heading = "Network";
			add_reach(&w, &part);
			add_row(&w, w.heading && !p->services.n ? "everything" : "all else",
				"refused");
		}
	}
	if (scope == CARD_EGRESS)
		return w.card;
	add_section(&w, p, &section_sandbox, "Sandbox");
	add_section(&w, p, &section_files, "Files");
	add_section(&w, p, &section_env, "Environment");
	add_section(&w, p, &section_limits, "Limits");
	return w.card;
}

void card_free(struct card *card)
{
	for (size_t i = 0; i < card->n; i++)
		strv_free(&card->v[i].values);
	free(card->v);
	strv_free(&card->texts);
}

/* A code span with a fence longer than any within. In a table, even there a bar needs escaping. */
static void add_code(struct buf *out, const char *text)
{
	AUTO_FREE char *safe = text_escape(text, strlen(text));
	AUTO_BUF struct buf fence = { 0 };

	do
		buf_add_char(&fence, '`');
	while (strstr(safe, fence.data));
	buf_printf(out, "%s%s", fence.data, fence.len > 1 ? " " : "");
	for (const char *c = safe; *c; c++) {
		/* Renderers disagree on whether a backslash here undoes the escape. */
		if (c[0] == '\\' && c[1] == '|')
			buf_add_str(out, "\\x5c");
		else
			buf_printf(out, "%s%c", *c == '|' ? "\\" : "", *c);
	}
	buf_printf(out, "%s%s", fence.len > 1 ? " " : "", fence.data);
}

char *card_markdown(const struct policy *p, enum card_scope scope)
{
	AUTO_CARD struct card card = card_of(p, scope);
	struct buf out = { 0 };

	buf_add_str(&out, "## Sandbox policy\n");
	for (const struct card_row *row = card.v; row && row < card.v + card.n; row++) {
		if (row->heading)
			buf_printf(&out, "\n| %s | |\n|---|---|\n", row->heading);
		buf_printf(&out, "| %s | %s", row->label, row->remark ?: "");
		for (size_t i = 0; i < row->values.n; i++) {
			buf_add_str(&out, i ? ", " : "");
			add_code(&out, row->values.v[i]);
		}
		buf_add_str(&out, " |\n");
	}
	return buf_take(&out);
}
