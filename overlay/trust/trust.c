#include "overlay/trust/trust.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/sendfile.h>

#include "base/alloc.h"
#include "base/ca_bundles.h"
#include "base/fs.h"
#include "base/io.h"
#include "base/path.h"
#include "base/tree.h"
#include "overlay/trust/private.h"

#define STORE_MAX (16 << 20)

/* Folders of Java installations, and the places of the store in one. */
static const char *const java_parents[] = { "/usr/lib/jvm", "/usr/lib64/jvm", "/usr/java",
					    "/opt/java", "/opt" };
static const char *const java_stores[] = { "lib/security/cacerts", "jre/lib/security/cacerts",
					   "lib/jvm/lib/security/cacerts" };

static const struct {
	const char *name, *value;
} variables[] = {
	{ "SSL_CERT_FILE", TRUST_DIR "/" ALL }, /* OpenSSL, Go, httpx, uv, rustls */
	{ "CURL_CA_BUNDLE", TRUST_DIR "/" ALL },
	{ "GIT_SSL_CAINFO", TRUST_DIR "/" ALL },
	{ "REQUESTS_CA_BUNDLE", TRUST_DIR "/" ALL },
	{ "PIP_CERT", TRUST_DIR "/" ALL },
	{ "CARGO_HTTP_CAINFO", TRUST_DIR "/" ALL },
	{ "AWS_CA_BUNDLE", TRUST_DIR "/" ALL },
	{ "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", TRUST_DIR "/" ALL },
	{ "npm_config_cafile", TRUST_DIR "/" ALL }, /* beats an npmrc, which beats the next */
	{ "NODE_EXTRA_CA_CERTS", TRUST_DIR "/" ADDED },
	{ "DENO_CERT", TRUST_DIR "/" ADDED },
	{ "PLAYWRIGHT_FIREFOX_POLICIES_JSON", TRUST_DIR "/" FIREFOX_POLICY },
};

struct trust {
	const struct trust_target *root;
	int dir; /* TRUST_DIR, a tmpfs of its own */
	struct stat *written;
	size_t n_written;
};

bool trust_is_wanted(const struct policy *policy)
{
	return policy->network.ca.n > 0 || policy_opens_tls(policy);
}

void trust_set_variables(const struct policy *policy, struct strv *env)
{
	for (size_t i = 0; trust_is_wanted(policy) && i < ARRAY_LEN(variables); i++)
		if (!strv_getenv(&policy->env.set, variables[i].name))
			strv_setenv(env, variables[i].name, variables[i].value);
}

/* Only certificates go inside: a PEM file may hold the key too. Returns how many there were. */
static size_t add_certificates(struct buf *out, const char *text)
{
	size_t count = 0, len;

	for (const char *body; (body = pem_next(&text, &len)); count++)
		buf_printf(out, PEM_BEGIN "%.*s" PEM_END "\n", (int)len, body);
	return count;
}

int trust_read(const struct policy *policy, struct buf *certificates, struct error *err)
{
	const struct strv *files = &policy->network.ca;

	for (size_t i = 0; i < files->n; i++) {
		AUTO_BUF struct buf text = { 0 };

		if (read_file(AT_FDCWD, files->v[i], STORE_MAX, &text) < 0)
			return fail_errno(err, "ca %s", files->v[i]);
		if (add_certificates(certificates, buf_str(&text)) == 0)
			return fail(err, EINVAL, "ca %s: no PEM certificate in it", files->v[i]);
	}
	return 0;
}

static int make_folder(struct trust *t, struct error *err)
{
	static const struct kernel_option options[] = { { "mode", "0755" }, { 0 } };
	AUTO_CLOSE int run = kernel_open(t->root->top, "/run", O_PATH, RESOLVE_IN_ROOT);
	const char *name = path_below(TRUST_DIR, "/run");

	if (!t->root->private_run)
		return fail(err, EBUSY,
			    "certificates go in " TRUST_DIR ", so mount nothing on /run");
	t->dir = kernel_new_mount("tmpfs", options, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV);
	if (run < 0 || t->dir < 0 || (mkdirat(run, name, 0755) < 0 && errno != EEXIST) ||
	    kernel_attach(t->dir, run, name) < 0)
		return fail_errno(err, "cannot make " TRUST_DIR);
	return 0;
}

