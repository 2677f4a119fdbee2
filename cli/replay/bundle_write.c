#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/json.h"
#include "base/path.h"
#include "base/progress.h"
#include "base/secret_patterns.h"
#include "base/tree.h"
#include "base/tree_entry.h"
#include "cli/replay/bundle.h"
#include "store/digest.h"
#include "store/image/image.h"

#define CHUNK (256u << 10)
#define OVERLAP 1024 /* so that a credential across two chunks is seen */
#define FINDINGS_MAX 1000

struct writer {
	struct archive *tar;
	int fd;
	struct sha256 digest;
	json_t *findings, *written;
	const char *folder, *shown; /* of the tree at hand: in the bundle, and in the sandbox */
	const json_t *hidden;	    /* by digest, the paths that the agent was not shown */
	struct strv omit;	    /* those of the tree at hand */
	struct progress progress;
	struct error *err;
	bool failed;
	char chunk[OVERLAP + CHUNK];
};

static la_ssize_t write_block(struct archive *tar, void *arg, const void *bytes, size_t len)
{
	struct writer *w = arg;

	if (write_all(w->fd, bytes, len) < 0) {
		archive_set_error(tar, errno, "%s", strerror(errno));
		return -1;
	}
	sha256_add(&w->digest, bytes, len);
	return (la_ssize_t)len;
}

static int tar_fail(const struct writer *w)
{
	return fail(w->err, EIO, "%s", archive_error_string(w->tar) ?: "libarchive failed");
}

static void note(struct writer *w, const char *path, const char *kind)
{
	if (kind && json_array_size(w->findings) < FINDINGS_MAX)
		json_array_append_new(w->findings, json_pack("{so ss}", "path",
							     json_from_text(path), "kind", kind));
}

static int add_header(struct writer *w, const char *name, const struct stat *st, const char *target)
{
	struct archive_entry *entry = archive_entry_new();
	int status;

	if (!entry)
		out_of_memory();
	archive_entry_copy_pathname(entry, name);
	archive_entry_set_mode(entry, st->st_mode);
	archive_entry_set_size(entry, S_ISREG(st->st_mode) ? st->st_size : 0);
	archive_entry_set_mtime(entry, st->st_mtim.tv_sec, st->st_mtim.tv_nsec);
	if (target)
		archive_entry_copy_symlink(entry, target);
	status = archive_write_header(w->tar, entry);
	archive_entry_free(entry);
	return status < ARCHIVE_WARN ? tar_fail(w) : 0;
}

static int add_file(struct writer *w, const char *name, const char *shown, int fd)
{
	const char *kind;
	struct stat st;
	size_t kept = 0;
	int r;

	if (fd < 0 || fstat(fd, &st) < 0)
		return fail(w->err, EIO, "cannot open %s", shown);
	kind = st.st_size > 0 ? credential_in_path(shown) : NULL;
	r = add_header(w, name, &st, NULL);
	for (off_t at = 0; r == 0 && at < st.st_size;) {
		ssize_t n = pread(fd, w->chunk + kept, CHUNK, at);
		size_t len = kept + (size_t)n;

		if (n <= 0)
			return fail(w->err, EIO, "cannot read %s", shown);
		if (archive_write_data(w->tar, w->chunk + kept, (size_t)n) != n)
			return tar_fail(w);
		kind = kind ?: credential_in_text(w->chunk, len);
		kind = kind ?: credential_in_dotenv(shown, w->chunk, len);
		kept = MIN(len, OVERLAP);
		memmove(w->chunk, w->chunk + len - kept, kept);
		progress_add(&w->progress, at == 0, (uint64_t)n);
		at += n;
	}
	note(w, shown, kind);
	return r;
}

static int add_text(struct writer *w, const char *name, const char *text)
{
	AUTO_CLOSE int fd = text ? memory_file(name, text, strlen(text)) : -1;

	if (fd >= 0)
		(void)fchmod(fd, 0600);
	return add_file(w, name, name, fd);
}

static int add_json(struct writer *w, const char *name, const json_t *value)
{
	AUTO_FREE char *text = json_dumps(value, JSON_INDENT(1));

	return add_text(w, name, text);
}

static int add_entry(const struct tree_entry *at, void *arg)
{
	struct writer *w = arg;
	AUTO_FREE char *name = path_join(w->folder, at->path),
		       *shown = path_join(w->shown, at->path);
	AUTO_ENTRY struct node entry = ENTRY_INIT;
	AUTO_BUF struct buf target = { 0 };
	AUTO_CLOSE int fd = -1;
	int r;

	if (strv_contains(&w->omit, at->path))
		return TREE_SKIP;
	r = entry_find(&entry, at->dir, at->name, true);
	if (r == 0 && S_ISLNK(at->st.st_mode))
		r = entry_read(&entry, PATH_MAX, &target);
	if (r < 0)
		return r;
	if (S_ISREG(at->st.st_mode))
		r = add_file(w, name, shown, fd = entry_open(&entry));
	else
		r = add_header(w, name, &at->st, target.data);
	w->failed = r < 0;
	return r;
}

