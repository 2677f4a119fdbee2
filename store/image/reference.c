#include "store/image/reference.h"

#include <string.h>

#include "base/alloc.h"
#include "base/buf.h"
#include "base/text.h"
#include "store/digest.h"

#define LOWER "abcdefghijklmnopqrstuvwxyz0123456789"
#define UPPER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define NAME_LEN_MAX 255
#define TAG_LEN_MAX 128
#define OFFICIAL "library/"

bool reference_is_registry(const char *text)
{
	size_t len = strspn(text, LOWER UPPER ".-");
	uint64_t port;

	if (*text == '[') {
		len = 1 + strspn(text + 1, "0123456789abcdefABCDEF:");
		if (text[len++] != ']')
			return false;
	} else if (!ascii_is_alnum(*text)) {
		return false;
	}
	return len <= NAME_LEN_MAX &&
	       (!text[len] || (text[len] == ':' && text_to_u64(text + len + 1, UINT16_MAX, &port)));
}

/* Words, each joined to the next by "/", ".", "_", "__" or dashes. */
bool reference_is_repository(const char *text)
{
	if (strlen(text) > NAME_LEN_MAX)
		return false;
	for (size_t len; (len = strspn(text, LOWER));) {
		text += len;
		if (!*text)
			return true;
		text += strchr("/.", *text) ? 1 : MIN(strspn(text, "_"), 2) ?: strspn(text, "-");
	}
	return false;
}

static bool is_tag(const char *text)
{
	size_t len = strspn(text, LOWER UPPER "_.-");

	return len && len <= TAG_LEN_MAX && !text[len] && !strchr(".-", *text);
}

const char *reference_usual_registry(const char *registry)
{
	return strcmp(registry, "index.docker.io") == 0 ||
			       strcmp(registry, "registry-1.docker.io") == 0 ?
		       DOCKER_HUB :
		       registry;
}

/* Ends `text` at the separator, and returns what followed it; NULL if there is none. */
static char *cut(char *text, char separator)
{
	strsep(&text, (char[]){ separator, '\0' });
	return text;
}

static bool starts_with_registry(const char *text)
{
	size_t len = strcspn(text, "/");

	return text[len] && (strcspn(text, ".:" UPPER) < len || text_after(text, "localhost/"));
}

int reference_parse(struct reference *reference, const char *text, struct error *err)
{
	AUTO_FREE char *copy = xstrdup(text);
	char *digest = cut(copy, '@');
	char *repository = starts_with_registry(copy) ? cut(copy, '/') : copy;
	const char *registry = repository == copy ? DOCKER_HUB : reference_usual_registry(copy);
	const char *tag = cut(repository, ':'), *problem = NULL;
	const bool official = strcmp(registry, DOCKER_HUB) == 0 && !strchr(repository, '/');

	if (strstr(text, "://"))
		problem = "leave out the part up to ://";
	else if (!reference_is_registry(registry))
		problem = "its registry is not HOST or HOST:PORT";
	else if (!reference_is_repository(repository))
		problem = "a repository has lower-case letters and digits, joined by / . _ or -";
	else if (tag && !is_tag(tag))
		problem = "a tag has up to 128 letters, digits, '_', '.' and '-'";
	else if (digest && !digest_is_valid(digest))
		problem = "a digest is sha256: and 64 hex digits";
	if (problem)
		return fail(err, EINVAL, "'%.300s' does not name an image: %s", text, problem);
	*reference = (struct reference){
		.registry = xstrdup(registry),
		.repository = xasprintf("%s%s", official ? OFFICIAL : "", repository),
		.tag = tag || !digest ? xstrdup(tag ?: "latest") : NULL,
		.digest = digest ? xstrdup(digest) : NULL,
	};
	return 0;
}

char *reference_format(const struct reference *reference, bool full)
{
	const char *bare = text_after(reference->repository, OFFICIAL);
	struct buf text = { 0 };

	if (full || strcmp(reference->registry, DOCKER_HUB) != 0 ||
	    starts_with_registry(reference->repository))
		buf_printf(&text, "%s/%s", reference->registry, reference->repository);
	else
		buf_add_str(&text, bare && !strchr(bare, '/') ? bare : reference->repository);
	if (reference->tag)
		buf_printf(&text, ":%s", reference->tag);
	if (reference->digest)
		buf_printf(&text, "@%s", reference->digest);
	return buf_take(&text);
}

void reference_free(struct reference *reference)
{
	free(reference->registry);
	free(reference->repository);
	free(reference->tag);
	free(reference->digest);
	*reference = (struct reference){ 0 };
}
