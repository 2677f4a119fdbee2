/*
 * After the line "agentrun-owners 1", each entry has its uid, its gid, its type and mode in octal,
 * security.capability in hex or "-", its path and a NUL, as in "0 42 100640 - etc/shadow".
 */
#include "store/image/owners.h"

#include <fcntl.h>
#include <string.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/text.h"
#include "base/tree_entry.h"

#define HEADING "agentrun-owners 1\n"
#define TEXT_MAX (1U << 30)

void owners_format(struct buf *text, const struct owner *owner)
{
	if (!text->len)
		buf_add_str(text, HEADING);
	buf_printf(text, "%u %u %o %s", owner->uid, owner->gid, owner->mode,
		   owner->caps_len ? "" : "-");
	for (size_t i = 0; i < owner->caps_len; i++)
		buf_printf(text, "%02x", owner->caps[i]);
	buf_printf(text, " %s", owner->path);
	buf_add_char(text, '\0');
}

static bool take_number(const char **at, int base, uint32_t max, uint32_t *out)
{
	char *end;
	unsigned long long number = strtoull(*at, &end, base);

	if (!ascii_is_digit(**at) || *end != ' ' || number > max)
		return false;
	*at = end + 1;
	*out = (uint32_t)number;
	return true;
}

static bool take_caps(const char **at, struct owner *owner)
{
	const char *hex = *at + (**at == '-');

	for (; ascii_hex_value(hex[0]) >= 0 && ascii_hex_value(hex[1]) >= 0; hex += 2) {
		if (owner->caps_len == OWNER_CAPS_MAX)
			return false;
		owner->caps[owner->caps_len++] =
			(uint8_t)(ascii_hex_value(hex[0]) * 16 + ascii_hex_value(hex[1]));
	}
	*at = hex + 1;
	return *hex == ' ';
}

static bool is_clean(const char *path)
{
	for (size_t len;; path += len + 1) {
		len = strcspn(path, "/");
		if (len <= 2 && strspn(path, ".") == len)
			return false;
		if (!path[len])
			return true;
	}
}

static bool parse_entry(const char *at, struct owner *owner)
{
	if (!take_number(&at, 10, UINT32_MAX - 1, &owner->uid) ||
	    !take_number(&at, 10, UINT32_MAX - 1, &owner->gid) ||
	    !take_number(&at, 8, S_IFMT | ALLPERMS, &owner->mode) || !take_caps(&at, owner))
		return false;
	owner->path = at;
	return is_clean(at);
}

int owners_parse(struct owners *owners, struct error *err)
{
	const char *text = buf_str(&owners->text), *end = text + owners->text.len;
	const char *at = text_after(text, HEADING);

	if (!at)
		return fail(err, EPROTO, "its list of owners is damaged, or from a newer agentrun");
	for (; at < end; at += strlen(at) + 1) {
		struct owner owner = { 0 };

		if (at + strlen(at) == end || !parse_entry(at, &owner) ||
		    (owners->n && strcmp(owners->v[owners->n - 1].path, owner.path) >= 0))
			return fail(err, EBADMSG, "entry %zu of its list of owners is damaged",
				    owners->n + 1);
		ARRAY_PUSH(owners->v, owners->n, owner);
	}
	return 0;
}

int owners_load(struct owners *owners, const struct snapshot *image, struct error *err)
{
	AUTO_CLOSE int tree = kernel_open(AT_FDCWD, image->tree, O_PATH | O_DIRECTORY, 0);
	AUTO_ENTRY struct node file = ENTRY_INIT;
	int r = tree < 0 ? tree : entry_find(&file, tree, IMAGE_OWNERS, false);

	if (r == -ENOENT && tree >= 0)
		return 0;
	r = r ?: entry_read(&file, TEXT_MAX, &owners->text);
	r = r < 0 ? fail(err, -r, "cannot read its list of owners: %s", strerror(-r)) :
		    owners_parse(owners, err);
	if (r < 0)
		error_prefix(err, "image %s", image->digest);
	return r;
}

static int compare_path(const void *path, const void *owner)
{
	return strcmp(path, ((const struct owner *)owner)->path);
}

const struct owner *owners_find(const struct owners *owners, const char *path)
{
	return owners->n ? bsearch(path, owners->v, owners->n, sizeof(*owners->v), compare_path) :
			   NULL;
}

void owners_free(struct owners *owners)
{
	free(owners->v);
	buf_free(&owners->text);
	*owners = (struct owners){ 0 };
}
