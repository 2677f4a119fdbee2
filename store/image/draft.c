/* Gathering an image's layers. publish.c stores them. */
#include "store/image/draft.h"

#include <fcntl.h>
#include <string.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/io.h"
#include "base/json.h"
#include "base/path.h"
#include "base/tree.h"
#include "store/image/stored.h"

int image_draft_open(struct image_draft *draft, const char *state, struct error *err)
{
	draft->state = state;
	draft->dir = snapshot_draft(state, &draft->path, err);
	if (draft->dir < 0)
		return draft->dir;
	if (mkdirat(draft->dir, STORED_LAYERS, 0700) < 0)
		return fail_errno(err, "cannot make a folder in %s", draft->path);
	return 0;
}

void image_draft_close(struct image_draft *draft)
{
	for (size_t i = 0; i < draft->n_layers; i++) {
		layer_free(draft->layers[i]);
		free(draft->layers[i]);
	}
	for (size_t i = 0; i < draft->n_pins; i++)
		snapshot_close(&draft->pins[i]);
	if (draft->dir >= 0)
		(void)!tree_remove(AT_FDCWD, draft->path, NULL); /* or else a sweep will */
	close_fd(&draft->dir);
	json_decref(draft->base_layers);
	free(draft->layers);
	free(draft->pins);
	free(draft->path);
	*draft = (struct image_draft)IMAGE_DRAFT_INIT;
}

int image_draft_add_layer(struct image_draft *draft, struct layer **layer, struct error *err)
{
	AUTO_FREE char *folder = path_join(STORED_LAYERS, LAYER_NUMBER(draft->n_layers));
	int files;

	if (draft->n_layers == IMAGE_LAYERS_MAX)
		return fail(err, E2BIG, "an image may have %d layers", IMAGE_LAYERS_MAX);
	if (mkdirat(draft->dir, folder, 0700) < 0 ||
	    (files = kernel_open(draft->dir, folder, O_PATH | O_DIRECTORY, 0)) < 0)
		return fail_errno(err, "cannot make a folder in %s", draft->path);
	*layer = xmalloc(sizeof(**layer));
	**layer = (struct layer){ .files = files, .root = -1 };
	ARRAY_PUSH(draft->layers, draft->n_layers, *layer);
	return 0;
}

/* Makes the layer one whose files are those of a stored image. */
static int refer_to(const struct image_draft *draft, struct layer *layer,
		    const struct snapshot *image, struct error *err)
{
	layer->source = stored_is_in(image, draft->state) ? LAYER_STORED : LAYER_FOREIGN;
	layer->root = kernel_open(image->pin, SNAPSHOT_TREE "/" IMAGE_ROOT, O_PATH | O_DIRECTORY,
				  RESOLVE_NO_SYMLINKS);
	return layer->root < 0 ? fail_errno(err, "cannot open %s", image->tree) : 0;
}

static int read_list(struct layer *layer, int dir, const char *name, struct error *err)
{
	AUTO_BUF struct buf list = { 0 };

	if (read_file(dir, name, LAYER_LIST_MAX, &list) < 0)
		return fail_errno(err, "cannot read the image's list of files");
	return layer_list_parse(layer, buf_str(&list), list.len, err);
}

int image_draft_add_image(struct image_draft *draft, const struct snapshot *base, struct error *err)
{
	AUTO_OWNERS struct owners owners = { 0 };
	AUTO_JSON json_t *config = NULL;
	struct layer *layer = NULL;
	int r = image_config(base, &config, err) ?: image_draft_add_layer(draft, &layer, err);

	r = r ?: refer_to(draft, layer, base, err);
	if (r < 0)
		return r;
	draft->base_layers = json_array();
	json_array_extend(draft->base_layers,
			  json_object_get(json_object_get(config, "rootfs"), "diff_ids"));
	r = read_list(layer, base->pin, STORED_ROOT_LIST, err);
	if (r != -ENOENT)
		return r;
	return owners_load(&owners, base, err) ?: layer_list_root(layer, &owners, err);
}

bool image_draft_reuse(struct image_draft *draft, struct layer *layer, const char *digest)
{
	AUTO_FREE char *folder = path_join(STORED_LAYERS, digest);
	AUTO_SNAPSHOT struct snapshot image = SNAPSHOT_INIT;
	AUTO_LAYER struct layer stored = LAYER_INIT;

	if (!digest_is_valid(digest) || !stored_find_with(&image, draft->state, folder))
		return false;
	stored.files = kernel_open(image.pin, folder, O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
	if (stored.files < 0 || refer_to(draft, &stored, &image, NULL) < 0 ||
	    read_list(&stored, stored.files, STORED_LAYER_LIST, NULL) < 0)
		return false;
	memcpy(stored.digest, digest, DIGEST_SIZE);
	stored.reusable = true;
	layer_free(layer);
	*layer = stored;
	stored = (struct layer)LAYER_INIT;
	ARRAY_PUSH(draft->pins, draft->n_pins, image);
	image = (struct snapshot)SNAPSHOT_INIT;
	return true;
}
