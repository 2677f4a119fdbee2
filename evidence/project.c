#include "evidence/project.h"

#include <string.h>

#include "base/alloc.h"
#include "base/sha256.h"
#include "base/text.h"

#define LABEL_MAX 40
#define DIGEST_DIGITS 32

/* The digest tells projects apart. The label is for a person who looks for one. */
static char *folder_name(const char *path)
{
	AUTO_FREE char *label = xasprintf("%.*s", LABEL_MAX, strrchr(path, '/') + 1);
	char digest[SHA256_HEX + 1];

	for (char *c = label; *c; c++)
		if (!ascii_is_alnum(*c) && (c == label || !strchr(".-", *c)))
			*c = '_';
	sha256_hex(path, strlen(path), digest);
	return xasprintf("%s-%.*s", *label ? label : "root", DIGEST_DIGITS, digest);
}

int project_folder(const struct state *state, const char *workspace, bool create, char **out,
		   struct error *err)
{
	AUTO_FREE char *path = realpath(workspace, NULL), *name = NULL;

	if (!path)
		return fail_errno(err, "cannot find the project %s", workspace);
	name = folder_name(path);
	if (create && index_mkdir(state, "projects", name) < 0 && errno != EEXIST)
		return fail_errno(err, "cannot make %s/projects/%s", state->path, name);
	*out = xasprintf("%s/projects/%s", state->path, name);
	return 0;
}
