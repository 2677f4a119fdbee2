#include "store/image/build/run_layer.h"

#include <fcntl.h>
#include <string.h>
#include <time.h>

#include "base/alloc.h"
#include "base/ca_bundles.h"
#include "base/fs.h"
#include "base/json.h"
#include "base/path.h"
#include "base/progress.h"
#include "base/text.h"
#include "base/tree.h"
#include "base/userns_many.h"
#include "policy/keys/files.h"
#include "store/run_manifest.h"

#define TRUST_FOLDER "run/agentrun"
#define STRICTLY (RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS)

/* They describe the sandbox. The second list is in the agent's layer only if that is a copy. */
static const char *const own_files[] = {
	"proc",		"sys",
	"dev",		"etc/hosts",
	"etc/hostname", "etc/resolv.conf",
	TRUST_FOLDER,	"etc/apt/apt.conf.d/00agentrun",
};
static const char *const own_in_copy[] = { "etc/nsswitch.conf", "etc/mtab" };

int run_layer_open(struct run_layer *run, int files, bool live, struct error *err)
{
	const json_t *caches;
	int r = run_manifest_load(files, &run->manifest, err) ?:
			run_users_load(files, &run->users, err);

	if (r < 0)
		return r;
	caches = json_object_get(run->manifest, "caches");
	run->files = files;
	run->live = live;
	run->root = json_array_get(caches, 0);
	if (strcmp(json_get_text(run->root, "path", ""), "/") != 0 ||
	    !json_get_text(run->root, "digest", NULL))
		return fail(err, ENOENT,
			    "its root is not an image; use --set sandbox.root=image:NAME");
	if (!live && !json_is_true(json_object_get(run->manifest, "keeps_caches")))
		return fail(err, ENOENT,
			    "it has ended, and its root is gone; commit a run while it is live, or "
			    "start it with --keep-caches");
	return 0;
}

void run_layer_close(struct run_layer *run)
{
	json_decref(take_ptr(run->manifest));
}

bool run_layer_is_whole(const struct run_layer *run, bool still_live)
{
	AUTO_FREE char *work = xasprintf("%s.work", json_get_text(run->root, "layer", ""));

	if (json_is_true(json_object_get(run->manifest, "keeps_caches")))
		return true;
	/* The work folder goes first, while the run still counts as live. */
	return still_live && (strcmp(json_get_text(run->root, "method", ""), "overlay") != 0 ||
			      faccessat(run->files, work, F_OK, 0) == 0);
}

/* One folder that the agent wrote to. */
struct taking {
	struct layer *layer;
	int top;
	const char *prefix; /* its place in the new image */
	bool overlay;	    /* or else it is a copy of `base` */
	int base;
	struct strv omit;
};

