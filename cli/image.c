/* agentrun image */
#include <string.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/store.h"
#include "policy/keys/files.h"
#include "store/image/import/import.h"

static const char usage[] =
	"usage: agentrun image import NAME SOURCE\n"
	"       agentrun image ls\n"
	"       agentrun image rm NAME\n"
	"\n"
	"SOURCE is an OCI layout, a `docker save` archive or a root, as a folder or a tar file;\n"
	"'-' is standard input. Run in an image with --set sandbox.root=image:NAME.\n"
	"\n"
	"      --ref TAG  choose one of several images in SOURCE\n"
	"      --json     print JSON\n"
	"  -q, --quiet    print no progress\n";

static int import(const struct store_call *call, struct error *err)
{
	const char *name = call->operands[0], *source = call->operands[1];
	AUTO_FREE char *stored = xasprintf(POLICY_IMAGE "%s", name);
	AUTO_SNAPSHOT struct snapshot image = SNAPSHOT_INIT;
	int r;

	if (!ascii_is_alnum(*name))
		return fail(err, EINVAL, "'%.200s': a name starts with a letter or digit", name);
	if (strcmp(source, "-") == 0 && isatty(STDIN_FILENO))
		return fail(err, EINVAL, "'-' reads a tar file from standard input; pipe one in");
	r = image_import(&image, call->state, stored, source, call->ref, err);
	if (r == 0)
		store_print_stored(call, name, &image);
	return r;
}

static int list(const struct store_call *call, struct error *err)
{
	AUTO_JSON json_t *images = NULL;
	int r = image_list(call->state, &images, err);

	if (r == 0)
		store_print_list(call, images);
	return r;
}

static int remove_named(const struct store_call *call, struct error *err)
{
	AUTO_FREE char *stored = xasprintf(POLICY_IMAGE "%s", call->operands[0]);

	return image_remove(call->state, stored, err);
}

static const struct store_action actions[] = {
	{ "import", "NAME SOURCE", 2, import, true },
	{ "ls", "no operand", 0, list, false },
	{ "rm", "NAME", 1, remove_named, false },
	{ 0 },
};

int cmd_image(int argc, char **argv)
{
	static const struct store_command command = { "image", usage, "import, ls or rm", actions };

	return store_run(&command, argc, argv);
}
