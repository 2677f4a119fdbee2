/* Listing, tagging and removing images. */
#include "docker/images.h"

#include <fnmatch.h>
#include <string.h>
#include <time.h>

#include "base/alloc.h"
#include "base/text.h"
#include "docker/container.h"
#include "docker/fields.h"
#include "docker/image_ref.h"
#include "docker/prune.h"
#include "docker/resource.h"
#include "store/image/image.h"

static const char *id_of(const json_t *entry)
{
	return json_get_text(entry, "Id", "");
}

static int read_config(const json_t *entry, json_t **config, struct error *err)
{
	AUTO_SNAPSHOT struct snapshot image = SNAPSHOT_INIT;
	const json_t *row = json_array_get(field(entry, "Names"), 0);
	const char *store = json_get_text(row, "shared", engine.state.path);

	return snapshot_open(&image, store, id_of(entry), err) ?: image_config(&image, config, err);
}

static const char *created_text(const json_t *entry, const json_t *config)
{
	return json_get_text(config, "created", field_text(entry, "Stored"));
}

/* The first of them, or with `running` the first that runs; and their number. */
static struct container *user_of(const char *id, bool running, json_int_t *count)
{
	struct container *c, *found = NULL;

	TAILQ_FOREACH(c, &containers, link) {
		if (strcmp(c->image_id, id) != 0 || (running && c->state != CONTAINER_RUNNING))
			continue;
		found = found ?: c;
		if (count)
			++*count;
	}
	return found;
}

static json_t *summarise(const json_t *entry)
{
	AUTO_JSON json_t *config = NULL;
	json_int_t users = 0;

	(void)!read_config(entry, &config, NULL); /* a damaged one must be listed, to be removed */
	user_of(id_of(entry), false, &users);
	return json_pack("{ss ss sO sO sI sO si sO? sI}", "Id", id_of(entry), "ParentId", "",
			 "RepoTags", field(entry, "RepoTags"), "RepoDigests",
			 field(entry, "RepoDigests"), "Created",
			 (json_int_t)time_parse(created_text(entry, config)), "Size",
			 field(entry, "Size"), "SharedSize", -1, "Labels",
			 field(field(config, "config"), "Labels"), "Containers", users);
}

static int newest_first(const void *a, const void *b)
{
	const int64_t first = field_number(*(json_t *const *)a, "Created");
	const int64_t second = field_number(*(json_t *const *)b, "Created");

	return (first < second) - (first > second);
}

int images_summarise(json_t **all, struct error *err)
{
	AUTO_JSON json_t *catalog = NULL;
	AUTO_FREE json_t **rows = NULL;
	int r = image_catalog(&catalog, err);
	size_t n = 0;

	if (r < 0)
		return r;
	for (size_t i = 0; i < json_array_size(catalog); i++)
		ARRAY_PUSH(rows, n, summarise(json_array_get(catalog, i)));
	if (n)
		qsort(rows, n, sizeof(json_t *), newest_first);
	*all = json_array();
	for (size_t i = 0; i < n; i++)
		json_array_append_new(*all, rows[i]);
	return 0;
}

/* A pattern is for the whole reference, or for its repository. */
static bool matches_reference(const char *pattern, const void *reference)
{
	const char *text = reference, *end = strchr(text, '@') ?: strrchr(text, ':');
	AUTO_FREE char *repository = xstrndup(text, (size_t)(end - text));

	return fnmatch(pattern, text, FNM_PATHNAME) == 0 ||
	       fnmatch(pattern, repository, FNM_PATHNAME) == 0;
}

/* Leaves only the references that match, and says whether there are any. */
static bool keep_matching(json_t *references, const json_t *filters)
{
	for (size_t i = json_array_size(references); i-- > 0;)
		if (!filters_any(filters, "reference", matches_reference,
				 json_string_value(json_array_get(references, i))))
			json_array_remove(references, i);
	return json_array_size(references);
}

static bool is_dangling(const json_t *row)
{
	return !field_is_set(row, "RepoTags") && !field_is_set(row, "RepoDigests");
}

static int list(struct request *request, struct error *err)
{
	static const char *const known[] = { "dangling", "label", "reference", "until", NULL };
	AUTO_JSON json_t *filters = NULL, *all = NULL, *shown = json_array();
	const char *name = query_text(request, "filter", NULL);
	double until = 0;
	json_t *row;
	size_t i;
	int r = filters_parse(request, known, &filters, err) ?: filters_until(filters, &until, err);

	if ((r = r ?: images_summarise(&all, err)) < 0)
		return r;
	if (name)
		json_object_set_new(filters, "reference", json_pack("[s]", name));
	json_array_foreach(all, i, row) {
		if (!filters_flag(filters, "dangling", is_dangling(row)) ||
		    !filters_labels(filters, field(row, "Labels")) ||
		    (double)field_number(row, "Created") > until)
			continue;
		const bool tags = keep_matching(field(row, "RepoTags"), filters);
		const bool digests = keep_matching(field(row, "RepoDigests"), filters);

		if (tags || digests || !field_is_set(filters, "reference"))
			json_array_append(shown, row);
	}
	return reply_json(request, 200, take_ptr(shown));
}

