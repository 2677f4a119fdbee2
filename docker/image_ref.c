#include "docker/image_ref.h"

#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "docker/resource.h"
#include "store/digest.h"
#include "store/image/image.h"
#include "store/image/reference.h"
#include "store/image/stored.h"

/* SHORT_ID_LEN hex digits follow. The store keeps only what has a name. */
#define UNTAGGED "untagged-"
#define HEX "0123456789abcdef"

bool image_is_untagged(const char *name)
{
	const char *digits = text_after(name, UNTAGGED);

	return digits && strlen(digits) == SHORT_ID_LEN && strspn(digits, HEX) == SHORT_ID_LEN;
}

static void add_once(json_t *texts, const char *text)
{
	const json_t *each;
	size_t i;

	json_array_foreach(texts, i, each)
		if (strcmp(json_string_value(each), text) == 0)
			return;
	json_array_append_new(texts, json_string(text));
}

/* Whether the store derives this name from the reference. If not, the user chose it. */
static bool follows_from(const char *name, const char *reference)
{
	AUTO_FREE char *stored = xasprintf(POLICY_IMAGE "%s", name);
	AUTO_STRV struct strv names = { 0 };

	stored_names(reference, &names);
	return strv_contains(&names, stored);
}

static void add_name(json_t *entry, json_t *row)
{
	const char *name = json_get_text(row, "name", "");
	const char *manifest = json_get_text(row, "manifest", NULL);
	AUTO_REFERENCE struct reference parsed = { 0 };
	AUTO_FREE char *tag = NULL, *digest = NULL;

	json_array_append(json_object_get(entry, "Names"), row);
	if (image_is_untagged(name))
		return;
	if (follows_from(name, json_get_text(row, "reference", name)))
		name = json_get_text(row, "reference", name);
	if (reference_parse(&parsed, name, NULL) < 0) {
		tag = xasprintf("%s:latest", name);
	} else {
		struct reference part = { parsed.registry, parsed.repository, parsed.tag, NULL };

		tag = parsed.digest ? NULL : reference_format(&part, false);
		part.tag = NULL;
		part.digest = parsed.digest ?: (char *)manifest;
		digest = part.digest ? reference_format(&part, false) : NULL;
	}
	if (tag) {
		json_object_set_new(row, "tag", json_string(tag));
		add_once(json_object_get(entry, "RepoTags"), tag);
	}
	if (digest) {
		json_object_set_new(row, "by_digest", json_string(digest));
		add_once(json_object_get(entry, "RepoDigests"), digest);
	}
}

int image_catalog(json_t **catalog, struct error *err)
{
	AUTO_JSON json_t *rows = NULL, *by_id = json_object();
	int r = UNLOCKED(image_list(engine.state.path, &rows, err));
	json_t *row;
	size_t i;

	if (r < 0)
		return r;
	*catalog = json_array();
	json_array_foreach(rows, i, row) {
		const char *id = json_get_text(row, "digest", "");

		if (!json_object_get(by_id, id)) {
			json_t *entry = json_pack("{ss s[] s[] s[] sI ss}", "Id", id, "RepoTags",
						  "RepoDigests", "Names", "Size",
						  json_integer_value(json_object_get(row, "bytes")),
						  "Stored", json_get_text(row, "created", ""));

			json_object_set_new(by_id, id, entry);
			json_array_append(*catalog, entry);
		}
		add_name(json_object_get(by_id, id), row);
	}
	return 0;
}

/* The start of an id, without "sha256:"; or NULL if it cannot be one. */
static const char *id_digits(const char *what)
{
	const char *digits = text_after(what, DIGEST_PREFIX) ?: what;

	return *digits && !digits[strspn(digits, HEX)] ? digits : NULL;
}

/* As `tag` or `by_digest` would spell it; to be freed. */
static char *usual_spelling(const char *what)
{
	AUTO_REFERENCE struct reference parsed = { 0 };

	if (reference_parse(&parsed, what, NULL) < 0)
		return xstrdup(what);
	if (parsed.digest)
		free(take_ptr(parsed.tag));
	return reference_format(&parsed, false);
}

