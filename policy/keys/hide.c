/* The value of `hide`. */
#include <errno.h>
#include <string.h>

#include "base/alloc.h"
#include "base/lines.h"
#include "base/text.h"
#include "policy/keys/key.h"
#include "policy/parse/expand.h"
#include "policy/parse/syntax.h"

int files_refuse_quoted_list(const struct value *v, struct error *err)
{
	if (v->source->resolved || v->source->literal)
		return 0;
	for (const char *comma = v->text; (comma = strchr(comma, ',')); comma++) {
		const char *next = blanks_skip(comma + 1);

		if (text_after_nocase(next, POLICY_OPTIONAL) || (*next && strchr("/~$.", *next)))
			return fail(err, EINVAL,
				    "%.80s seems to be a list; quote each path by itself, or write "
				    "\\x2c for a comma in a name",
				    v->text);
	}
	return 0;
}

/* As for a mount, the prefix may stand before the quotes or inside them. */
static int parse_hide(const struct value *v, void *field, struct error *err)
{
	const char *outside = text_after_nocase(v->text, POLICY_OPTIONAL), *inside = NULL;
	const char *written = outside ? blanks_skip(outside) : v->text, *name;
	struct policy_hides *list = field;
	AUTO_FREE char *text = NULL;
	char *path;
	int r = syntax_unquote(written, &text, err);

	if (r < 0)
		return r;
	if (!outside)
		inside = text_after_nocase(text, POLICY_OPTIONAL);
	name = inside ?: text;
	/* A mistyped pattern would match nothing, and so leave the file visible. */
	if (strpbrk(name, "*?") && !v->source->resolved)
		return fail(err, EINVAL, "\"%.80s\" is a pattern; name each path, or their folder",
			    name);
	if (strpbrk(name, " \t;") && !syntax_is_quoted(written))
		return fail(err, EINVAL,
			    "\"%.80s\" may be one path or several; quote it, or use commas", name);
	r = outside || inside ? files_refuse_quoted_list(v, err) : 0;
	r = r ?: expand_path(v->source, name, PATH_AS_WRITTEN, &path, err);
	if (r == 0)
		ARRAY_PUSH(list->v, list->n, (struct policy_hidden){ path, outside || inside });
	return r == -ENOENT && (outside || inside) ? 0 :
						     r; /* it names a variable that is not set */
}

static const char *prefix_of_hidden(const struct policy_hidden *hidden)
{
	if (hidden->optional)
		return POLICY_OPTIONAL;
	return text_after_nocase(hidden->path, POLICY_OPTIONAL) ? "./" : "";
}

static void format_hide(const struct key *key, const void *field, struct strv *out)
{
	const struct policy_hides *list = field;

	for (size_t i = 0; i < list->n; i++) {
		AUTO_FREE char *text =
			xasprintf("%s%s", prefix_of_hidden(&list->v[i]), list->v[i].path);

		strv_take(out, syntax_quote(text));
	}
}

static void clear_hide(void *field)
{
	struct policy_hides *list = field;

	for (size_t i = 0; i < list->n; i++)
		free(list->v[i].path);
	free(list->v);
	*list = (struct policy_hides){ 0 };
}

const struct key_type type_hide = {
	.verbatim = "",
	.split = SPLIT_PATHS,
	.adds = true,
	.quoted = true,
	.parse = parse_hide,
	.format = format_hide,
	.clear = clear_hide,
};
