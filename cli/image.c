/* agentrun image */
#include <string.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/store.h"
#include "policy/keys/files.h"
#include "store/image/import/import.h"

static const char *ref;

static int import(struct invocation *call, struct error *err)
{
	const char *name = call->operands[0], *source = call->operands[1];
	AUTO_FREE char *stored = xasprintf(POLICY_IMAGE "%s", name);
	AUTO_SNAPSHOT struct snapshot image = SNAPSHOT_INIT;
	int r;

	if (!ascii_is_alnum(*name))
		return fail(err, EINVAL, "'%.200s': a name starts with a letter or digit", name);
	if (strcmp(source, "-") == 0 && isatty(STDIN_FILENO))
		return fail(err, EINVAL, "'-' reads a tar file from standard input; pipe one in");
	r = image_import(&image, call->state.path, stored, source, ref, err);
	if (r == 0)
		store_print_stored(name, &image);
	return r;
}

static int list(struct invocation *call, struct error *err)
{
	AUTO_JSON json_t *images = NULL;
	int r = image_list(call->state.path, &images, err);

	if (r == 0)
		store_print_list(images);
	return r;
}

static int remove_named(struct invocation *call, struct error *err)
{
	AUTO_FREE char *stored = xasprintf(POLICY_IMAGE "%s", call->operands[0]);

	return image_remove(call->state.path, stored, err);
}

static const struct command subcommands[] = {
	{ "import", "NAME SOURCE", "store an image", import, .operands = { 2, 2 } },
	{ "ls", "", "list the images", list, .operands = { 0, 0 } },
	{ "rm", "NAME", "remove one", remove_named, .operands = { 1, 1 } },
	{ 0 },
};

static const struct command_option options[] = {
	{ "ref", "TAG", "choose one of several images in SOURCE", .text = &ref, .only = "import" },
	{ .include = store_options },
	{ 0 },
};

const struct command cmd_image = {
	"image",
	"COMMAND",
	"SOURCE is an OCI layout, a `docker save` archive or a root, as a folder or a tar file;\n"
	"'-' is standard input. Run in an image with --set sandbox.root=image:NAME.",
	.options = options,
	.subcommands = subcommands,
	.state = STATE_CREATED,
};