static bool is_written(const struct trust *t, const struct stat *st)
{
	for (size_t i = 0; i < t->n_written; i++)
		if (t->written[i].st_dev == st->st_dev && t->written[i].st_ino == st->st_ino)
			return true;
	return false;
}

/* Opens a file of the sandbox; -1 if it is unreadable or already extended. */
static int open_original(const struct trust *t, const char *path, struct stat *st)
{
	AUTO_CLOSE int fd =
		kernel_open(t->root->top, path, O_RDONLY | O_NONBLOCK | O_NOCTTY, RESOLVE_IN_ROOT);

	if (fd < 0 || fstat(fd, st) < 0 || !S_ISREG(st->st_mode) || is_written(t, st) ||
	    st->st_size > STORE_MAX)
		return -1;
	return take_fd(&fd);
}

/* A bundle is some fifty pages, and each would be a fault on its way through our memory. */
static int copy_bytes(int from, int to)
{
	off_t at = 0;
	ssize_t n;

	while ((n = sendfile(to, from, &at, STORE_MAX)) > 0 && at <= STORE_MAX)
		continue;
	return n == 0 ? 0 : -1;
}

/* Opens a path only if it lies in the root's own layer, which is dropped after the run. */
static int open_private(const struct trust *t, const char *path, int flags)
{
	if (!t->root->private_root)
		return -EROFS;
	return kernel_open(t->root->top, path, flags, RESOLVE_IN_ROOT | RESOLVE_NO_XDEV);
}

static int create(const struct trust *t, const char *name)
{
	return openat(t->dir, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0444);
}

/*
 * Puts `file`, of TRUST_DIR, in the place of `original`. That takes a mount, unless the root is
 * writable: a package manager there must be able to rename over the file.
 */
static int replace(struct trust *t, const char *path, int original, int file)
{
	static const struct timespec times[] = { { .tv_nsec = UTIME_OMIT },
						 { .tv_sec = CA_EXTENDED_SECONDS } };
	AUTO_CLOSE int fd = open_private(t, path, O_WRONLY | O_TRUNC);
	struct stat st;

	if (fd >= 0 ? copy_bytes(file, fd) < 0 || futimens(fd, times) < 0 :
		      (fd = kernel_clone(file, "", MOUNT_ATTR_RDONLY)) < 0 ||
			      kernel_attach(fd, original, "") < 0)
		return -errno;
	if (fstat(fd, &st) < 0)
		return -errno;
	ARRAY_PUSH(t->written, t->n_written, st);
	return 0;
}

/* The first that is found serves as ALL. */
static int extend_bundle(struct trust *t, const char *path, struct error *err)
{
	AUTO_FREE char *name = t->n_written ? xasprintf("bundle%zu", t->n_written) : xstrdup(ALL);
	struct stat st;
	AUTO_CLOSE int original = open_original(t, path, &st), file = -1;

	if (original < 0)
		return 0;
	file = create(t, name);
	if (file < 0 || copy_bytes(original, file) < 0 ||
	    dprintf(file, "\n%s", buf_str(t->root->certificates)) < 0 ||
	    replace(t, path, original, file) < 0)
		return fail_errno(err, "cannot add to %s", path);
	return 0;
}

/* The variables replace a client's built-in CAs, so a root with no bundle gets the host's. */
static int use_host_bundle(const struct trust *t, struct error *err)
{
	AUTO_BUF struct buf all = { 0 };

	for (size_t i = 0; i < ARRAY_LEN(bundles) && all.len == 0; i++) {
		AUTO_BUF struct buf text = { 0 };

		if (read_file(AT_FDCWD, bundles[i], STORE_MAX, &text) == 0)
			add_certificates(&all, buf_str(&text));
	}
	buf_add_str(&all, buf_str(t->root->certificates));
	if (write_new(t->dir, ALL, 0444, all.data, all.len) < 0)
		return fail_errno(err, "cannot write to " TRUST_DIR);
	return 0;
}

/* A store in another format is replaced by one that holds the bundle's certificates. */
static int write_java_store(const struct trust *t, int original, size_t size, int file)
{
	AUTO_BUF struct buf store = { 0 }, all = { 0 };

	buf_reserve(&store, size + t->root->certificates->len + BUFSIZ);
	if (read_all(original, STORE_MAX, &store) < 0 || !keystore_is_jks(&store)) {
		buf_truncate(&store, 0);
		if (read_file(t->dir, ALL, 2 * STORE_MAX, &all) < 0)
			return -errno;
	}
	keystore_add(&store, buf_str(store.len ? t->root->certificates : &all));
	return write_all(file, store.data, store.len);
}

