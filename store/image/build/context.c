/* The build's context: the only folder that a Dockerfile can make us read. */
#include <fcntl.h>
#include <string.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/io.h"
#include "base/path.h"
#include "store/image/build/builder.h"
#include "store/image/build/paths.h"
#include "store/image/import/unpack.h"

#define UNPACKED "context" /* in the builder's scratch folder */

static bool comes_as_archive(const struct builder *b)
{
	return strcmp(b->request->context, "-") == 0;
}

/* A path in the context is opened so that no symlink leads out. `top` is the context's real path.
 */
static int read_input(const struct builder *b, const char *top, const char *path, size_t max,
		      struct buf *text, struct error *err)
{
	AUTO_FREE char *folder = xstrndup(path, (size_t)(paths_last_name(path) - path));
	AUTO_FREE char *real = realpath(*folder ? folder : ".", NULL);
	AUTO_FREE char *whole = real ? path_join(real, paths_last_name(path)) : NULL;
	AUTO_FREE char *target = whole ? realpath(whole, NULL) : NULL;
	const bool inside = whole && path_below(whole, top);
	AUTO_CLOSE int fd = -1;
	struct stat st;
	int r;

	if (inside && target && !path_below(target, top))
		return fail(err, EXDEV, "%s is a symlink to %s, which is outside the context", path,
			    target);
	if (!inside && comes_as_archive(b))
		return fail(err, ENOENT, "the context has no %s", path);
	if (inside)
		fd = kernel_open(b->context.top, path_below(target ?: whole, top),
				 O_RDONLY | O_NONBLOCK | O_NOCTTY,
				 RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS);
	else
		fd = open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
	if (fd < 0 || fstat(fd, &st) < 0)
		return fail_errno(err, "cannot open %s", path);
	if (inside && !S_ISREG(st.st_mode))
		return fail(err, EINVAL, "%s is not a regular file", path);
	r = read_all(fd, max, text);
	if (r == -EFBIG)
		return fail(err, EFBIG, "%s is larger than %zu KiB", path, max >> 10);
	return r < 0 ? fail_errno(err, "cannot read %s", path) : 0;
}

static char *in_context(const struct builder *b, const char *name)
{
	const char *context = b->request->context;

	return strcmp(context, ".") == 0 || comes_as_archive(b) ? xstrdup(name) :
								  path_join(context, name);
}

static int read_dockerfile(struct builder *b, const char *top, struct buf *text, struct error *err)
{
	static const char *const names[] = { "Dockerfile", "dockerfile", "Containerfile" };
	const char *given = b->request->file;
	int r = -ENOENT;

	if (given && strcmp(given, "-") == 0) {
		b->file = xstrdup("standard input");
		r = read_all(STDIN_FILENO, DOCKERFILE_MAX, text);
		return r < 0 ? fail_errno(err, "cannot read the Dockerfile") : 0;
	}
	if (given) {
		b->file = xstrdup(given);
		return read_input(b, top, given, DOCKERFILE_MAX, text, err);
	}
	for (size_t i = 0; r == -ENOENT && i < ARRAY_LEN(names); i++) {
		free(b->file);
		b->file = in_context(b, names[i]);
		r = read_input(b, top, b->file, DOCKERFILE_MAX, text, err);
	}
	if (r == -ENOENT)
		return fail(err, ENOENT, "there is no Dockerfile in %s; name one with -f",
			    comes_as_archive(b) ? "the context" : top);
	return r;
}

/* One that is named after the Dockerfile counts in place of the context's. */
static int read_ignore(struct builder *b, const char *top, struct error *err)
{
	AUTO_FREE char *own = xasprintf("%s.dockerignore", b->file);
	AUTO_FREE char *common = in_context(b, ".dockerignore");
	const char *path = access(own, F_OK) == 0 ? own : common;
	AUTO_BUF struct buf text = { 0 };
	unsigned int line;
	int r = read_input(b, top, path, PATTERNS_MAX, &text, err);

	if (r < 0)
		return r == -ENOENT ? 0 : r;
	r = patterns_parse(&b->context.ignore, buf_str(&text), text.len, &line, err);
	if (r < 0)
		error_prefix(err, "%s:%u", path, line);
	return r;
}

/* It becomes the working directory, since the Dockerfile's name then starts from the context. */
static int unpack_context(struct builder *b, char **top, struct error *err)
{
	int r;

	if (b->request->file && strcmp(b->request->file, "-") == 0)
		return fail(err, EINVAL, "standard input cannot be both the context and -f");
	if (isatty(STDIN_FILENO))
		return fail(err, EINVAL, "'-' reads a tar file from standard input; pipe one in");
	b->scratch = snapshot_draft(b->request->state, &b->scratch_path, err);
	if (b->scratch < 0)
		return b->scratch;
	*top = path_join(b->scratch_path, UNPACKED);
	if (mkdir(*top, 0755) < 0 || chdir(*top) < 0 ||
	    (b->context.top = kernel_open(AT_FDCWD, *top, O_PATH | O_DIRECTORY, 0)) < 0)
		return fail_errno(err, "cannot make a folder for the context");
	r = unpack_into(b->context.top, STDIN_FILENO, NULL, err);
	if (r < 0)
		error_prefix(err, "cannot unpack the context");
	return r;
}

static int open_folder(struct builder *b, char **top, struct error *err)
{
	const char *context = b->request->context;

	*top = realpath(context, NULL);
	if (!*top && paths_is_url(context))
		return fail(err, EINVAL, "the context must be a folder; fetch %s first", context);
	if (!*top || (b->context.top = kernel_open(AT_FDCWD, *top, O_PATH | O_DIRECTORY, 0)) < 0)
		return fail_errno(err, "cannot open the context %s", context);
	return snapshot_omissions(*top, b->request->state, &b->context.omit, err);
}

int context_open(struct builder *b, struct error *err)
{
	AUTO_BUF struct buf text = { 0 };
	AUTO_FREE char *top = NULL;
	int r = (comes_as_archive(b) ? unpack_context : open_folder)(b, &top, err);

	b->context.name = "the context";
	r = r ?: read_dockerfile(b, top, &text, err) ?: read_ignore(b, top, err);
	if (r < 0)
		return r;
	r = dockerfile_parse(&b->dockerfile, buf_str(&text), text.len, err);
	if (r < 0 && b->dockerfile.line)
		error_prefix(err, "%s:%u", b->file, b->dockerfile.line);
	else if (r < 0)
		error_prefix(err, "%s", b->file);
	return r;
}
