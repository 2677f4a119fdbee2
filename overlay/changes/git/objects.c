#include "overlay/changes/git/objects.h"

#include <fcntl.h>
#include <git2.h>
#include <openssl/evp.h>
#include <sodium.h>
#include <string.h>
#include <zlib.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/path.h"
#include "base/text.h"
#include "base/tree.h"

#define CHUNK 65536
#define SHA1_HEX 40
#define SHA256_HEX 64

static int open_new(const struct changes *changes, const struct change *change)
{
	AUTO_ENTRY struct node entry = ENTRY_INIT;

	return change_find_new(changes, change, &entry) ?: entry_open(&entry);
}

static bool hash_inflated(int fd, EVP_MD_CTX *hash)
{
	uint8_t in[CHUNK], out[CHUNK];
	z_stream z = { 0 };
	int status = inflateInit(&z);

	while (status == Z_OK) {
		if (z.avail_in == 0) {
			ssize_t n = read(fd, in, sizeof(in));

			z.next_in = in;
			z.avail_in = n < 0 ? 0 : (uInt)n;
		}
		z.next_out = out;
		z.avail_out = sizeof(out);
		status = inflate(&z, Z_NO_FLUSH);
		if (!EVP_DigestUpdate(hash, out, sizeof(out) - z.avail_out))
			status = Z_ERRNO;
	}
	(void)inflateEnd(&z);
	return status == Z_STREAM_END;
}

static bool loose_is_valid(const struct changes *changes, const struct change *change,
			   const char *name)
{
	AUTO_CLOSE int fd = open_new(changes, change);
	EVP_MD_CTX *hash = EVP_MD_CTX_new();
	uint8_t digest[EVP_MAX_MD_SIZE];
	char hex[2 * sizeof(digest) + 1];
	unsigned len;
	bool hashed = fd >= 0 && hash &&
		      EVP_DigestInit(hash, strlen(name) == SHA1_HEX ? EVP_sha1() : EVP_sha256()) &&
		      hash_inflated(fd, hash) && EVP_DigestFinal(hash, digest, &len);

	EVP_MD_CTX_free(hash);
	return hashed && strcasecmp(sodium_bin2hex(hex, sizeof(hex), digest, len), name) == 0;
}

/* Indexes the pack as a fetch would, in `folder`. Returns the index's path, or NULL. */
static char *make_index(int pack, const char *folder)
{
	git_indexer_progress progress = { 0 };
	git_indexer *indexer = NULL;
	char chunk[CHUNK], *path = NULL;
	ssize_t n;
	int r;

	if (git_libgit2_init() < 0)
		return NULL;
	r = git_indexer_new(&indexer, folder, 0, NULL, NULL);
	while (r == 0 && (n = read(pack, chunk, sizeof(chunk))) != 0)
		r = n < 0 ? -1 : git_indexer_append(indexer, chunk, (size_t)n, &progress);
	if (r == 0 && git_indexer_commit(indexer, &progress) == 0)
		path = xasprintf("%s/pack-%s.idx", folder, git_indexer_name(indexer));
	git_indexer_free(indexer);
	(void)git_libgit2_shutdown();
	return path;
}

/* The names of a pack's objects are in its index, and a pack has only one valid index. */
static bool pack_is_valid(const struct changes *changes, const struct change *pack,
			  const struct change *index)
{
	AUTO_FREE char *folder = path_join(FD_PATH(changes->layers.dir), "index.XXXXXX");
	AUTO_ENTRY struct node ours = ENTRY_INIT, theirs = ENTRY_INIT;
	AUTO_CLOSE int fd = open_new(changes, pack), dir = -1;
	AUTO_FREE char *made = NULL;
	bool same;

	if (fd < 0 || !mkdtemp(folder))
		return false;
	dir = kernel_open(AT_FDCWD, folder, O_PATH | O_DIRECTORY, 0);
	made = make_index(fd, folder);
	same = made && entry_find(&ours, dir, strrchr(made, '/') + 1, false) == 0 &&
	       change_find_new(changes, index, &theirs) == 0 && entry_same(&ours, &theirs);
	(void)!tree_remove(AT_FDCWD, folder, NULL);
	return same;
}

static const struct change *find_sibling(const struct changes *changes, const char *path,
					 const char *suffix)
{
	AUTO_FREE char *other = xasprintf("%.*s%s", (int)(strrchr(path, '.') - path), path, suffix);

	return changes_find(changes, other);
}

/* The last two names of the path, if they lie in a folder "objects". */
static const char *below_objects(const char *path)
{
	const char *name = strrchr(path, '/');
	const char *folder = name ? memrchr(path, '/', (size_t)(name - path)) : NULL;
	const char *slash = folder ? memrchr(path, '/', (size_t)(folder - path)) : NULL;

	return folder ? text_after_nocase(slash ? slash + 1 : path, "objects/") : NULL;
}

bool git_objects_are_valid(const struct changes *changes, const struct change *change)
{
	const char *rest = below_objects(change->path);
	const struct change *pack;
	AUTO_FREE char *name = NULL;

	if (!rest || !S_ISREG(change->new_mode))
		return true;
	if (text_glob("pack/*.idx", rest)) {
		pack = find_sibling(changes, change->path, ".pack");
		return pack && pack_is_valid(changes, pack, change);
	}
	if (strcspn(rest, "/") != 2)
		return true;
	name = xasprintf("%.2s%s", rest, rest + 3);
	if (name[strspn(name, "0123456789abcdefABCDEF")] ||
	    (strlen(name) != SHA1_HEX && strlen(name) != SHA256_HEX))
		return true; /* git does not read it */
	return loose_is_valid(changes, change, name);
}