static int extend_java(struct trust *t, const char *home, struct error *err)
{
	for (size_t i = 0; i < ARRAY_LEN(java_stores); i++) {
		AUTO_FREE char *path = path_join(home, java_stores[i]), *name = NULL;
		struct stat st;
		AUTO_CLOSE int original = open_original(t, path, &st), file = -1;

		if (original < 0)
			continue;
		name = xasprintf("cacerts%zu", t->n_written);
		file = create(t, name);
		if (file < 0 || write_java_store(t, original, (size_t)st.st_size, file) < 0 ||
		    replace(t, path, original, file) < 0)
			return fail_errno(err, "cannot add to %s", path);
	}
	return 0;
}

static void list_java_homes(const struct trust_target *root, const struct strv *env,
			    struct strv *homes)
{
	AUTO_FREE char *path = xstrdup(strv_getenv(env, "PATH") ?: "");
	const char *named = strv_getenv(env, "JAVA_HOME");

	if (named && *named == '/')
		strv_push(homes, named);
	for (char *rest = path, *dir; (dir = strsep(&rest, ":"));)
		if (*dir == '/')
			strv_take(homes, path_join(dir, ".."));
	for (size_t i = 0; i < ARRAY_LEN(java_parents); i++) {
		AUTO_CLOSE int dir = kernel_open(root->top, java_parents[i], O_PATH | O_DIRECTORY,
						 RESOLVE_IN_ROOT);
		AUTO_STRV struct strv names = { 0 };

		if (dir >= 0 && tree_list(dir, &names) == 0)
			for (size_t j = 0; j < names.n; j++)
				strv_take(homes, path_join(java_parents[i], names.v[j]));
	}
}

/* Where update-ca-certificates looks, should the agent install or run it. Nothing depends on it. */
static void add_to_local_certificates(const struct trust *t)
{
	const struct buf *added = t->root->certificates;
	AUTO_CLOSE int share = open_private(t, "/usr/local/share", O_PATH | O_DIRECTORY), dir = -1;

	if (share < 0 || (mkdirat(share, "ca-certificates", 0755) < 0 && errno != EEXIST))
		return;
	dir = open_private(t, "/usr/local/share/ca-certificates", O_PATH | O_DIRECTORY);
	if (dir >= 0 && (unlinkat(dir, "agentrun.crt", 0) == 0 || errno == ENOENT))
		(void)!write_new(dir, "agentrun.crt", 0644, added->data, added->len);
}

static int install(struct trust *t, const struct strv *env, struct error *err)
{
	const struct buf *added = t->root->certificates;
	AUTO_STRV struct strv homes = { 0 };
	int r = make_folder(t, err);

	for (size_t i = 0; r == 0 && i < ARRAY_LEN(bundles); i++)
		r = extend_bundle(t, bundles[i], err);
	if (r == 0 && t->n_written == 0)
		r = use_host_bundle(t, err);
	add_to_local_certificates(t);
	list_java_homes(t->root, env, &homes);
	for (size_t i = 0; r == 0 && i < homes.n; i++)
		r = extend_java(t, homes.v[i], err);
	if (r == 0 &&
	    (write_new(t->dir, ADDED, 0444, added->data, added->len) < 0 ||
	     browsers_write_policies(t->dir, buf_str(added)) < 0 ||
	     kernel_set_mount(t->dir, &(struct mount_attr){ .attr_set = MOUNT_ATTR_RDONLY }) < 0))
		return fail_errno(err, "cannot write to " TRUST_DIR);
	return r;
}

int trust_install(const struct trust_target *root, const char *authority, const struct strv *env,
		  struct error *err)
{
	struct trust t = { .root = root, .dir = -1 };
	mode_t mask;
	int r;

	if (!trust_is_wanted(root->policy))
		return 0;
	add_certificates(root->certificates, authority);
	mask = umask(0);
	r = install(&t, env, err);
	umask(mask);
	close_fd(&t.dir);
	free(t.written);
	return r;
}
