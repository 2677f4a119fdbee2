/* The value of `hide`. */
#include <errno.h>
#include <string.h>

#include "base/alloc.h"
#include "base/lines.h"
#include "base/text.h"
#include "policy/keys/key.h"
#include "policy/parse/expand.h"
#include "policy/parse/syntax.h"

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
	r = expand_path(v->source, name, PATH_AS_WRITTEN, &path, err);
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
