#include "gateway/recording/private.h"

#include <string.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "router/audit.h"

/* A JSON body up to this size may have its keys in any order. */
#define SMALL_MAX (64u << 10)
/* Past this, a body is neither decompressed nor searched for dates. */
#define STABLE_MAX (64u << 20)

/* The headers that choose among answers. No other is kept, so none can leak a credential. */
static const char *const choosing_fields[] = { "Accept", "Range", "If-None-Match", "Git-Protocol" };

static bool is_secret_name(const char *name, size_t len)
{
	static const char *const parts[] = {
		"token", "key", "secret", "sig", "pass", "credential"
	};
	AUTO_FREE char *copy = xstrndup(name, len);

	for (size_t i = 0; i < ARRAY_LEN(parts); i++)
		if (strcasestr(copy, parts[i]))
			return true;
	return false;
}

static void add_line(struct buf *out, const struct exchange *x, bool secrets)
{
	char target[AUDIT_TARGET_MAX];

	buf_printf(out, "%s %s%s", x->request.websocket ? METHOD_WEBSOCKET : x->request.method,
		   audit_target(&x->target, target), buf_str(&x->request.path.sent));
	for (const char *at = buf_str(&x->request.query); *at;) {
		size_t len = 1 + strcspn(at + 1, "&"), name = 1 + strcspn(at + 1, "=&");

		if (secrets || name == len || !is_secret_name(at, name))
			buf_add(out, at, len);
		else
			buf_printf(out, "%.*s=*", (int)name, at);
		at += len;
	}
}

char *fingerprint_line(const struct exchange *x)
{
	struct buf line = { 0 };

	add_line(&line, x, false);
	return buf_take(&line);
}

static void add_head(struct buf *out, const struct exchange *x, bool secrets)
{
	add_line(out, x, secrets);
	for (size_t i = 0; i < ARRAY_LEN(choosing_fields); i++) {
		const char *value = fields_get(&x->request.fields, choosing_fields[i]);

		if (value)
			buf_printf(out, "\n%s: %s", choosing_fields[i], value);
	}
	buf_add_str(out, "\n\n");
}

static void add_stable(struct fingerprint *fp, const char *data, size_t len)
{
	buf_truncate(&fp->piece, 0);
	volatile_filter_feed(&fp->volatile_filter, data, len, &fp->piece);
	sha256_add(&fp->hashes[FINGERPRINT_STABLE], fp->piece.data, fp->piece.len);
	buf_add(&fp->text, buf_str(&fp->piece),
		MIN(fp->piece.len, FINGERPRINT_TEXT_MAX - fp->text.len));
}

void fingerprint_start(struct fingerprint *fp, const struct exchange *x)
{
	const char *encoding = fields_get(&x->request.fields, "Content-Encoding");
	const char *type = fields_get(&x->request.fields, "Content-Type");
	AUTO_BUF struct buf head = { 0 }, shown = { 0 };

	*fp = (struct fingerprint){ .decompressor = encoding ? decompress_new(encoding) : NULL,
				    .volatile_filter.keep_digests = true };
	for (size_t i = 0; i < FINGERPRINT_KINDS; i++)
		sha256_init(&fp->hashes[i]);
	add_head(&head, x, true);
	sha256_add(&fp->hashes[FINGERPRINT_EXACT], head.data, head.len);
	sha256_add(&fp->hashes[FINGERPRINT_HEAD], head.data, head.len);
	add_stable(fp, head.data, head.len);

	/* The hashes cover the query as it was sent. The text is stored, so it has no secret. */
	add_head(&shown, x, false);
	buf_truncate(&fp->text, 0);
	volatile_filter_feed(&fp->volatile_filter, shown.data, shown.len, &fp->text);
	fp->volatile_filter.keep_digests = type && text_after(type, "application/x-git-");
}

static void add_decoded(struct fingerprint *fp, const char *data, size_t len)
{
	fp->size += len;
	if (fp->size <= SMALL_MAX) {
		buf_add(&fp->small, data, len);
		return;
	}
	if (fp->small.len > 0)
		add_stable(fp, fp->small.data, fp->small.len);
	buf_free(&fp->small);
	if (len > 0)
		add_stable(fp, data, len);
}

void fingerprint_add(struct fingerprint *fp, const char *data, size_t len)
{
	struct cursor piece;

	sha256_add(&fp->hashes[FINGERPRINT_EXACT], data, len);
	if (fp->size > STABLE_MAX) {
		sha256_add(&fp->hashes[FINGERPRINT_STABLE], data, len);
		return;
	}
	if (!fp->decompressor) {
		add_decoded(fp, data, len);
		return;
	}
	decompress_add(fp->decompressor, data, len);
	while (decompress_busy(fp->decompressor)) {
		if (fp->size > STABLE_MAX || !decompress_next(fp->decompressor, &piece)) {
			fp->size = STABLE_MAX + 1;
			sha256_add(&fp->hashes[FINGERPRINT_STABLE], data, len);
			return;
		}
		add_decoded(fp, (const char *)piece.at, cursor_left(&piece));
	}
}

/* Parallel JSON-RPC calls get their ids in any order. */
static void add_small(struct fingerprint *fp)
{
	AUTO_JSON json_t *body =
		json_loadb(fp->small.data, fp->small.len, JSON_REJECT_DUPLICATES, NULL);
	AUTO_FREE char *sorted = NULL;

	if (json_object_get(body, "jsonrpc") && json_object_get(body, "method")) {
		fp->rpc_id = json_incref(json_object_get(body, "id"));
		json_object_del(body, "id");
		json_object_del(json_object_get(json_object_get(body, "params"), "_meta"),
				"progressToken");
	}
	sorted = body ? json_dumps(body, JSON_COMPACT | JSON_SORT_KEYS) : NULL;
	add_stable(fp, sorted ?: fp->small.data, sorted ? strlen(sorted) : fp->small.len);
}

void fingerprint_of_head(const struct fingerprint *fp, char out[static SHA256_HEX + 1])
{
	struct sha256 copy = fp->hashes[FINGERPRINT_HEAD];

	sha256_finish_hex(&copy, out);
}

void fingerprint_finish(struct fingerprint *fp)
{
	if (fp->small.len > 0)
		add_small(fp);
	add_stable(fp, "", 0);
	for (size_t i = 0; i < FINGERPRINT_KINDS; i++)
		sha256_finish_hex(&fp->hashes[i], fp->digests[i]);
}

void fingerprint_free(struct fingerprint *fp)
{
	decompress_free(fp->decompressor);
	json_decref(fp->rpc_id);
	buf_free(&fp->text);
	buf_free(&fp->small);
	buf_free(&fp->piece);
}
