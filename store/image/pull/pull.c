/* Each layer is unpacked as it arrives, by one of several threads, and never stored as it came. */
#include "store/image/pull/pull.h"

#include <pthread.h>
#include <string.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "policy/keys/files.h"
#include "store/image/draft.h"
#include "store/image/import/unpack.h"
#include "store/image/pull/manifest.h"

struct pull {
	struct pull_request *request;
	const char *state, *name;
	struct reference reference;
	struct platform platform;
};

struct download {
	const struct fetcher *fetcher;
	const struct remote_image *remote;
	struct image_draft *draft;
	struct progress progress;

	pthread_mutex_t lock; /* for the rest */
	size_t next;	      /* the first layer that no thread has taken */
	int result;	      /* the first failure */
	struct error *err;
};

struct worker {
	struct download *download;
	int channel;
	pthread_t thread;
};

static const char *digest_of(const struct remote_image *remote, size_t index)
{
	return json_string_value(json_array_get(remote->digests, index));
}

static uint64_t size_of(const struct remote_image *remote, size_t index)
{
	return (uint64_t)json_integer_value(
		json_object_get(json_array_get(remote->layers, index), "size"));
}

/* A cut or altered download also spoils the archive, so those causes are named first. */
static int fetch_layer(struct download *d, int channel, size_t index, struct error *err)
{
	const char *blob = json_get_text(json_array_get(d->remote->layers, index), "digest", "");
	struct layer *layer = d->draft->layers[index];
	char actual[DIGEST_SIZE];
	const struct unpack_options options = { .digest = digest_of(d->remote, index),
						.raw_digest = actual,
						.progress = &d->progress };
	AUTO_CLOSE int body = fetcher_get(channel, "blobs", blob, size_of(d->remote, index), err);
	int r = body < 0 ? body : unpack_layer(layer, body, &options, err);

	if (r == 0 || r == -EBADMSG)
		r = fetcher_finish(channel, err) ?: manifest_check_digest(actual, blob, err) ?: r;
	if (r < 0)
		error_prefix(err, "layer %s", blob);
	return r;
}

static void *work(void *arg)
{
	const struct worker *w = arg;
	struct download *d = w->download;
	struct error err;

	pthread_mutex_lock(&d->lock);
	while (d->result == 0 && d->next < d->draft->n_layers) {
		const size_t index = d->next++;
		int r;

		pthread_mutex_unlock(&d->lock);
		r = d->draft->layers[index]->reusable ? 0 : fetch_layer(d, w->channel, index, &err);
		pthread_mutex_lock(&d->lock);
		if (r < 0 && d->result == 0) {
			d->result = fail(d->err, -r, "%s", err.text);
			fetcher_cancel(d->fetcher);
		}
	}
	pthread_mutex_unlock(&d->lock);
	return NULL;
}

static int fetch_missing(struct download *d)
{
	struct worker workers[FETCH_CHANNELS];
	size_t missing = 0, started = 1;

	for (size_t i = 0; i < d->draft->n_layers; i++) {
		if (!d->draft->layers[i]->reusable) {
			d->progress.total += size_of(d->remote, i);
			missing++;
		}
	}
	for (size_t i = 0; i < FETCH_CHANNELS; i++)
		workers[i] = (struct worker){ .download = d, .channel = d->fetcher->channels[i] };
	while (started < MIN(missing, FETCH_CHANNELS) &&
	       pthread_create(&workers[started].thread, NULL, work, &workers[started]) == 0)
		started++;
	work(&workers[0]);
	while (--started)
		pthread_join(workers[started].thread, NULL);
	if (d->result == 0)
		progress_end(&d->progress);
	return d->result;
}

/*
 * Takes the layers that are stored. Pulls that lack the same lowest layer take turns, so the later
 * ones find it stored. A pull holds one turn at most, so none can wait for another in a circle.
 */
