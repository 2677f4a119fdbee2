/* A bundle is hostile. It is unpacked in a draft of the snapshot store, and checked there. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/statvfs.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/path.h"
#include "base/text.h"
#include "base/tree.h"
#include "base/tree_entry.h"
#include "cli/replay/bundle.h"
#include "store/image/image.h"
#include "store/image/import/unpack.h"

#define CHUNK 65536
#define TEXT_MAX (64u << 20)
#define ENTRY_COST 4096 /* on disk, beside its bytes */

static int check_trailer(int fd, struct error *err)
{
	char trailer[BUNDLE_TRAILER_SIZE + 1] = "", chunk[CHUNK], digest[DIGEST_SIZE];
	const off_t end = lseek(fd, -(off_t)BUNDLE_TRAILER_SIZE, SEEK_END);
	char *format = trailer + BUNDLE_LABEL_SIZE;
	struct sha256 hash;
	uint64_t number;
	ssize_t n;

	if (end < 0 || pread(fd, trailer, BUNDLE_TRAILER_SIZE, end) != BUNDLE_TRAILER_SIZE ||
	    memcmp(trailer, BUNDLE_LABEL, BUNDLE_LABEL_SIZE) != 0 || format[3] != ' ')
		return fail(err, EBADMSG, "it is cut short, or is not from agentrun export");
	format[3] = '\0';
	if (!text_to_u64(format, 999, &number) || number != BUNDLE_FORMAT)
		return fail(err, EPROTO, "it has format %s, which needs a newer agentrun", format);
	sha256_init(&hash);
	for (off_t at = 0; (n = pread(fd, chunk, (size_t)MIN(CHUNK, end - at), at)) > 0; at += n)
		sha256_add(&hash, chunk, (size_t)n);
	digest_finish(&hash, digest);
	if (strcmp(digest + strlen(DIGEST_PREFIX), format + 4) != 0)
		return fail(err, EBADMSG, "it is damaged: its digest is wrong; copy it again");
	return 0;
}

/* The folders above an entry are made too, unless the entry before had them. */
static uint64_t cost_of(struct archive_entry *entry, struct buf *previous)
{
	const char *path = archive_entry_pathname(entry) ?: "";
	uint64_t cost = (uint64_t)MAX(archive_entry_size(entry), 0) + ENTRY_COST;
	size_t same = 0;

	while (same < previous->len && path[same] == previous->data[same])
		same++;
	for (const char *c = path + same; *c; c++)
		cost += *c == '/' ? ENTRY_COST : 0;
	buf_truncate(previous, 0);
	buf_add_str(previous, path);
	return cost;
}

/* A small file can unpack to any size. This first pass writes nothing. */
static int check_size(int fd, int disk, struct error *err)
{
	struct archive *tar = archive_read_new();
	struct archive_entry *entry;
	AUTO_BUF struct buf previous = { 0 };
	struct statvfs space;
	uint64_t left;
	int status, r = 0;

	if (!tar)
		out_of_memory();
	left = fstatvfs(disk, &space) < 0 ? 0 : (uint64_t)space.f_bavail * space.f_frsize;
	unpack_allow_filters(tar);
	archive_read_support_format_tar(tar);
	status = lseek(fd, 0, SEEK_SET) < 0 ? ARCHIVE_FATAL : archive_read_open_fd(tar, fd, CHUNK);
	while (r == 0 && (status == ARCHIVE_OK || status == ARCHIVE_WARN) &&
	       ((status = archive_read_next_header(tar, &entry)) == ARCHIVE_OK ||
		status == ARCHIVE_WARN)) {
		uint64_t cost = cost_of(entry, &previous);

		if (cost > left)
			r = fail(err, ENOSPC,
				 "it unpacks to more than the state directory has free");
		left -= cost;
	}
	if (r == 0 && status != ARCHIVE_EOF)
		r = unpack_fail(tar, err);
	archive_read_free(tar);
	return r;
}

static int unpack(int fd, int draft, struct error *err)
{
	struct progress progress = { .doing = "unpacking", .what = "the bundle" };
	int r = lseek(fd, 0, SEEK_SET) < 0 ? fail_errno(err, "cannot read it") :
					     unpack_into(draft, fd, &progress, err);

	progress_end(&progress);
	return r;
}

static bool has(int draft, const char *folder, const char *name, mode_t type)
{
	AUTO_FREE char *path = path_join(folder, name);
	AUTO_ENTRY struct node entry = ENTRY_INIT;

	return entry_find(&entry, draft, path, false) == 0 && (entry.st.st_mode & S_IFMT) == type;
}

static int read_text(int draft, const char *name, struct buf *text, struct error *err)
{
	AUTO_ENTRY struct node entry = ENTRY_INIT;

	if (entry_find(&entry, draft, name, false) < 0 || !S_ISREG(entry.st.st_mode) ||
	    entry_read(&entry, TEXT_MAX, text) < 0)
		return fail(err, EBADMSG, "%s is missing, or too large", name);
	return 0;
}