static json_t *complete_settings(const json_t *config)
{
	json_t *settings =
		json_pack("{ss sn sn sn ss sn sn sn}", "User", "", "Env", "Cmd", "Entrypoint",
			  "WorkingDir", "", "Volumes", "OnBuild", "Labels");

	json_object_update(settings, field(config, "config"));
	return settings;
}

int images_find(const char *what, json_t **image, struct error *err)
{
	AUTO_SNAPSHOT struct snapshot stored = SNAPSHOT_INIT;
	AUTO_JSON json_t *config = NULL;
	int r = image_resolve(what, &stored, err) ?: image_config(&stored, &config, err);

	if (r == 0)
		*image = json_pack("{ss so}", "Id", stored.digest, "Config",
				   complete_settings(config));
	return r;
}

static int inspect(struct request *request, struct error *err)
{
	AUTO_JSON json_t *entry = NULL, *config = NULL;
	int r = image_find(request->name, &entry, NULL, err) ?: read_config(entry, &config, err);

	if (r < 0)
		return r;
	return reply_json(
		request, 200,
		json_pack("{ss sO sO ss ss ss ss ss so ss sO* ss sO s{ss sn} s{ss sO?} s{ss}}",
			  "Id", id_of(entry), "RepoTags", field(entry, "RepoTags"), "RepoDigests",
			  field(entry, "RepoDigests"), "Parent", "", "Comment",
			  field_text(config, "comment"), "Created", created_text(entry, config),
			  "DockerVersion", "", "Author", field_text(config, "author"), "Config",
			  complete_settings(config), "Architecture",
			  field_text(config, "architecture"), "Variant", field(config, "variant"),
			  "Os", "linux", "Size", field(entry, "Size"), "GraphDriver", "Name",
			  "overlay", "Data", "RootFS", "Type", "layers", "Layers",
			  field(field(config, "rootfs"), "diff_ids"), "Metadata", "LastTagTime",
			  field_text(entry, "Stored")));
}

/* The store keeps an image flat, so its whole size stands in the newest row. */
static int history(struct request *request, struct error *err)
{
	AUTO_JSON json_t *entry = NULL, *config = NULL;
	int r = image_find(request->name, &entry, NULL, err) ?: read_config(entry, &config, err);
	const json_t *steps = field(config, "history");
	const size_t n = json_array_size(steps);
	json_t *rows;

	if (r < 0)
		return r;
	rows = json_array();
	for (size_t i = 0; i < MAX(n, 1); i++) {
		const json_t *step = json_array_get(steps, n - 1 - i);
		const char *created = json_get_text(step, "created", created_text(entry, config));

		json_array_append_new(rows,
				      json_pack("{ss sI ss sO? sI ss}", "Id",
						i ? "<missing>" : id_of(entry), "Created",
						(json_int_t)time_parse(created), "CreatedBy",
						field_text(step, "created_by"), "Tags",
						i ? NULL : field(entry, "RepoTags"), "Size",
						(json_int_t)(i ? 0 : field_number(entry, "Size")),
						"Comment", field_text(step, "comment")));
	}
	return reply_json(request, 200, rows);
}

static int give_name(const char *id, const char *reference, struct error *err)
{
	AUTO_FREE char *source = xasprintf(POLICY_IMAGE "%s", id);
	AUTO_FREE char *name = image_stored_name(reference);
	AUTO_SNAPSHOT struct snapshot image = SNAPSHOT_INIT;

	return UNLOCKED(image_open(&image, NULL, engine.state.path, source, err)) ?:
		       image_tag(engine.state.path, &image, name, reference, err);
}

static int take_name(const json_t *row, struct error *err)
{
	return image_drop_name(field_text(row, "name"), err);
}

static int tag(struct request *request, struct error *err)
{
	const char *repository = query_text(request, "repo", NULL);
	AUTO_FREE char *reference = NULL;
	AUTO_JSON json_t *entry = NULL;
	const json_t *row;
	size_t i;
	int r;

	if (!repository)
		return fail(err, EINVAL, "repository name must have at least one component");
	r = image_choose_reference(repository, query_text(request, "tag", NULL), &reference, err);
	if (r == 0 && strchr(reference, '@'))
		return fail(err, EINVAL, "refusing to create a tag with a digest reference");
	r = r ?: image_find(request->name, &entry, NULL, err);
	if ((r = r ?: give_name(id_of(entry), reference, err)) < 0)
		return r;
	json_array_foreach(field(entry, "Names"), i, row)
		if (image_is_untagged(field_text(row, "name")))
			(void)!take_name(row, NULL);
	image_event("tag", id_of(entry), reference);
	return reply_empty(request, 201);
}

