/* Writing a draft's layers as one tree. Its digest comes from their lists, with no file read. */
#include <fcntl.h>
#include <string.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/io.h"
#include "base/json.h"
#include "base/path.h"
#include "base/tree.h"
#include "store/image/draft.h"
#include "store/image/layer/flat.h"
#include "store/image/stored.h"

#define ROOT_PATH SNAPSHOT_TREE "/" IMAGE_ROOT

struct publication {
	struct image_draft *draft;
	struct buf info;
	const struct buf *config; /* or NULL */
	bool for_all;
	struct flat flat;
	struct tree_digest digest;
};

static void publication_free(struct publication *p)
{
	buf_free(&p->info);
	buf_free(&p->digest.hashes);
	flat_free(&p->flat);
}
#define AUTO_PUBLICATION __attribute__((cleanup(publication_free)))

static FILE *create_list(int dir, const char *name)
{
	int fd = openat(dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	FILE *out = fd < 0 ? NULL : fdopen(fd, "w");

	if (out)
		layer_list_start(out);
	else
		close_fd(&fd);
	return out;
}

static int close_list(FILE *out, struct error *err)
{
	const bool failed = !out || ferror(out);

	if ((out && fclose(out) != 0) || failed)
		return fail_errno(err, "cannot write the image's list of files");
	return 0;
}

static int write_root_list(const struct publication *p, struct error *err)
{
	FILE *out = create_list(p->draft->dir, STORED_ROOT_LIST);

	for (size_t i = 0; out && i < p->flat.n; i++) {
		const struct flat_entry *at = &p->flat.v[i];
		struct layer_entry entry = *at->entry;

		entry.path = at->path;
		if (flat_is_link(at) || entry.kind == LAYER_FILE)
			entry.target = (char *)entry.placed;
		if (flat_is_link(at))
			entry.kind = LAYER_HARD_LINK;
		layer_list_add(out, &entry);
	}
	return close_list(out, err);
}

/* A file that is in the root is listed by its path there. One that is not stays beside the list. */
static int write_layer(const struct layer *layer, int dir, struct error *err)
{
	FILE *out = create_list(dir, STORED_LAYER_LIST);
	int r = 0;

	for (size_t i = 0; out && r == 0 && i < layer->n; i++) {
		struct layer_entry entry = layer->v[i];

		if (entry.kind == LAYER_FILE) {
			if (!entry.placed && layer->source != LAYER_NEW)
				r = flat_place_file(layer, &layer->v[i], dir, LAYER_NUMBER(i));
			entry.target = (char *)entry.placed;
		}
		layer_list_add(out, &entry);
	}
	if (close_list(out, err) < 0)
		return error_code(-errno);
	return r < 0 ? fail(err, -r, "cannot keep layer %s: %s", layer->digest, strerror(-r)) : 0;
}

static int keep_layer(const struct image_draft *draft, size_t index, struct error *err)
{
	const struct layer *layer = draft->layers[index];
	AUTO_FREE char *folder = path_join(STORED_LAYERS, LAYER_NUMBER(index));
	AUTO_FREE char *named = path_join(STORED_LAYERS, layer->digest);
	AUTO_CLOSE int dir = -1;

	if (!layer->reusable || faccessat(draft->dir, named, F_OK, 0) == 0)
		return tree_remove(draft->dir, folder, err);
	if (renameat(draft->dir, folder, draft->dir, named) < 0 ||
	    (dir = kernel_open(draft->dir, named, O_PATH | O_DIRECTORY, 0)) < 0)
		return fail_errno(err, "cannot keep layer %s", layer->digest);
	return write_layer(layer, dir, err);
}

static int write_root(struct publication *p, struct error *err)
{
	const struct image_draft *draft = p->draft;
	AUTO_CLOSE int top = -1;
	int r = flat_build(&p->flat, draft->layers, draft->n_layers, err);

	if (r < 0)
		return r;
	if (mkdirat(draft->dir, SNAPSHOT_TREE, 0700) < 0 ||
	    mkdirat(draft->dir, ROOT_PATH, 0700) < 0 ||
	    fchmodat(draft->dir, SNAPSHOT_TREE, 0755, 0) < 0 ||
	    fchmodat(draft->dir, ROOT_PATH, 0755, 0) < 0 ||
	    (top = kernel_open(draft->dir, ROOT_PATH, O_PATH | O_DIRECTORY, 0)) < 0)
		return fail_errno(err, "cannot make the image's folder");
	r = flat_write(&p->flat, top, draft->unshare_data, err) ?: write_root_list(p, err);
	for (size_t i = 0; r == 0 && i < draft->n_layers; i++)
		r = keep_layer(draft, i, err);
	return r;
}

static void hash_root(struct publication *p)
{
	tree_digest_add(&p->digest, IMAGE_ROOT, S_IFDIR | 0755, 0, NULL);
	for (size_t i = 0; i < p->flat.n; i++) {
		const struct layer_entry *entry = p->flat.v[i].entry;
		AUTO_FREE char *path = path_join(IMAGE_ROOT, p->flat.v[i].path);
		const mode_t mode = layer_disk_mode(entry);
		uint8_t text[SHA256_SIZE];

		if (S_ISLNK(mode)) {
			sha256(entry->target, strlen(entry->target), text);
			tree_digest_add(&p->digest, path, mode, strlen(entry->target), text);
		} else {
			tree_digest_add(&p->digest, path, mode, entry->size,
					S_ISREG(mode) ? entry->digest : NULL);
		}
	}
}

static int write_document(struct publication *p, const char *name, const struct buf *text,
			  struct error *err)
{
	AUTO_FREE char *path = path_join(SNAPSHOT_TREE, name);
	AUTO_CLOSE int fd =
		openat(p->draft->dir, path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	uint8_t content[ENTRY_DIGEST_SIZE];

	if (fd < 0 || write_all(fd, buf_str(text), text->len) < 0 || fchmod(fd, 0644) < 0 ||
	    entry_digest_file(fd, (off_t)text->len, content) < 0)
		return fail_errno(err, "cannot write the image's %s", name);
	tree_digest_add(&p->digest, name, S_IFREG | 0644, text->len, content);
	return 0;
}

static int write_owners(struct publication *p, struct error *err)
{
	AUTO_BUF struct buf text = { 0 };

	for (size_t i = 0; i < p->flat.n; i++) {
		const struct layer_entry *entry = p->flat.v[i].entry;
		struct owner owner = { p->flat.v[i].path,      entry->uid,	entry->gid,
				       layer_true_mode(entry), entry->caps_len, { 0 } };

		memcpy(owner.caps, entry->caps, sizeof(owner.caps));
		if (owner.uid || owner.gid || owner.caps_len ||
		    owner.mode != layer_disk_mode(entry))
			owners_format(&text, &owner);
	}
	return text.len ? write_document(p, IMAGE_OWNERS, &text, err) : 0;
}

/* An empty file, by which stored_find_with() finds the image. */
static int write_mark(const struct publication *p, const char *folder, const char *digest,
		      struct error *err)
{
	AUTO_FREE char *path = path_join(folder, digest);

	if (mkdirat(p->draft->dir, folder, 0700) < 0 ||
	    write_new(p->draft->dir, path, 0600, "", 0) < 0)
		return fail_errno(err, "cannot write the image");
	return 0;
}

/* So far the tree is what a release without configurations and owners would have stored. */
static int mark_former_digest(const struct publication *p, struct error *err)
{
	struct tree_digest former = { 0 };
	AUTO_FREE char *digest = NULL;

	buf_add(&former.hashes, p->digest.hashes.data, p->digest.hashes.len);
	tree_digest_finish(&former);
	digest = xasprintf(DIGEST_PREFIX "%s", former.hex);
	return write_mark(p, STORED_FORMER, digest, err);
}

static int open_entry_to_all(const struct tree_entry *entry, void *arg)
{
	const mode_t mode = S_ISDIR(entry->st.st_mode) ? 0755 :
			    S_ISREG(entry->st.st_mode) ? 0644 :
							 0600;

	if (S_ISLNK(entry->st.st_mode))
		return 0;
	return fchmodat(entry->dir, entry->name, mode, 0) < 0 ? -errno : 0;
}

/* Nothing stays writable for others, not even /tmp. The lists have the true modes. */
static int open_to_all(int draft, struct error *err)
{
	static const struct tree_visitor opener = { .visit = open_entry_to_all };

	if (write_new(draft, STORED_FOR_ALL, 0600, "", 0) < 0)
		return fail_errno(err, "cannot write the image");
	return tree_walk(draft, ".", -1, &opener, NULL, err);
}

static int open_store_to_all(const struct snapshot *image, struct error *err)
{
	if (fchmodat(image->pin, "info.json", 0644, 0) < 0 || fchmod(image->pin, 0755) < 0 ||
	    fchmodat(image->pin, "..", 0755, 0) < 0 ||
	    fchmodat(image->pin, "../../names", 0755, 0) < 0 ||
	    fchmodat(image->pin, "../..", 0755, 0) < 0)
		return fail_errno(err, "cannot let others read %s", image->tree);
	return 0;
}

static int publish(struct publication *p, const char *name, struct snapshot *image,
		   struct error *err)
{
	const struct image_draft *draft = p->draft;
	int r = write_root(p, err) ?: write_document(p, IMAGE_INFO, &p->info, err);

	if (r < 0)
		return r;
	hash_root(p);
	r = mark_former_digest(p, err) ?: write_owners(p, err);
	if (r == 0 && p->config)
		r = write_document(p, IMAGE_CONFIG, p->config, err);
	if (r == 0 && p->for_all)
		r = open_to_all(draft->dir, err);
	tree_digest_finish(&p->digest);
	r = r	  ?:
		    snapshot_publish(image, draft->state, name, draft->dir, draft->path, &p->digest,
				     !draft->transient, err);
	return r == 0 && p->for_all ? open_store_to_all(image, err) : r;
}

static int take_settings(struct image_draft *draft, const json_t *settings, json_t *info,
			 struct error *err)
{
	static const char *const lists[][2] = { { "env", "Env" },
						{ "entrypoint", "Entrypoint" },
						{ "cmd", "Cmd" } };
	struct layer_entry folder = { .kind = LAYER_NEEDED_FOLDER,
				      .path = (char *)json_get_text(settings, "WorkingDir", "") };
	struct layer *layer;

	for (size_t i = 0; i < ARRAY_LEN(lists); i++)
		if (json_is_array(json_object_get(settings, lists[i][1])))
			json_object_set(info, lists[i][0], json_object_get(settings, lists[i][1]));
	if (*json_get_text(settings, "User", ""))
		json_object_set(info, "user", json_object_get(settings, "User"));
	if (!*folder.path)
		return 0;
	json_object_set_new(info, "working_dir",
			    json_sprintf("/%s", folder.path + strspn(folder.path, "/")));
	return image_draft_add_layer(draft, &layer, err) ?: layer_append(layer, &folder, err);
}

int image_draft_store_exact(struct image_draft *draft, const char *name, const struct buf *config,
			    struct snapshot *image, struct error *err)
{
	AUTO_PUBLICATION struct publication p = { .draft = draft, .config = config };
	AUTO_JSON json_t *parsed =
		config ? json_loadb(buf_str(config), config->len, 0, NULL) : NULL;
	AUTO_JSON json_t *info = json_pack("{si sn s[] s[] sn}", "format", IMAGE_FORMAT, "id",
					   "layers", "env", "working_dir");
	json_t *layers = json_object_get(info, "layers");
	AUTO_FREE char *text = NULL;
	char id[DIGEST_SIZE];
	int r;

	if (config) {
		digest_bytes(buf_str(config), config->len, id);
		json_object_set_new(info, "id", json_string(id));
		json_array_extend(layers,
				  json_object_get(json_object_get(parsed, "rootfs"), "diff_ids"));
	} else if (draft->n_layers && *draft->layers[0]->digest) {
		json_array_append_new(layers, json_string(draft->layers[0]->digest));
	}
	r = take_settings(draft, json_object_get(parsed, "config"), info, err);
	text = json_dumps(info, JSON_INDENT(2) | JSON_SORT_KEYS);
	if (!text)
		out_of_memory();
	buf_add_str(&p.info, text);
	if (r == 0 && config)
		r = write_mark(&p, STORED_IDS, id, err);
	return r ?: publish(&p, name, image, err);
}

static ssize_t hash_written(void *hash, const char *bytes, size_t len)
{
	sha256_add(hash, bytes, len);
	return (ssize_t)len;
}

/* A layer that was made here has no tar stream, so the digest of its list stands in. */
static json_t *digest_of_list(const struct layer *layer)
{
	struct sha256 hash;
	FILE *out = fopencookie(&hash, "w", (cookie_io_functions_t){ .write = hash_written });
	char digest[DIGEST_SIZE];

	if (!out)
		out_of_memory();
	sha256_init(&hash);
	layer_list_start(out);
	for (size_t i = 0; i < layer->n; i++)
		layer_list_add(out, &layer->v[i]);
	(void)fclose(out);
	digest_finish(&hash, digest);
	return json_string(digest);
}

int image_draft_store(struct image_draft *draft, const char *name, const json_t *config,
		      struct snapshot *image, struct error *err)
{
	AUTO_JSON json_t *whole = json_deep_copy(config), *digests = json_array();
	AUTO_BUF struct buf text = { 0 };
	AUTO_FREE char *dumped = NULL;

	json_array_extend(digests, draft->base_layers);
	for (size_t i = draft->base_layers ? 1 : 0; i < draft->n_layers; i++)
		if (draft->layers[i]->n)
			json_array_append_new(digests, digest_of_list(draft->layers[i]));
	json_object_set_new(whole, "rootfs",
			    json_pack("{ss sO}", "type", "layers", "diff_ids", digests));
	dumped = json_dumps(whole, JSON_COMPACT | JSON_SORT_KEYS);
	if (!dumped)
		return fail(err, EINVAL, "the image has no configuration");
	buf_add_str(&text, dumped);
	return image_draft_store_exact(draft, name, &text, image, err);
}

int image_copy(struct snapshot *copy, const char *state, const char *name,
	       const struct snapshot *image, bool for_all, struct error *err)
{
	AUTO_IMAGE_DRAFT struct image_draft draft = IMAGE_DRAFT_INIT;
	AUTO_PUBLICATION struct publication p = { .draft = &draft, .for_all = for_all };
	AUTO_BUF struct buf config = { 0 };
	int r = stored_read(image, IMAGE_INFO, &p.info);

	if (r < 0)
		return fail(err, -r, "cannot read %s/" IMAGE_INFO ": %s", image->tree,
			    strerror(-r));
	if (stored_read(image, IMAGE_CONFIG, &config) == 0)
		p.config = &config;
	r = image_draft_open(&draft, state, err) ?: image_draft_add_image(&draft, image, err);
	if (r == 0)
		draft.layers[0]->source = LAYER_FOREIGN;
	return r ?: publish(&p, name, copy, err);
}
