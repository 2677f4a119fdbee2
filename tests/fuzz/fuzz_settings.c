/* Other programs' settings, as `pair` reads them. */
#include "base/json.h"
#include "cli/pair/document.h"
#include "cli/pair/maven.h"
#include "cli/pair/scrub.h"
#include "tests/fuzz/fuzz.h"

static void try_format(const char *text, enum document_format format)
{
	AUTO_JSON json_t *document = NULL, *again = NULL;
	AUTO_BUF struct buf written = { 0 };
	AUTO_STRV struct strv keys = { 0 };
	struct error err = { "" };

	if (document_parse(text, format, &document, &err) < 0) {
		require(err.text[0]);
		return;
	}
	document_write(&written, document, format);
	/* Inline tables count deeper than headers, so the deepest may be refused. */
	if (format == DOCUMENT_TOML && document_parse(written.data, format, &again, &err) == 0)
		require(json_equal(document, again));
	scrub(document, &keys);
	document_keep(document, (const char *const[]){ "*/a", NULL });
}

/* A URL would be looked up. */
static void try_maven(char *text)
{
	AUTO_BUF struct buf written = { 0 };

	for (char *colon = text; (colon = strchr(colon, ':'));)
		*colon = '_';
	if (!strstr(text, "${"))
		(void)maven_carry(&(struct index_set){ 0 }, text, &written);
}

void fuzz(const char *data, size_t len)
{
	AUTO_FREE char *text = xstrndup(data, len);

	for (enum document_format format = DOCUMENT_JSON; format <= DOCUMENT_INI; format++)
		try_format(text, format);
	try_maven(text);
}