static void note(json_t *done, const char *what, const json_t *entry, const char *text)
{
	if (!*text)
		return;
	json_array_append_new(done, json_pack("{ss}", what, text));
	image_event(*what == 'D' ? "delete" : "untag", id_of(entry), text);
}

/* Every name goes, and with the last one the files. */
static int remove_whole(const json_t *entry, json_t *done, struct error *err)
{
	const json_t *names = field(entry, "Names"), *row;
	size_t i;

	json_array_foreach(names, i, row)
		if (field_flag(row, "in_use") && !user_of(id_of(entry), false, NULL))
			return fail(err, EBUSY,
				    "conflict: unable to delete %.19s: a live run uses it",
				    id_of(entry));
	json_array_foreach(names, i, row) {
		const char *const rm[] = { "image", "rm", field_text(row, "name"), NULL };
		const bool frees = i + 1 == json_array_size(names) && !field_flag(row, "in_use");
		int r = frees || field(row, "shared") ? engine_call(rm, NULL, err) :
							take_name(row, err);

		if (r < 0)
			return r;
		note(done, "Untagged", entry,
		     json_get_text(row, "tag", field_text(row, "by_digest")));
	}
	note(done, "Deleted", entry, id_of(entry));
	return 0;
}

/* A container that is still there needs the image, which stays without a tag. */
static int remove_tags(const json_t *entry, json_t *done, struct error *err)
{
	AUTO_FREE char *untagged = NULL;
	const json_t *row;
	size_t i;
	int r = image_choose_reference(NULL, NULL, &untagged, err);

	r = r ?: give_name(id_of(entry), untagged, err);
	json_array_foreach(field(entry, "Names"), i, row)
		if (r == 0 && (r = take_name(row, err)) == 0)
			note(done, "Untagged", entry, field_text(row, "tag"));
	return r;
}

static int remove_image(const json_t *entry, const json_t *row, bool force, json_t *done,
			struct error *err)
{
	const char *id = id_of(entry), *digits = strchr(id, ':') + 1;
	const struct container *running = user_of(id, true, NULL), *any = user_of(id, false, NULL);
	const size_t n_tags = json_array_size(field(entry, "RepoTags"));

	if (field(row, "shared"))
		return fail(err, EBUSY,
			    "conflict: %s is in a store of AGENTRUN_IMAGES, which is only read",
			    field_text(row, "name"));
	if (row && n_tags > (field(row, "tag") ? 1U : 0U)) {
		note(done, "Untagged", entry,
		     json_get_text(row, "tag", field_text(row, "by_digest")));
		return take_name(row, err);
	}
	if (running && !row)
		return fail(err, EBUSY,
			    "conflict: unable to delete %.12s (cannot be forced) - image is being "
			    "used by running container %.12s",
			    digits, running->id);
	if (any && !force)
		return fail(
			err, EBUSY,
			"conflict: unable to delete %.12s (must be forced) - image is being used "
			"by container %.12s",
			digits, any->id);
	if (n_tags > 1 && !force)
		return fail(
			err, EBUSY,
			"conflict: unable to delete %.12s (must be forced) - image is referenced "
			"in multiple repositories",
			digits);
	return (any ? remove_tags : remove_whole)(entry, done, err);
}

static int remove_named(struct request *request, struct error *err)
{
	AUTO_JSON json_t *entry = NULL, *row = NULL, *done = json_array();
	int r = image_find(request->name, &entry, &row, err);

	r = r ?: remove_image(entry, row, query_flag(request, "force"), done, err);
	return r ?: reply_json(request, 200, take_ptr(done));
}

static int prune(struct request *request, struct error *err)
{
	static const char *const known[] = { "dangling", "label", "label!", "until", NULL };
	AUTO_JSON json_t *filters = NULL, *catalog = NULL, *done = json_array();
	json_int_t freed = 0;
	double until = 0;
	const json_t *entry;
	size_t i;
	int r = filters_parse(request, known, &filters, err) ?: filters_until(filters, &until, err);

	if ((r = r ?: image_catalog(&catalog, err)) < 0)
		return r;
	json_array_foreach(catalog, i, entry) {
		AUTO_JSON json_t *row = summarise(entry);

		if ((is_dangling(row) || !filters_flag(filters, "dangling", true)) &&
		    !field_number(row, "Containers") &&
		    (double)field_number(row, "Created") <= until &&
		    filters_labels(filters, field(row, "Labels")) &&
		    remove_whole(entry, done, NULL) == 0)
			freed += field_number(entry, "Size");
	}
	return reply_json(request, 200,
			  json_pack("{sO sI}", "ImagesDeleted", done, "SpaceReclaimed", freed));
}

static const struct api_route routes[] = {
	{ "GET", "/images/json", .handle = list },
	{ "GET", "/images/*/json", .handle = inspect },
	{ "GET", "/images/*/history", .handle = history },
	{ "POST", "/images/*/tag", .handle = tag },
	{ "POST", "/images/prune", .handle = prune },
	{ "DELETE", "/images/*", .handle = remove_named },
	{ 0 },
};

const struct resource images_resource = { .routes = routes };