static json_t *row_named(const json_t *entry, const char *key, const char *text)
{
	json_t *row;
	size_t i;

	json_array_foreach(json_object_get(entry, "Names"), i, row)
		if (strcmp(json_get_text(row, key, ""), text) == 0)
			return row;
	return NULL;
}

/* Both come back borrowed. */
static int search(const json_t *catalog, const char *what, json_t **entry, json_t **row,
		  struct error *err)
{
	AUTO_FREE char *usual = usual_spelling(what), *derived = image_stored_name(usual);
	const char *const ways[][2] = { { "tag", usual },
					{ "by_digest", usual },
					{ "name", what } };
	const char *digits = id_digits(what);
	json_t *each;
	size_t i, n = 0;

	for (size_t way = 0; *what && way < ARRAY_LEN(ways); way++)
		json_array_foreach(catalog, i, *entry)
			if ((*row = row_named(*entry, ways[way][0], ways[way][1])))
				return 0;
	/* As everywhere in agentrun, debian:12 also finds what was imported as debian_12. */
	json_array_foreach(catalog, i, *entry)
		if ((*row = row_named(*entry, "name", text_after(derived, POLICY_IMAGE))) &&
		    !strpbrk(json_get_text(*row, "reference", ""), ":/"))
			return 0;
	*row = NULL;
	json_array_foreach(catalog, i, each) {
		if (digits &&
		    text_after(json_get_text(each, "Id", "") + strlen(DIGEST_PREFIX), digits)) {
			*entry = each;
			n++;
		}
	}
	if (n > 1)
		return fail(err, EINVAL, "multiple images found with provided prefix: %s", what);
	return n ? 0 : fail(err, ENOENT, "No such image: %s", digits ? what : usual);
}

int image_find(const char *what, json_t **entry, json_t **row, struct error *err)
{
	AUTO_JSON json_t *catalog = NULL;
	json_t *found = NULL, *named = NULL;
	int r = image_catalog(&catalog, err) ?: search(catalog, what, &found, &named, err);

	if (r < 0)
		return r;
	*entry = json_incref(found);
	if (row)
		*row = json_incref(named);
	return 0;
}

static int open_image(struct snapshot *image, const char *what, struct error *err)
{
	AUTO_FREE char *name = xasprintf(POLICY_IMAGE "%s", what);

	return UNLOCKED(image_open(image, NULL, engine.state.path, name, err));
}

/* Nearly every container names a reference, which the store finds without listing all. */
int image_resolve(const char *what, struct snapshot *image, struct error *err)
{
	AUTO_JSON json_t *entry = NULL;
	int r = id_digits(what) ? -ENOENT : open_image(image, what, err);

	if (r != -ENOENT)
		return r;
	return image_find(what, &entry, NULL, err) ?:
		       open_image(image, json_get_text(entry, "Id", ""), err);
}

int image_choose_reference(const char *repository, const char *tag, char **reference,
			   struct error *err)
{
	AUTO_REFERENCE struct reference parsed = { 0 };
	AUTO_FREE char *whole = NULL;
	char id[ID_LEN + 1];

	if (!repository || !*repository) {
		engine_new_id(id);
		*reference = xasprintf(UNTAGGED "%.*s", SHORT_ID_LEN, id);
		return 0;
	}
	if (reference_parse(&parsed, repository, err) == 0 && tag && *tag) {
		const struct reference bare = { parsed.registry, parsed.repository, NULL, NULL };
		AUTO_FREE char *name = reference_format(&bare, false);

		whole = xasprintf("%s%c%s", name, strchr(tag, ':') ? '@' : ':', tag);
	}
	reference_free(&parsed);
	if (reference_parse(&parsed, whole ?: repository, err) < 0) {
		error_prefix(err, "invalid reference format");
		return -EINVAL;
	}
	*reference = reference_format(&parsed, false);
	return 0;
}

int image_drop_name(const char *name, struct error *err)
{
	AUTO_FREE char *stored = xasprintf(POLICY_IMAGE "%s", name);

	return snapshot_unname(engine.state.path, stored, err);
}

void image_event(const char *action, const char *id, const char *name)
{
	resources_event("image", action, id, json_pack("{so}", "name", json_from_text(name)));
}
