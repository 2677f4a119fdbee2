/* The policy files that make Chromium and Firefox trust a certificate. */
#include <string.h>

#include "base/alloc.h"
#include "base/io.h"
#include "overlay/trust/private.h"
#include "overlay/trust/trust.h"

static int write_chromium_policy(int dir, const char *pem)
{
	AUTO_BUF struct buf json = { 0 };
	const char *comma = "";
	size_t len;

	buf_add_str(&json, "{\"CACertificates\": [");
	for (const char *body; (body = pem_next(&pem, &len)); comma = ", ") {
		buf_printf(&json, "%s\"", comma);
		for (size_t i = 0; i < len; i++)
			if (body[i] > ' ')
				buf_add(&json, &body[i], 1);
		buf_add_str(&json, "\"");
	}
	buf_add_str(&json, "]}\n");
	return write_new(dir, CHROMIUM_POLICY, 0444, json.data, json.len);
}

/* Firefox takes one certificate from each file. */
static int write_firefox_policy(int dir, const char *pem)
{
	AUTO_BUF struct buf json = { 0 };
	size_t len, count = 0;

	buf_add_str(&json, "{\"policies\": {\"Certificates\": {\"Install\": [");
	for (const char *body; (body = pem_next(&pem, &len)); count++) {
		AUTO_FREE char *name = xasprintf("firefox%zu.pem", count);
		AUTO_FREE char *text = xasprintf(PEM_BEGIN "%.*s" PEM_END "\n", (int)len, body);

		if (write_new(dir, name, 0444, text, strlen(text)) < 0)
			return -errno;
		buf_printf(&json, "%s\"" TRUST_DIR "/%s\"", count ? ", " : "", name);
	}
	buf_add_str(&json, "]}}}\n");
	return write_new(dir, FIREFOX_POLICY, 0444, json.data, json.len);
}

int browsers_write_policies(int dir, const char *pem)
{
	return write_chromium_policy(dir, pem) ?: write_firefox_policy(dir, pem);
}
