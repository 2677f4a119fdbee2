#include "policy/decide/public_suffix.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <libpsl.h>
#include <stdbool.h>
#include <string.h>

#include "base/alloc.h"
#include "base/buf.h"
#include "base/io.h"

#define LIBRARY "libpsl.so.5"
#define LIST "/usr/share/publicsuffix/public_suffix_list.dat"
#define LIST_BYTES_MAX (16U << 20)

static struct {
	bool tried;
	const psl_ctx_t *context; /* NULL unless all is loaded */
	typeof(psl_is_public_suffix) *is_suffix;
	struct buf list;
} psl;

static void load(void)
{
	void *library = dlopen(LIBRARY, RTLD_LAZY | RTLD_LOCAL);
	typeof(psl_latest) *latest = library ? dlsym(library, "psl_latest") : NULL;

	psl.tried = true;
	psl.is_suffix = library ? dlsym(library, "psl_is_public_suffix") : NULL;
	if (latest && psl.is_suffix && read_file(AT_FDCWD, LIST, LIST_BYTES_MAX, &psl.list) == 0)
		psl.context = latest(NULL);
}

/* libpsl cannot list its entries, so this looks for one in the file that it is built from. */
static bool has_entry_beneath(const char *domain)
{
	AUTO_FREE char *ending = xasprintf(".%s\n", domain);
	const char *text = buf_str(&psl.list);

	for (const char *at = text; (at = strstr(at, ending)); at++) {
		const char *before = memrchr(text, '\n', (size_t)(at - text));

		if (before && before[1] != '/')
			return true;
	}
	return false;
}

enum suffix_answer public_suffix_within(const char *domain)
{
	if (!strchr(domain, '.'))
		return SUFFIX_PUBLIC;
	if (!psl.tried)
		load();
	if (!psl.context || !psl.is_suffix)
		return SUFFIX_UNKNOWN;
	return psl.is_suffix(psl.context, domain) || has_entry_beneath(domain) ? SUFFIX_PUBLIC :
										 SUFFIX_NONE;
}
