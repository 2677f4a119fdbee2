#include "overlay/trust/trust.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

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
	struct buf all;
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

/* Reads a file of the sandbox and returns it open; -1 if it is unreadable or already extended. */
static int read_original(const struct trust *t, const char *path, struct buf *out)
{
	AUTO_CLOSE int fd =
		kernel_open(t->root->top, path, O_RDONLY | O_NONBLOCK | O_NOCTTY, RESOLVE_IN_ROOT);
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0 || !S_ISREG(st.st_mode) || is_written(t, &st) ||
	    st.st_size > STORE_MAX)
		return -1;
	buf_reserve(out, (size_t)st.st_size + t->root->certificates->len + BUFSIZ);
	return read_all(fd, STORE_MAX, out) < 0 ? -1 : take_fd(&fd);
}

/* Opens a path only if it lies in the root's own layer, which is dropped after the run. */
static int open_private(const struct trust *t, const char *path, int flags)
{
	if (!t->root->private_root)
		return -EROFS;
	return kernel_open(t->root->top, path, flags, RESOLVE_IN_ROOT | RESOLVE_NO_XDEV);
}

/*
 * Writes `text` to TRUST_DIR as `name`, and puts it in the place of `original`. That takes a mount,
 * unless the root is writable: a package manager there must be able to rename over the file.
 */
static int replace(struct trust *t, const char *path, int original, const char *name,
		   const struct buf *text)
{
	static const struct timespec times[] = { { .tv_nsec = UTIME_OMIT },
						 { .tv_sec = CA_EXTENDED_SECONDS } };
	AUTO_CLOSE int fd = open_private(t, path, O_WRONLY | O_TRUNC);
	struct stat st;

	if (write_new(t->dir, name, 0444, text->data, text->len) < 0)
		return -errno;
	if (fd >= 0 ? write_all(fd, text->data, text->len) < 0 || futimens(fd, times) < 0 :
		      (fd = kernel_clone(t->dir, name, MOUNT_ATTR_RDONLY)) < 0 ||
			      kernel_attach(fd, original, "") < 0)
		return -errno;
	if (fstat(fd, &st) < 0)
		return -errno;
	ARRAY_PUSH(t->written, t->n_written, st);
	return 0;
}

static int extend_bundle(struct trust *t, const char *path, struct error *err)
{
	AUTO_FREE char *name = t->all.len ? xasprintf("bundle%zu", t->n_written) : xstrdup(ALL);
	AUTO_BUF struct buf other = { 0 };
	struct buf *text = t->all.len ? &other : &t->all;
	AUTO_CLOSE int original = read_original(t, path, text);

	if (original < 0) {
		buf_truncate(text, 0);
		return 0;
	}
	buf_printf(text, "\n%s", buf_str(t->root->certificates));
	return replace(t, path, original, name, text) < 0 ?
		       fail_errno(err, "cannot add to %s", path) :
		       0;
}

/* The variables replace a client's built-in CAs, so a root with no bundle gets the host's. */
static int use_host_bundle(struct trust *t, struct error *err)
{
	for (size_t i = 0; i < ARRAY_LEN(bundles) && t->all.len == 0; i++) {
		AUTO_BUF struct buf text = { 0 };

		if (read_file(AT_FDCWD, bundles[i], STORE_MAX, &text) == 0)
			add_certificates(&t->all, buf_str(&text));
	}
	buf_add_str(&t->all, buf_str(t->root->certificates));
	if (write_new(t->dir, ALL, 0444, t->all.data, t->all.len) < 0)
		return fail_errno(err, "cannot write to " TRUST_DIR);
	return 0;
}

/* A store in another format is replaced by one that holds the bundle's certificates. */
static int extend_java(struct trust *t, const char *home, struct error *err)
{
	for (size_t i = 0; i < ARRAY_LEN(java_stores); i++) {
		AUTO_FREE char *path = path_join(home, java_stores[i]), *name = NULL;
		AUTO_BUF struct buf store = { 0 };
		AUTO_CLOSE int original = read_original(t, path, &store);

		if (original < 0)
			continue;
		if (!keystore_is_jks(&store))
			buf_truncate(&store, 0);
		keystore_add(&store, buf_str(store.len ? t->root->certificates : &t->all));
		name = xasprintf("cacerts%zu", t->n_written);
		if (replace(t, path, original, name, &store) < 0)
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
	if (r == 0 && t->all.len == 0)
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
	buf_free(&t.all);
	free(t.written);
	return r;
}
