/*
 * What a pull reads, besides layers. The input is tried whole as each kind of text, and then as a
 * registry: each line is a document, in which $0 to $9 are the digests of those so far, and the
 * last is what the tag stands for.
 */
#include <pthread.h>

#include "base/io.h"
#include "base/json.h"
#include "base/msg.h"
#include "base/text.h"
#include "store/image/layer/flat.h"
#include "store/image/pull/fetch/challenge.h"
#include "store/image/pull/manifest.h"
#include "tests/fuzz/fuzz.h"

#define DOCUMENTS 10

struct registry {
	struct buf documents[DOCUMENTS];
	char digests[DOCUMENTS][DIGEST_SIZE];
	size_t n;
	int channel;
};

/* Its parts go into a URL as they are, and both of its spellings mean the same. */
static void try_reference(const char *text)
{
	AUTO_REFERENCE struct reference reference = { 0 }, again = { 0 };
	AUTO_FREE char *full = NULL, *familiar = NULL, *full_again = NULL;

	if (reference_parse(&reference, text, NULL) < 0 || strlen(text) > 200)
		return;
	full = reference_format(&reference, true);
	familiar = reference_format(&reference, false);
	require(!strpbrk(full, " \r\n?#%\\") && !strstr(full, "/../") && !strstr(full, "//"));
	require(reference_parse(&again, familiar, NULL) == 0);
	full_again = reference_format(&again, true);
	require_same_text(full, full_again);
}

static void try_login(const char *text)
{
	const struct source source = { .host = "a.test", .repository = "b/c" };
	AUTO_JSON json_t *file = json_loads(text, 0, NULL), *login = json_object();
	AUTO_JSON json_t *registries = json_array();
	AUTO_CHALLENGE struct challenge challenge = { 0 };
	AUTO_FREE char *token = challenge_token(TEXT(text)), *reason = challenge_reason(TEXT(text));
	const char *helper = NULL;

	challenge_parse(&challenge, text);
	require(challenge.bearer || !challenge.realm);
	require(!token || !strpbrk(token, "\r\n "));
	require(strlen(reason) < ERROR_TEXT_MAX / 2);
	if (login_parse(file, &source, login, &helper, NULL) == 0)
		require(!helper || !strchr(helper, '/'));
	(void)!registries_conf_parse(text, registries, NULL);
}

static void require_inside(const char *path)
{
	AUTO_FREE char *framed = xasprintf("/%s/", path);

	require(!strstr(framed, "/../") && !strstr(framed, "/./") && !strstr(framed, "//"));
}

static void try_stored_lists(const char *data, size_t len)
{
	AUTO_OWNERS struct owners owners = { 0 };
	AUTO_LAYER struct layer layer = LAYER_INIT;
	AUTO_FLAT struct flat flat = { 0 };

	buf_add(&owners.text, data, len);
	if (owners_parse(&owners, NULL) == 0) {
		for (size_t i = 0; i < owners.n; i++) {
			require_inside(owners.v[i].path);
			require(owners_find(&owners, owners.v[i].path) == &owners.v[i]);
		}
	}
	if (layer_list_parse(&layer, data, len, NULL) == 0 &&
	    flat_build(&flat, (struct layer *[]){ &layer }, 1, NULL) == 0)
		for (size_t i = 0; i < flat.n; i++)
			require_inside(flat.v[i].path);
}

static void add_document(struct registry *registry, const char *line)
{
	struct buf *document = &registry->documents[registry->n];

	for (; *line; line++) {
		if (*line == '$' && ascii_is_digit(line[1]))
			buf_add_str(document, registry->digests[*++line - '0']);
		else
			buf_add_char(document, *line);
	}
	digest_bytes(buf_str(document), document->len, registry->digests[registry->n++]);
}

static void *serve(void *arg)
{
	const struct registry *registry = arg;
	AUTO_FREE struct msg *msg = xmalloc(sizeof(*msg));

	while (msg_recv(registry->channel, msg) == 0) {
		const char *path = (const char *)msg->data + offsetof(struct fetch_request, path);
		const char *name = strchr(path, '/') + 1;
		size_t i = 0;

		require(strcmp(name, "latest") == 0 || digest_is_valid(name));
		while (i + 1 < registry->n && strcmp(registry->digests[i], name) != 0)
			i++;
		require(write_all(msg->fds[0], registry->documents[i].data,
				  registry->documents[i].len) == 0);
		msg_close_fds(msg);
		require(msg_send(registry->channel, FETCH_DONE, NULL, 0, NULL, 0) == 0);
	}
	return NULL;
}

static void try_registry(struct cursor in)
{
	AUTO_REMOTE_IMAGE struct remote_image image = { 0 };
	struct registry registry = { 0 };
	struct error err;
	pthread_t thread;
	int pair[2];

	while (cursor_left(&in) && registry.n < DOCUMENTS) {
		AUTO_FREE char *line = fuzz_line(&in);

		add_document(&registry, line);
	}
	require(msg_pair(pair) == 0);
	registry.channel = pair[1];
	require(pthread_create(&thread, NULL, serve, &registry) == 0);
	if (manifest_resolve(&image, pair[0], &(struct reference){ .tag = "latest" },
			     &(struct platform){ .architecture = "amd64" }, &err) == 0) {
		require(json_array_size(image.layers) == json_array_size(image.digests));
		for (size_t i = 0; i < json_array_size(image.layers); i++)
			require(digest_is_valid(
				json_get_text(json_array_get(image.layers, i), "digest", "")));
	}
	close(pair[0]);
	pthread_join(thread, NULL);
	close(pair[1]);
	for (size_t i = 0; i < registry.n; i++)
		buf_free(&registry.documents[i]);
}

void fuzz(const char *data, size_t len)
{
	AUTO_FREE char *text = xstrndup(data, len);

	try_reference(text);
	try_login(text);
	try_stored_lists(data, len);
	if (len && *data == '{')
		try_registry(cursor_of(data, len));
}