static int reuse_stored(struct image_draft *draft, const struct remote_image *remote,
			struct snapshot_turn *turn, struct error *err)
{
	for (size_t i = 0; i < json_array_size(remote->digests); i++) {
		const char *digest = digest_of(remote, i);
		struct layer *layer = NULL;
		int r = image_draft_add_layer(draft, &layer, err);

		if (r < 0)
			return r;
		if (image_draft_reuse(draft, layer, digest) || turn->lock >= 0)
			continue;
		r = snapshot_take_turn(turn, draft->state, digest, err);
		if (r < 0)
			return r;
		if (image_draft_reuse(draft, layer, digest))
			snapshot_end_turn(turn);
	}
	return 0;
}

static int store(const struct pull *p, struct fetcher *fetcher, const struct remote_image *remote,
		 struct snapshot *image, struct error *err)
{
	AUTO_SNAPSHOT_TURN struct snapshot_turn turn = SNAPSHOT_TURN_INIT;
	AUTO_IMAGE_DRAFT struct image_draft draft = IMAGE_DRAFT_INIT;
	struct download d = { fetcher,
			      remote,
			      &draft,
			      { .doing = "pulling", .what = p->request->reference },
			      PTHREAD_MUTEX_INITIALIZER,
			      .err = err };
	int r = image_draft_open(&draft, p->state, err) ?: reuse_stored(&draft, remote, &turn, err);

	r = r ?: fetch_missing(&d);
	fetcher_end(fetcher);
	return r ?: image_draft_store_exact(&draft, p->name, &remote->config_text, image, err);
}

static int pull_from(const struct pull *p, const struct source *source, struct snapshot *image,
		     struct error *err)
{
	AUTO_FETCHER struct fetcher fetcher = { 0 };
	AUTO_REMOTE_IMAGE struct remote_image remote = { 0 };
	int r = fetcher_start(&fetcher, source, p->request->timeout_ms ?: PULL_TIMEOUT_MS, err);

	r = r ?: manifest_resolve(&remote, fetcher.channels[0], &p->reference, &p->platform, err);
	if (r < 0)
		return r;
	memcpy(p->request->manifest, remote.manifest, DIGEST_SIZE);
	if (image_find_by_config(image, p->state, &remote.config_text))
		return snapshot_name(p->state, image, p->name, err);
	return store(p, &fetcher, &remote, image, err);
}

static int pull_from_any(const struct pull *p, struct snapshot *image, struct error *err)
{
	AUTO_SOURCES struct sources sources = { 0 };
	int r = sources_find(&sources, &p->reference, err);

	if (r < 0)
		return r;
	sources.v[sources.n - 1].plain |= p->request->plain_http;
	for (size_t i = 0;; i++) {
		r = pull_from(p, &sources.v[i], image, err);
		if (i == sources.n - 1 || (r != -EREMOTE && r != -EBADMSG && r != -ENOEXEC))
			return r;
		say("the mirror %s does not serve %s: %s", sources.v[i].host, p->request->reference,
		    err->text);
	}
}

/* An import may have the very name "app:1", which would hide the "app_1" that was pulled. */
static int move_namesake(const struct pull *p, const struct snapshot *image, struct error *err)
{
	AUTO_FREE char *name = xasprintf(POLICY_IMAGE "%s", p->request->reference);
	AUTO_SNAPSHOT struct snapshot namesake = SNAPSHOT_INIT;

	if (p->request->name || snapshot_open(&namesake, p->state, name, NULL) < 0)
		return 0;
	return snapshot_name(p->state, image, name, err);
}

int image_pull(struct snapshot *image, const char *state, struct pull_request *request,
	       struct error *err)
{
	AUTO_FREE char *derived = image_stored_name(request->reference), *shown = NULL;
	struct pull p = { .request = request, .state = state, .name = request->name ?: derived };
	int r = oci_parse_platform(&p.platform, request->platform, err);

	r = r ?: snapshot_check_name(p.name, err);
	r = r ?: reference_parse(&p.reference, request->reference, err);
	if (r < 0)
		return r;
	r = pull_from_any(&p, image, err) ?: move_namesake(&p, image, err);
	shown = reference_format(&p.reference, false);
	if (r == 0)
		image_note_origin(image, p.name, shown, request->manifest);
	else
		error_prefix(err, "cannot pull %s", request->reference);
	reference_free(&p.reference);
	return r;
}
