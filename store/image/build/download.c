/* ADD URL. The host's curl or git fetches it from inside a sandbox, so that the policy applies. */
#include <fcntl.h>
#include <string.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/json.h"
#include "base/path.h"
#include "base/text.h"
#include "store/image/build/builder.h"
#include "store/image/build/paths.h"
#include "store/image/import/unpack.h"

/* The arguments are the URL, the ref, a folder in it, the commit to expect, and what to leave out.
 */
static const char clone_script[] =
	"set -eu; umask 022; git init -q /tmp/clone; cd /tmp/clone; git remote add -- origin \"$1\"\n"
	"git fetch -q --depth 1 -- origin \"${2:-HEAD}\" || git fetch -q -- origin \"${2:-HEAD}\"\n"
	"git checkout -q FETCH_HEAD; git submodule -q update --init --recursive --depth 1\n"
	"case $(git rev-parse HEAD) in \"$4\"*) ;; *)\n"
	"  echo \"the commit is $(git rev-parse HEAD), not $4\" >&2; exit 1 ;; esac\n"
	"case $(realpath \"./$3\")/ in /tmp/clone/*) ;; *)\n"
	"  echo \"$3 is not in the repository\" >&2; exit 1 ;; esac\n"
	"exec tar -C \"./$3\" --exclude=\"$5\" -cf - .";

static void add_words(struct strv *argv, const char *const *words)
{
	while (*words)
		strv_push(argv, *words++);
}

static void choose_command(struct strv *argv, const json_t *spec, const char *url)
{
	AUTO_FREE char *copy = xstrdup(url);
	char *folder = copy;
	const char *remote = strsep(&folder, "#"), *ref = strsep(&folder, ":");

	if (!paths_is_git(url))
		add_words(argv, (const char *[]){ "curl", "--disable", "--fail", "--silent",
						  "--show-error", "--location", "--globoff",
						  "--proto", "=http,https", "--speed-time", "60",
						  "--url", url, NULL });
	else
		add_words(argv,
			  (const char *[]){
				  "sh", "-c", clone_script, "git", remote, ref ?: "", folder ?: "",
				  json_get_text(spec, "checksum", ""),
				  json_is_true(json_object_get(spec, "keep_git_dir")) ? "" : ".git",
				  NULL });
}

static char *file_name(const char *url)
{
	const char *host = strstr(url, "://") + strlen("://");
	AUTO_FREE char *rest = xstrndup(host, strcspn(host, "?#"));
	AUTO_FREE char *path = paths_absolute("/", strchrnul(rest, '/'));
	AUTO_BUF struct buf name = { 0 };

	for (const char *c = paths_last_name(path); *c; c++) {
		const int high = *c == '%' ? ascii_hex_value(c[1]) : -1;
		const int code = high < 0 || ascii_hex_value(c[2]) < 0 ?
					 0 :
					 high * 16 + ascii_hex_value(c[2]);
		const bool decoded = code && code != '/' && code != '.';

		buf_add_char(&name, (char)(decoded ? code : *c));
		c += decoded ? 2 : 0;
	}
	return name.len ? buf_take(&name) : xstrdup("__unnamed__");
}

static int check_digest(int fd, const json_t *spec, const char *url, struct error *err)
{
	const char *wanted = json_get_text(spec, "checksum", NULL);
	char found[DIGEST_SIZE];

	if (wanted && digest_file(fd, found) < 0)
		return fail_errno(err, "cannot read the download");
	if (wanted && strcmp(wanted, found) != 0)
		return fail(err, EBADMSG, "%.200s has the checksum %s, not %s", url, found, wanted);
	return 0;
}

static int unpack_clone(int scratch, const char *folder, int fd, struct error *err)
{
	AUTO_CLOSE int dir = -1;

	if (mkdirat(scratch, folder, 0755) < 0 || lseek(fd, 0, SEEK_SET) < 0 ||
	    (dir = kernel_open(scratch, folder, O_PATH | O_DIRECTORY, 0)) < 0)
		return fail_errno(err, "cannot keep the download");
	return unpack_into(dir, fd, NULL, err);
}

int download(struct builder *b, struct copy *copy, const char *url, const struct strv *exclude,
	     struct error *err)
{
	const bool git = paths_is_git(url);
	const size_t first = copy->list.n;
	AUTO_FREE char *file = xasprintf("%zu", b->n_downloads++),
		       *tree = xasprintf("%s.git", file);
	struct build_job job = { .cwd = "/" };
	AUTO_CLOSE int fd = -1;
	int r;

	if (b->scratch < 0 &&
	    (b->scratch = snapshot_draft(b->request->state, &b->scratch_path, err)) < 0)
		return b->scratch;
	job.output = fd = openat(b->scratch, file, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (fd < 0)
		return fail_errno(err, "cannot keep the download");
	choose_command(&job.argv, copy->spec, url);
	strv_push(&job.env, "PATH=/usr/local/bin:/usr/bin:/bin");
	r = b->request->run(&job, err);
	strv_free(&job.argv);
	strv_free(&job.env);
	if (r < 0) {
		error_prefix(err, "cannot fetch %.200s with this machine's %s", url,
			     git ? "git" : "curl");
		return r;
	}
	r = git ? unpack_clone(b->scratch, tree, fd, err) : check_digest(fd, copy->spec, url, err);
	r = r	  ?:
		    source_list(&(struct source){ .top = b->scratch, .name = "the download" },
				&(struct source_request){ git ? tree : file, git ? exclude : NULL,
							  .digests = true },
				&copy->list, err);
	if (r == 0 && !git) {
		free(copy->list.v[first].entry.path);
		copy->list.v[first].entry.path = file_name(url);
		copy->list.v[first].remote = true;
	}
	return r;
}
