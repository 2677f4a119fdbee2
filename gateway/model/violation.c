/* What the checker found, in words for the client and for the record. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "gateway/model/walk.h"
#include "policy/decide/provider_reach.h"

static void write_path(const struct step *step, struct buf *out)
{
	if (!step)
		return;
	write_path(step->parent, out);
	if (!step->key)
		buf_printf(out, "[%zu]", step->index);
	else if (out->len < CHECK_TEXT_MAX)
		buf_printf(out, "%s%.*s", step->parent ? "." : "",
			   (int)MIN(step->key->len, CHECK_TEXT_MAX), step->key->text);
}

/* The first string under `value` that is a URL. */
static char *find_url(const struct jnode *value)
{
	if (jnode_type(value) == J_STRING) {
		AUTO_FREE char *text = jnode_string(value);
		size_t scheme = text ? strcspn(text, ": ") : 0;

		return scheme > 0 && text_after(text + scheme, "://") ? take_ptr(text) : NULL;
	}
	JNODE_FOREACH(inner, value) {
		char *url = find_url(inner);

		if (url)
			return url;
	}
	return NULL;
}

/* Printable, valid UTF-8 of bounded length, to be freed. */
static char *printable(const char *text)
{
	char *shown = text_escape(text, strnlen(text, CHECK_TEXT_MAX));
	size_t len = strnlen(shown, CHECK_TEXT_MAX);

	while ((shown[len] & 0xc0) == 0x80)
		len--;
	shown[len] = '\0';
	return shown;
}

static void violation_free(struct violation *f)
{
	free(f->path);
	free(f->url);
	free(f->message);
}

static void add(struct check *c, struct violation f, const char *url, const char *message)
{
	AUTO_BUF struct buf path = { 0 };

	c->n_changes++;
	if (c->n_violations == CHECK_VIOLATIONS_MAX && !c->refused)
		return;
	write_path(c->at, &path);
	f.path = printable(buf_str(&path));
	f.url = url ? printable(url) : NULL;
	f.message = printable(message);
	if (c->n_violations == CHECK_VIOLATIONS_MAX)
		violation_free(&c->violations[--c->n_violations]);

	size_t at = c->refused ? 0 : c->n_violations;
	memmove(&c->violations[at + 1], &c->violations[at], (c->n_violations++ - at) * sizeof(f));
	c->violations[at] = f;
}

bool check_object(struct check *c, const struct jnode *value, const char *reason,
		  const char *format, ...)
{
	bool is_media = strcmp(reason, REASON_MEDIA_URL) == 0;
	AUTO_FREE char *url = is_media ? jnode_string(value) : find_url(value);
	struct violation f = { .reason = reason };
	char message[CHECK_TEXT_MAX];
	va_list args;

	if (c->refused)
		return false;
	va_start(args, format);
	vsnprintf(message, sizeof(message), format, args);
	va_end(args);
	c->refused =
		c->rules->on_violation == ON_VIOLATION_REJECT || c->n_changes >= CHECK_CHANGES_MAX;
	if (url) {
		struct verdict v = provider_decide_url(c->policy, url);

		/* Asking the provider to go there is an attempt like any other. */
		if (strcmp(v.reason, REASON_TRIPWIRE) == 0) {
			f.reason = v.reason;
			c->refused = true;
		}
		f.rule = v.allow ? NULL : v.rule;
	}
	add(c, f, url, message);
	return false;
}

bool check_refuse(struct check *c, const char *reason, const char *format, ...)
{
	char message[CHECK_TEXT_MAX];
	va_list args;

	if (c->refused)
		return false;
	va_start(args, format);
	vsnprintf(message, sizeof(message), format, args);
	va_end(args);
	c->refused = true;
	add(c, (struct violation){ .reason = reason }, NULL, message);
	return false;
}

void check_note(struct check *c, const char *reason, const char *message)
{
	add(c, (struct violation){ .reason = reason }, NULL, message);
}

void check_free(struct check *c)
{
	for (size_t i = 0; i < c->n_violations; i++)
		violation_free(&c->violations[i]);
	c->n_violations = 0;
	provider_reach_free(take_ptr(c->reach));
}