/* What made the run's clients trust its certificates: extended bundles, and links for browsers. */
static int omit_if_trust(const struct tree_entry *at, void *arg)
{
	struct taking *t = arg;
	char target[sizeof("/" TRUST_FOLDER "/")] = "";

	if (S_ISLNK(at->st.st_mode) &&
	    readlinkat(at->dir, at->name, target, sizeof(target) - 1) > 0 &&
	    strcmp(target, "/" TRUST_FOLDER "/") == 0)
		strv_push(&t->omit, at->path);
	if (S_ISREG(at->st.st_mode) && at->st.st_mtime == CA_EXTENDED_SECONDS && at->twin >= 0 &&
	    faccessat(at->twin, at->name, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
		strv_push(&t->omit, at->path);
	return 0;
}

static void omit_if_stub(struct taking *t, const char *path)
{
	AUTO_CLOSE int dir = kernel_open(t->top, path, O_PATH | O_DIRECTORY, STRICTLY);
	AUTO_STRV struct strv names = { 0 };

	if (dir < 0 || strv_contains(&t->omit, path) || tree_list(dir, &names) < 0)
		return;
	for (size_t i = 0; i < names.n; i++) {
		AUTO_FREE char *inner = path_join(path, names.v[i]);

		if (!strv_contains(&t->omit, inner))
			return;
	}
	strv_push(&t->omit, path);
}

/* Folders that were made only to hold what is omitted. */
static void omit_new_parents(struct taking *t)
{
	for (size_t i = 0; t->base >= 0 && i < t->omit.n; i++) {
		const char *path = t->omit.v[i], *slash = strrchr(path, '/');
		AUTO_FREE char *parent = xstrndup(path, slash ? (size_t)(slash - path) : 0);
		AUTO_ENTRY struct node node = ENTRY_INIT, old = ENTRY_INIT;

		if (entry_find(&node, t->top, path, false) == 0 &&
		    entry_find(&old, t->base, parent, false) == -ENOENT)
			omit_if_stub(t, parent);
	}
}

/* A copy has no whiteouts, so what it lacks is found by walking its base. */
static int white_out_if_gone(const struct tree_entry *at, void *arg)
{
	struct taking *t = arg;
	AUTO_FREE char *path = NULL;
	struct stat st;

	if (strv_contains(&t->omit, at->path) || S_ISFIFO(at->st.st_mode))
		return TREE_SKIP;
	if (at->twin >= 0 && fstatat(at->twin, at->name, &st, AT_SYMLINK_NOFOLLOW) == 0)
		return S_ISDIR(st.st_mode) ? 0 : TREE_SKIP;
	path = path_join(t->prefix, at->path);
	return layer_add(t->layer, &(struct layer_entry){ .kind = LAYER_WHITEOUT, .path = path }, -1, NULL) ?:
		       TREE_SKIP;
}

static int take(struct image_draft *draft, struct taking *t, const struct run_layer *run,
		const struct run_layer_options *options, struct error *err)
{
	static const struct tree_visitor deletions = { .visit = white_out_if_gone };
	const struct tree_visitor trust = { .visit = omit_if_trust, .unlock = !run->live };
	struct progress progress = { .doing = "storing", .what = "the changes" };
	const struct layer_scan how = { t->prefix,
					&t->omit,
					t->overlay,
					.one_user = !run->users.many,
					.unlock = !run->live,
					&progress,
					.exact_ids = run->users.many };
	int r = image_draft_add_layer(draft, &t->layer, err) ?:
			tree_walk(t->top, ".", t->base, &trust, t, err);

	omit_new_parents(t);
	for (size_t i = options->stubs ? options->stubs->n : 0; i-- > 0;)
		omit_if_stub(t, options->stubs->v[i]);
	if (r == 0 && !t->overlay)
		r = t->base >= 0 ? tree_walk(t->base, ".", t->top, &deletions, t, err) :
				   layer_add(t->layer,
					     &(struct layer_entry){ .kind = LAYER_OPAQUE,
								    .path = (char *)t->prefix },
					     -1, err);
	r = r ?: layer_add_folder(t->layer, t->top, &how, err);
	progress_end(&progress);
	for (size_t i = 0; r == 0 && how.one_user && i < t->layer->n; i++) {
		t->layer->v[i].uid = options->uid;
		t->layer->v[i].gid = options->gid;
	}
	return r;
}

static void omit_listed(struct strv *omit, const json_t *row,
			const struct run_layer_options *options)
{
	for (size_t i = 0; options->omit && i < options->omit->n; i++) {
		const char *path = options->omit->v[i];

		path = options->part ? path_below(path, options->part) : path;
		if (path && *path)
			strv_push(omit, path);
	}
	if (options->part)
		return;
	json_to_strv(json_object_get(row, "mounts"), omit);
	json_to_strv(json_object_get(row, "hidden"), omit);
}

struct addition {
	struct image_draft *draft;
	const struct run_layer *run;
	const json_t *row; /* one of the manifest's layers */
	const char *prefix;
	const struct run_layer_options *options;
};

static int read_row(void *arg, struct error *err)
{
	const struct addition *a = arg;
	const struct run_layer *run = a->run;
	const struct run_layer_options *options = a->options;
	const json_t *row = a->row;
	AUTO_FREE char *path = path_join(json_get_text(row, "layer", ""), options->part ?: "");
	AUTO_FREE char *source = json_to_exact(json_object_get(row, "source"));
	AUTO_CLOSE int top = kernel_open(run->files, path, O_PATH | O_DIRECTORY, STRICTLY);
	AUTO_CLOSE int base = options->part ? -1 : kernel_open(AT_FDCWD, source, O_PATH, 0);
	struct taking t = { .top = top, .prefix = a->prefix, .base = base };
	const bool whole = row == run->root && !options->part;
	int r;

	if (top < 0 && options->part) /* nothing was written there */
		return 0;
	if (top < 0 || (base < 0 && !options->part))
		return fail_errno(err, "cannot open the run's files");
	t.overlay = strcmp(json_get_text(row, "method", ""), "overlay") == 0;
	omit_listed(&t.omit, row, options);
	for (size_t i = 0; whole && i < ARRAY_LEN(own_files); i++)
		strv_push(&t.omit, own_files[i]);
	for (size_t i = 0; whole && !t.overlay && i < ARRAY_LEN(own_in_copy); i++)
		strv_push(&t.omit, own_in_copy[i]);
	r = take(a->draft, &t, run, options, err);
	strv_free(&t.omit);
	return r;
}

/* In the sandbox's id map, every file can be read, and shows the owner that it had inside. */
static int add_row(struct image_draft *draft, const struct run_layer *run, const json_t *row,
		   const char *prefix, const struct run_layer_options *options, struct error *err)
{
	struct addition a = { draft, run, row, prefix, options };

	return run->users.many ? userns_call_new(&run->users, ID_VIEW_SANDBOX, read_row, &a, err) :
				 read_row(&a, err);
}

int run_layer_add(struct image_draft *draft, const struct run_layer *run,
		  const struct run_layer_options *options, struct error *err)
{
	return add_row(draft, run, run->root, "/", options, err);
}

void run_layer_stamp(json_t *config)
{
	char text[sizeof("2000-01-01T00:00:00")];
	struct timespec now;

	(void)clock_gettime(CLOCK_REALTIME, &now);
	(void)strftime(text, sizeof(text), "%FT%T", gmtime_r(&now.tv_sec, &(struct tm){ 0 }));
	json_object_set_new(config, "created", json_sprintf("%s.%09ldZ", text, now.tv_nsec));
}

static int add_workspace(struct image_draft *draft, const struct run_layer *run,
			 struct strv *left_out, struct error *err)
{
	const json_t *row = json_array_get(json_object_get(run->manifest, "workspace"), 0);
	const json_t *caches = json_object_get(run->manifest, "caches");
	AUTO_FREE char *root = json_to_exact(json_object_get(run->root, "source"));
	AUTO_FREE char *source = row ? json_to_exact(json_object_get(row, "source")) : NULL;
	AUTO_FREE char *prefix = NULL;

	for (size_t i = 1; i < json_array_size(caches); i++)
		strv_push(left_out, json_get_text(json_array_get(caches, i), "path", ""));
	if (source && !path_below(source, root))
		strv_push(left_out, json_get_text(row, "path", ""));
	if (!source || !path_below(source, root))
		return 0;
	prefix = path_join("/", path_below(source, root));
	return add_row(draft, run, row, prefix, &(struct run_layer_options){ 0 }, err);
}

int run_layer_commit(struct snapshot *image, const char *state, const char *name,
		     const struct run_layer *run, json_t *changes, struct strv *left_out,
		     struct error *err)
{
	AUTO_FREE char *from = xasprintf(POLICY_IMAGE "%s", json_get_text(run->root, "digest", ""));
	AUTO_SNAPSHOT struct snapshot base = SNAPSHOT_INIT;
	AUTO_IMAGE_DRAFT struct image_draft draft = IMAGE_DRAFT_INIT;
	AUTO_JSON json_t *config = NULL;
	int r = image_open(&base, NULL, state, from, err) ?: image_config(&base, &config, err);

	r = r ?: image_draft_open(&draft, state, err) ?: image_draft_add_image(&draft, &base, err);
	r = r ?: run_layer_add(&draft, run, &(struct run_layer_options){ 0 }, err);
	r = r ?: add_workspace(&draft, run, left_out, err);
	if (r < 0)
		return r;
	json_object_update(config, changes);
	run_layer_stamp(config);
	draft.unshare_data = true;
	return image_draft_store(&draft, name, config, image, err);
}
