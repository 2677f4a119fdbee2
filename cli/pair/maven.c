#include "cli/pair/maven.h"

#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "cli/pair/user.h"

/* Overwrites each part from `open` to `close` with spaces. */
static void blank_out(char *xml, const char *open, const char *close)
{
	for (char *start; (start = strstr(xml, open));) {
		xml = strstr(start, close);
		xml = xml ? xml + strlen(close) : strchr(start, '\0');
		memset(start, ' ', (size_t)(xml - start));
	}
}

/* What the next element of that name holds, to be freed; or NULL. These have no attributes. */
static char *next_element(const char **xml, const char *name)
{
	AUTO_FREE char *open = xasprintf("<%s>", name), *close = xasprintf("</%s>", name);
	const char *start = strstr(*xml, open), *end = start ? strstr(start, close) : NULL;

	if (!end)
		return NULL;
	start += strlen(open);
	start += strspn(start, " \t\n");
	*xml = end + strlen(close);
	while (end > start && strchr(" \t\n", end[-1]))
		end--;
	return xstrndup(start, (size_t)(end - start));
}

static char *text_of(const char *xml, const char *name)
{
	static const char *const entities[] = { "&amp;", "&lt;", "&gt;", "&quot;", "&apos;" };
	AUTO_FREE char *raw = next_element(&xml, name);
	AUTO_BUF struct buf text = { 0 };

	for (const char *c = raw ?: ""; *c;) {
		size_t i = 0;

		while (i < ARRAY_LEN(entities) && !text_after(c, entities[i]))
			i++;
		buf_add_char(&text, i < ARRAY_LEN(entities) ? "&<>\"'"[i] : *c);
		c += i < ARRAY_LEN(entities) ? strlen(entities[i]) : 1;
	}
	return user_expand(buf_str(&text), "${env.");
}

static void copy_elements(struct buf *out, const char *xml, const char *name)
{
	for (char *inner; (inner = next_element(&xml, name)); free(inner))
		buf_printf(out, "<%s>%s</%s>\n", name, inner, name);
}

/* A password in braces is encrypted with a key of Maven's, and is of no use to us. */
static char *add_with_login(struct index_set *set, const char *settings, const char *repository)
{
	AUTO_FREE char *id = text_of(repository, "id"), *url = text_of(repository, "url");
	AUTO_FREE char *user = NULL, *password = NULL;

	for (char *server; !user && (server = next_element(&settings, "server")); free(server)) {
		AUTO_FREE char *its_id = text_of(server, "id");

		if (strcmp(its_id, id) == 0) {
			user = text_of(server, "username");
			password = text_of(server, "password");
		}
	}
	return index_set_add(set, url,
			     password && *password && !text_glob("{*}", password) ?
				     &(struct index_login){ user, password } :
				     NULL);
}

static void carry_list(struct index_set *set, const char *settings, const char *xml,
		       const char *list, const char *name, struct buf *out)
{
	static const char *const kept[] = { "id", "mirrorOf", "blocked", "releases", "snapshots" };

	buf_printf(out, "<%s>\n", list);
	for (char *item; (item = next_element(&xml, name)); free(item)) {
		AUTO_FREE char *url = add_with_login(set, settings, item);

		buf_printf(out, "<%s>\n<url><![CDATA[%s]]></url>\n", name, url);
		for (size_t i = 0; i < ARRAY_LEN(kept); i++)
			copy_elements(out, item, kept[i]);
		buf_printf(out, "</%s>\n", name);
	}
	buf_printf(out, "</%s>\n", list);
}

static bool mirrors_central(const char *xml)
{
	bool found = false;

	for (char *of; (of = next_element(&xml, "mirrorOf")); free(of))
		found |= !strstr(of, "!central") &&
			 (strstr(of, "central") || *of == '*' || strstr(of, "external:*"));
	return found;
}

bool maven_carry(struct index_set *set, const char *text, struct buf *out)
{
	AUTO_FREE char *settings = xstrdup(text);
	const char *rest = settings;

	blank_out(settings, "<!--", "-->");
	buf_add_str(out, "<settings>\n");
	carry_list(set, settings, settings, "mirrors", "mirror", out);
	buf_add_str(out, "<profiles>\n");
	for (char *profile; (profile = next_element(&rest, "profile")); free(profile)) {
		buf_add_str(out, "<profile>\n");
		carry_list(set, settings, profile, "repositories", "repository", out);
		carry_list(set, settings, profile, "pluginRepositories", "pluginRepository", out);
		blank_out(profile, "<repositories>", "</repositories>");
		blank_out(profile, "<pluginRepositories>", "</pluginRepositories>");
		blank_out(profile, "<properties>", "</properties>");
		copy_elements(out, profile, "id");
		copy_elements(out, profile, "activation");
		buf_add_str(out, "</profile>\n");
	}
	buf_add_str(out, "</profiles>\n");
	copy_elements(out, settings, "activeProfiles");
	buf_add_str(out, "</settings>\n");
	return mirrors_central(settings);
}
