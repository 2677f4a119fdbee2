#include "store/image/pull/manifest.h"

#include <string.h>

#include "base/io.h"
#include "base/json.h"

#define MANIFESTS_MAX 32 /* that are fetched in search of the image */

struct search {
	int channel;
	const struct platform *platform;
	unsigned fetched;
	struct buf others; /* the platforms that were passed over */
};

int manifest_check_digest(const char *actual, const char *expected, struct error *err)
{
	if (strcmp(actual, expected) == 0)
		return 0;
	return fail(err, EBADMSG, "it is damaged: what the registry sent has the digest %s",
		    actual);
}

static int check_descriptor(const json_t *descriptor, struct error *err)
{
	const json_t *size = json_object_get(descriptor, "size");
	const char *digest = json_get_text(descriptor, "digest", "");

	if (!digest_is_valid(digest))
		return fail(err, EBADMSG, "\"%.100s\" is not a SHA-256 digest", digest);
	if (!json_is_integer(size) || json_integer_value(size) < 0)
		return fail(err, EBADMSG, "the manifest gives no size for %s", digest);
	return 0;
}

/* If `name` is a digest, the text must have it. */
static int fetch_document(int channel, const char *kind, const char *name, uint64_t max,
			  struct buf *text, json_t **document, struct error *err)
{
	AUTO_CLOSE int body = fetcher_get(channel, kind, name, max, err);
	char actual[DIGEST_SIZE];
	json_error_t problem;
	int r;

	if (body < 0)
		return body;
	if (read_all(body, OCI_DOCUMENT_MAX, text) < 0)
		return fail_errno(err, "cannot read %s", name);
	digest_bytes(buf_str(text), text->len, actual);
	r = fetcher_finish(channel, err);
	if (r == 0 && digest_is_valid(name))
		r = manifest_check_digest(actual, name, err);
	if (r == 0 &&
	    !(*document = json_loadb(buf_str(text), text->len, JSON_REJECT_DUPLICATES, &problem)))
		r = fail(err, EBADMSG, "the registry's answer is not JSON: %s", problem.text);
	if (r < 0 && digest_is_valid(name))
		error_prefix(err, "%s", name);
	return r;
}

/* Takes the entry that fits best out of an index. NULL once none is left. */
static json_t *take_best(struct search *s, json_t *entries)
{
	unsigned best_rank = OCI_UNFIT;
	size_t best = 0;
	json_t *entry;

	for (size_t i = 0; i < json_array_size(entries); i++) {
		const unsigned rank = oci_rank(json_array_get(entries, i), s->platform);

		if (rank < best_rank) {
			best = i;
			best_rank = rank;
		}
	}
	if (best_rank == OCI_UNFIT)
		return NULL;
	entry = json_incref(json_array_get(entries, best));
	json_array_remove(entries, best);
	return entry;
}

static void note_others(struct search *s, const json_t *entries)
{
	for (size_t i = 0; i < json_array_size(entries) && s->others.len < ERROR_TEXT_MAX; i++) {
		const json_t *platform = json_object_get(json_array_get(entries, i), "platform");
		const char *variant = json_get_text(platform, "variant", "");

		if (strcmp(json_get_text(platform, "os", "unknown"), "unknown") != 0)
			buf_printf(&s->others, "%s%.20s/%.20s%s%.20s",
				   s->others.len ? ", " : ", only for ",
				   json_get_text(platform, "os", ""),
				   json_get_text(platform, "architecture", ""), *variant ? "/" : "",
				   variant);
	}
}

/* Leaves *manifest NULL if the document leads to no image for the platform. */
/* NOLINTNEXTLINE(misc-no-recursion): MANIFESTS_MAX bounds the depth */
static int find_image(struct search *s, json_t *document, json_t **manifest, struct error *err)
{
	json_t *entries = json_object_get(document, "manifests");
	int r = 0;

	if (json_integer_value(json_object_get(document, "schemaVersion")) == 1)
		return fail(
			err, EBADMSG,
			"its manifest has Docker's retired schema 1; `skopeo copy` converts it");
	if (!entries && oci_is_image(document))
		*manifest = json_incref(document);
	while (r == 0 && !*manifest) {
		AUTO_JSON json_t *entry = take_best(s, entries), *next = NULL;
		AUTO_BUF struct buf text = { 0 };

		if (!entry)
			break;
		if (++s->fetched > MANIFESTS_MAX)
			return fail(err, EBADMSG, "none of its first %d manifests is an image",
				    MANIFESTS_MAX);
		r = check_descriptor(entry, err);
		r = r	  ?:
			    fetch_document(s->channel, "manifests",
					   json_get_text(entry, "digest", ""), OCI_DOCUMENT_MAX,
					   &text, &next, err);
		r = r ?: find_image(s, next, manifest, err);
	}
	note_others(s, entries);
	return r;
}

static int take_manifest(struct remote_image *image, const struct search *s, const json_t *manifest,
			 struct error *err)
{
	const json_t *config = json_object_get(manifest, "config");
	const uint64_t size = (uint64_t)json_integer_value(json_object_get(config, "size"));
	int r = config ? check_descriptor(config, err) :
			 fail(err, EBADMSG, "the registry's answer is not an image's manifest");

	if (r == 0 && size > OCI_DOCUMENT_MAX)
		return fail(err, EBADMSG, "its configuration is larger than %u MiB",
			    OCI_DOCUMENT_MAX >> 20);
	image->layers = oci_layers(manifest);
	for (size_t i = 0; r == 0 && i < json_array_size(image->layers); i++)
		r = check_descriptor(json_array_get(image->layers, i), err);
	r = r	  ?:
		    fetch_document(s->channel, "blobs", json_get_text(config, "digest", ""), size,
				   &image->config_text, &image->config, err);
	return r     ?:
		       oci_check_config(image->config, s->platform, json_array_size(image->layers),
					&image->digests, err);
}

int manifest_resolve(struct remote_image *image, int channel, const struct reference *reference,
		     const struct platform *platform, struct error *err)
{
	struct search s = { .channel = channel, .platform = platform };
	AUTO_JSON json_t *top = NULL, *manifest = NULL;
	AUTO_BUF struct buf text = { 0 };
	int r = fetch_document(channel, "manifests", reference->digest ?: reference->tag,
			       OCI_DOCUMENT_MAX, &text, &top, err);

	digest_bytes(buf_str(&text), text.len, image->manifest);
	r = r ?: find_image(&s, top, &manifest, err);
	if (r == 0 && !manifest && !json_object_get(top, "manifests"))
		r = fail(err, ENOEXEC, "it is not a container image, but %.100s",
			 json_get_text(top, "artifactType",
				       json_get_text(json_object_get(top, "config"), "mediaType",
						     "something else")));
	else if (r == 0 && !manifest)
		r = fail(err, ENOEXEC, "it has no image for linux/%s%s%s%.600s",
			 platform->architecture, *platform->variant ? "/" : "", platform->variant,
			 buf_str(&s.others));
	r = r ?: take_manifest(image, &s, manifest, err);
	buf_free(&s.others);
	return r;
}

void remote_image_free(struct remote_image *image)
{
	buf_free(&image->config_text);
	json_decref(image->config);
	json_decref(image->layers);
}
