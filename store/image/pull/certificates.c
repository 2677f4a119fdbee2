/* The folders of containers-certs.d(5): *.crt are CAs, and NAME.cert with NAME.key is a client. */
#include <string.h>

#include "base/alloc.h"
#include "base/ca_bundles.h"
#include "base/json.h"
#include "store/image/pull/settings.h"

static int add_file(const char *path, struct buf *text, struct error *err)
{
	int r = settings_read(path, text, err);

	buf_add_char(text, '\n');
	return r;
}

static int add_system_bundle(struct buf *ca, struct error *err)
{
	const char *chosen = getenv("SSL_CERT_FILE");
	AUTO_FREE char *folders = xstrdup(getenv("SSL_CERT_DIR") ?: "");
	AUTO_STRV struct strv paths = { 0 };

	for (char *rest = folders, *folder; (folder = strsep(&rest, ":"));)
		settings_list(*folder ? folder : NULL, ".0", &paths);
	for (size_t i = 0; i < paths.n; i++)
		(void)add_file(paths.v[i], ca, NULL);
	if (chosen && *chosen)
		return add_file(chosen, ca, err);
	for (size_t i = 0; i < ARRAY_LEN(bundles); i++)
		if (add_file(bundles[i], ca, NULL) == 0)
			break;
	return 0;
}

static int take_client(const char *path, json_t *settings, struct error *err)
{
	AUTO_FREE char *key_path =
		xasprintf("%.*s.key", (int)(strlen(path) - strlen(".cert")), path);
	AUTO_BUF struct buf certificate = { 0 }, key = { 0 };
	int r = add_file(path, &certificate, err) ?: add_file(key_path, &key, err);

	json_object_set_new(settings, "certificate", json_from_text(buf_str(&certificate)));
	json_object_set_new(settings, "key", json_from_text(buf_str(&key)));
	return r;
}

int certificates_find(const struct source *source, json_t *settings, struct error *err)
{
	AUTO_FREE char *podman = settings_config_path("containers/certs.d");
	AUTO_FREE char *rootless = settings_config_path("docker/certs.d");
	AUTO_FREE char *desktop = settings_path("HOME", ".docker/certs.d");
	const char *const tops[] = { podman, rootless, desktop, "/etc/containers/certs.d",
				     "/etc/docker/certs.d" };
	AUTO_STRV struct strv authorities = { 0 }, clients = { 0 };
	AUTO_BUF struct buf ca = { 0 };
	int r = add_system_bundle(&ca, err);

	for (size_t i = 0; i < ARRAY_LEN(tops); i++) {
		AUTO_FREE char *folder = tops[i] ? xasprintf("%s/%s", tops[i], source->host) : NULL;

		settings_list(folder, ".crt", &authorities);
		settings_list(folder, ".cert", &clients);
	}
	for (size_t i = 0; r == 0 && i < authorities.n; i++)
		r = add_file(authorities.v[i], &ca, err);
	json_object_set_new(settings, "ca", json_from_text(buf_str(&ca)));
	return r == 0 && clients.n ? take_client(clients.v[0], settings, err) : r;
}