static int read_json(int draft, const char *name, json_t **out, struct error *err)
{
	AUTO_BUF struct buf text = { 0 };
	int r = read_text(draft, name, &text, err);

	if (r < 0)
		return r;
	*out = json_loadb(buf_str(&text), text.len, JSON_REJECT_DUPLICATES, NULL);
	return json_is_object(*out) ? 0 : fail(err, EBADMSG, "%s is damaged", name);
}

static int read_description(struct original *o, int draft, struct error *err)
{
	AUTO_BUF struct buf policy = { 0 };
	int r = read_json(draft, RECIPE_NAME, &o->recipe, err);

	r = r ?: original_check_recipe(o->recipe, err);
	r = r ?: read_json(draft, BUNDLE_SUMMARY, &o->summary, err);
	r = r ?: read_text(draft, BUNDLE_POLICY, &policy, err);
	r = r ?: policy_from_text(buf_str(&policy), policy.len, &o->policy, err);
	if (r < 0)
		return r;
	json_object_del(o->recipe, "from"); /* it would name a run of ours */
	json_object_set_new(o->recipe, "recorded", json_true());
	return original_open_recording(o, draft, err);
}

static char *folder_of(const char *digest)
{
	return path_join(BUNDLE_TREES, digest + strlen(DIGEST_PREFIX));
}

/*
 * A bundle must bring each tree that it mounts, or it could read one of our snapshots by naming its
 * digest. An image's root must be a real folder, since a symlink there would lead to the host.
 */
static int check_trees(const struct original *o, int draft, struct error *err)
{
	const json_t *mounts = json_object_get(o->recipe, "mounts");
	const char *image = json_get_text(o->recipe, "image", NULL);
	AUTO_FREE char *top = image ? folder_of(image) : NULL;
	AUTO_POLICY struct policy *checked = NULL;

	for (size_t i = 0; i < json_array_size(mounts); i++) {
		const char *digest = json_get_text(json_array_get(mounts, i), "digest", NULL);
		AUTO_FREE char *folder = digest ? folder_of(digest) : NULL;

		if (digest && !has(draft, folder, "", S_IFDIR))
			return fail(err, EBADMSG, "the files of %s are missing", digest);
	}
	if (top && has(draft, top, "", S_IFDIR) &&
	    !(has(draft, top, IMAGE_ROOT, S_IFDIR) && has(draft, top, IMAGE_INFO, S_IFREG)))
		return fail(err, EBADMSG, "its image is damaged");
	return original_policy(o, false, &(struct policy_flags){ 0 }, &checked, err);
}

struct move {
	int draft;
	const char *folder;
};

static int move_tree(int draft, const void *arg, struct error *err)
{
	const struct move *move = arg;

	if (renameat(move->draft, move->folder, draft, SNAPSHOT_TREE) < 0)
		return fail_errno(err, "cannot store %s", move->folder);
	return 0;
}

/* Unpacking makes unreadable files readable, so a tree's digest may differ from the bundle's. */
static int store_tree(struct original *o, const char *state, int draft, json_t *object,
		      const char *key, json_t *stored, struct error *err)
{
	const char *digest = json_get_text(object, key, NULL);
	AUTO_FREE char *folder = digest ? folder_of(digest) : NULL;
	struct snapshot snapshot = SNAPSHOT_INIT;

	if (folder && has(draft, folder, "", S_IFDIR)) {
		int r = snapshot_build(&snapshot, state, NULL, move_tree,
				       &(struct move){ draft, folder }, err);

		if (r < 0)
			return r;
		ARRAY_PUSH(o->trees, o->n_trees, snapshot);
		json_object_set_new(stored, digest, json_string(snapshot.digest));
	}
	if (digest && json_object_get(stored, digest))
		json_object_set(object, key, json_object_get(stored, digest));
	return 0;
}

static int store_trees(struct original *o, const char *state, int draft, struct error *err)
{
	const json_t *mounts = json_object_get(o->recipe, "mounts");
	AUTO_JSON json_t *stored = json_object();
	int r = store_tree(o, state, draft, o->recipe, "image", stored, err);

	for (size_t i = 0; r == 0 && i < json_array_size(mounts); i++)
		r = store_tree(o, state, draft, json_array_get(mounts, i), "digest", stored, err);
	return r;
}

int bundle_read(struct original *o, const struct state *state, int fd, struct error *err)
{
	AUTO_FREE char *path = NULL;
	AUTO_CLOSE int draft = -1;
	int r = check_trailer(fd, err) ?: check_size(fd, state->fd, err);

	if (r < 0)
		return r;
	draft = snapshot_draft(state->path, &path, err);
	if (draft < 0)
		return draft;
	o->from_bundle = true;
	r = unpack(fd, draft, err) ?: read_description(o, draft, err);
	r = r ?: check_trees(o, draft, err);
	r = r ?: store_trees(o, state->path, draft, err);
	(void)!tree_remove(AT_FDCWD, path, NULL); /* the recording stays open */
	return r;
}