static int add_tree(struct writer *w, const char *state, const char *digest, const char *shown)
{
	static const struct tree_visitor visitor = { .visit = add_entry, .unlock = true };
	AUTO_SNAPSHOT struct snapshot snapshot = SNAPSHOT_INIT;
	AUTO_FREE char *folder = NULL;
	struct error walking;
	int r;

	if (!digest || json_object_get(w->written, digest))
		return 0;
	json_object_set_new(w->written, digest, json_true());
	w->folder = folder = path_join(BUNDLE_TREES, digest + strlen(DIGEST_PREFIX));
	w->shown = shown;
	r = snapshot_open(&snapshot, state, digest, w->err);
	if (r == -ENOENT && image_open(&snapshot, NULL, state, digest, NULL) == 0)
		r = 0; /* it is in a shared store */
	r = r ?: add_header(w, folder, &(struct stat){ .st_mode = S_IFDIR | 0755 }, NULL);
	if (r < 0)
		return r;
	json_to_strv(json_object_get(w->hidden, digest), &w->omit);
	r = tree_walk(AT_FDCWD, snapshot.tree, -1, &visitor, w, &walking);
	strv_free(&w->omit);
	if (r < 0 && !w->failed)
		*w->err = walking;
	return r;
}

static int add_policy(struct writer *w, const struct original *o, const char *name)
{
	AUTO_FREE char *policy = NULL;

	return original_portable_policy(o, &policy, w->err) ?: add_text(w, name, policy);
}

static int add_steps(struct writer *w, const struct original *o)
{
	int r = add_file(w, JOB_STEPS_PATH, JOB_STEPS_PATH, o->steps.files[0]);

	r = r ?: add_file(w, JOB_DATA_PATH, JOB_DATA_PATH, o->steps.files[1]);
	for (size_t number = 1; r == 0 && number <= o->n_phases; number++) {
		const struct original phase = original_in_phase(o, number);
		AUTO_FREE char *name = xasprintf("policy.%zu.ini", number);

		r = add_policy(w, &phase, name);
	}
	return r;
}

static int add_all(struct writer *w, const struct original *o, const char *state, bool with_image)
{
	const json_t *mounts = json_object_get(o->recipe, "mounts");
	int r = add_json(w, RECIPE_NAME, o->recipe);

	r = r ?: add_policy(w, o, BUNDLE_POLICY);
	r = r ?: add_json(w, BUNDLE_SUMMARY, o->summary);
	for (size_t i = 0; r == 0 && i < RECORDING_FILES; i++) {
		AUTO_FREE char *name = path_join(RECORDING_NAME, recording_names[i]);

		r = add_file(w, name, name, o->files[i]);
	}
	if (r == 0 && o->steps.n)
		r = add_steps(w, o);
	for (size_t i = 0; r == 0 && i < json_array_size(mounts); i++)
		r = add_tree(w, state, json_get_text(json_array_get(mounts, i), "digest", NULL),
			     json_get_text(json_array_get(mounts, i), "path", ""));
	if (r == 0 && with_image)
		r = add_tree(w, state, json_get_text(o->recipe, "image", NULL), "image:");
	return r;
}

static int write_trailer(int fd, const char *digest, struct error *err)
{
	AUTO_BUF struct buf frame = { 0 };

	buf_add(&frame, BUNDLE_LABEL, BUNDLE_LABEL_SIZE);
	buf_printf(&frame, "%03d %s", BUNDLE_FORMAT, digest + strlen(DIGEST_PREFIX));
	return write_all(fd, frame.data, frame.len) < 0 ? fail_errno(err, "cannot finish it") : 0;
}

int bundle_write(const struct original *o, const struct state *state, bool with_image, int fd,
		 json_t *findings, struct error *err)
{
	AUTO_FREE struct writer *w = xcalloc(1, sizeof(*w));
	AUTO_JSON json_t *written = json_object();
	char digest[DIGEST_SIZE];
	int r;

	w->tar = archive_write_new();
	if (!w->tar)
		out_of_memory();
	w->fd = fd;
	sha256_init(&w->digest);
	w->findings = findings;
	w->written = written;
	w->hidden = json_object_get(o->recipe, "hidden");
	w->progress = (struct progress){ .doing = "packing", .what = "the bundle" };
	w->err = err;
	if (archive_write_set_format_pax_restricted(w->tar) != ARCHIVE_OK ||
	    archive_write_add_filter_zstd(w->tar) != ARCHIVE_OK ||
	    archive_write_set_bytes_in_last_block(w->tar, 1) != ARCHIVE_OK ||
	    archive_write_open(w->tar, w, NULL, write_block, NULL) != ARCHIVE_OK)
		r = tar_fail(w);
	else
		r = add_all(w, o, state->path, with_image);
	if (r == 0 && archive_write_close(w->tar) != ARCHIVE_OK)
		r = tar_fail(w);
	archive_write_free(w->tar);
	progress_end(&w->progress);
	digest_finish(&w->digest, digest);
	return r ?: write_trailer(fd, digest, err);
}
