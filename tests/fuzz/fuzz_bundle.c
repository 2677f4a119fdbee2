/*
 * Bundles, and the recordings in them. An input is the entries of a bundle, each "TYPE PATH TEXT"
 * and apart by form feeds, to which the files that it must have are added. One that starts with "{"
 * is a recording's exchanges.jsonl, and its file of bodies too. Any other is a request to be
 * matched.
 */
#include <fcntl.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/json.h"
#include "base/progress.h"
#include "base/text.h"
#include "cli/replay/bundle.h"
#include "gateway/http1/http1.h"
#include "gateway/recording/private.h"
#include "store/digest.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/scratch.h"
#include "tests/fuzz/tar.h"

static void add_entries(const char *data, size_t len, struct buf *tar)
{
	AUTO_FREE char *text = xstrndup(len ? data : "", len);

	for (char *rest = text, *entry; (entry = strsep(&rest, "\f"));) {
		const char type = *strsep(&entry, " "), *path = strsep(&entry, " ");

		if (type && path)
			tar_add(tar, type, path, entry ?: "");
	}
}

static int make_bundle(const char *data, size_t len)
{
	AUTO_BUF struct buf tar = { 0 };
	struct sha256 context;
	char digest[DIGEST_SIZE];

	for (size_t i = 0; i < RECORDING_FILES; i++) {
		AUTO_FREE char *path = xasprintf(RECORDING_NAME "/%s", recording_names[i]);

		tar_add(&tar, '0', path, "");
	}
	tar_add(&tar, '0', BUNDLE_SUMMARY, "{}");
	tar_add(&tar, '0', BUNDLE_POLICY, "");
	add_entries(data, len, &tar);
	memset(buf_reserve(&tar, 1024), 0, 1024); /* the end of the archive */
	buf_commit(&tar, 1024);
	sha256_init(&context);
	sha256_add(&context, tar.data, tar.len);
	digest_finish(&context, digest);
	buf_add(&tar, BUNDLE_LABEL, BUNDLE_LABEL_SIZE);
	buf_printf(&tar, "%03d %s", BUNDLE_FORMAT, text_after(digest, DIGEST_PREFIX));
	return memory_file("bundle", tar.data, tar.len);
}

static void require_snapshots(const struct policy_mounts *mounts)
{
	for (size_t i = 0; i < mounts->n; i++)
		require(text_after(mounts->v[i].source, POLICY_SNAPSHOT));
}

/* Whatever a bundle says, its replay gets no file, secret or command of the host. */
static void require_nothing_of_the_host(const struct original *o, bool live)
{
	AUTO_POLICY struct policy *p = NULL;
	struct error err;

	if (original_policy(o, live, &(struct policy_flags){ 0 }, &p, &err) < 0)
		return;
	require(*(p->files.workspace.source ?: "") != '/' && *(p->sandbox.root ?: "") != '/');
	require(p->files.write.n == 0 && *p->sandbox.seccomp != '/' && !p->monitor.command);
	require_snapshots(&p->files.read);
	require_snapshots(&p->files.cache);
	require(!live || p->network.allow.n + p->network.map.n + p->services.n == 0);
	for (size_t i = 0; i < p->services.n; i++)
		require(p->services.v[i]->secret.kind == SECRET_NONE &&
			!p->services.v[i]->upstream.url);
}

static void try_bundle(const char *data, size_t len)
{
	AUTO_CLOSE int fd = make_bundle(data, len);
	struct state state = { .path = "/out" };
	struct original o;
	struct error err;
	struct stat st;

	progress_mute();
	scratch_enter();
	state.fd = open(state.path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	original_init(&o);
	if (bundle_read(&o, &state, fd, &err) == 0) {
		require_nothing_of_the_host(&o, false);
		require_nothing_of_the_host(&o, true);
		for (size_t i = 0; i < o.n_trees; i++)
			require(lstat(o.trees[i].tree, &st) == 0 && S_ISDIR(st.st_mode));
	}
	original_close(&o);
	close(state.fd);
	scratch_leave();
}

/* A recorded head cannot add a line to the response, nor a body reach past its file. */
static void try_entry(const json_t *entry, int bodies)
{
	AUTO_BUF struct buf head = { 0 }, body = { 0 };
	struct response response = { 0 };
	size_t breaks = 0;

	for (size_t i = 0; index_interim(entry, i, &response); i++)
		require(response.status / 100 == 1);
	if (index_response(entry, &response)) {
		http1_write_fields(&head, &response.fields);
		for (size_t i = 0; i < head.len; i++)
			breaks += head.data[i] == '\r' || head.data[i] == '\n';
		require(breaks == 2 * response.fields.n);
		require(!fields_get(&response.fields, "Content-Length"));
	}
	fields_free(&response.fields);
	if (body_read_all(bodies, json_object_get(entry, "body"), 1000, &body))
		require(body.len <= 1000);
}

static void try_recording(const char *data, size_t len)
{
	AUTO_CLOSE int fd = memory_file("exchanges", data, len);
	struct fingerprint fingerprint = { 0 };
	struct index *index;
	json_t *entry;

	if (index_load(fd, &index, NULL) < 0)
		return;
	for (size_t i = 0; i < FINGERPRINT_KINDS; i++)
		memset(fingerprint.digests[i], '0', SHA256_HEX);
	for (size_t taken = 0; (entry = index_take(index, &fingerprint, false));
	     json_decref(entry)) {
		require(++taken < len); /* each is served once */
		require(index_has_target(index, json_get_text(entry, "target", "")));
		try_entry(entry, fd);
	}
	entry = index_nearest(index, "GET a.test:443/");
	try_entry(entry, fd);
	json_decref(entry);
	index_free(index);
}

static void make_steady(struct pieces *in, struct buf *out)
{
	struct volatile_filter volatile_filter = { 0 };

	while (pieces_next(in))
		volatile_filter_feed(&volatile_filter, (const char *)in->piece.at, in->piece.left,
				     out);
	volatile_filter_feed(&volatile_filter, "", 0, out);
}

void fuzz(const char *data, size_t len)
{
	AUTO_BUF struct buf volatile_filter = { 0 };

	if (len > 1 && data[1] == ' ')
		try_bundle(data, len);
	else if (len > 0 && *data == '{')
		try_recording(data, len);
	else
		require_cuts_do_not_matter(make_steady, data, len, &volatile_filter);
}
