#include "router/dns/dns.h"

#include <search.h>
#include <string.h>

#include "base/alloc.h"

struct holders {
	struct addr addr;
	const char **names; /* the last to be looked up comes first */
	size_t count;
};

static void *by_addr;
static size_t pair_count;

static int compare(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct addr));
}

static struct holders *find(const struct addr *addr)
{
	struct holders **found = tfind(addr, &by_addr, compare);

	return found ? *found : NULL;
}

bool real_address_bind(const struct addr *addr, const char *name)
{
	struct holders *h = find(addr);
	size_t at = 0;

	while (h && at < h->count && h->names[at] != name)
		at++;
	if (!h || at == h->count) {
		if (at == REAL_ADDRESS_NAMES_MAX || pair_count == STAND_INS_MAX)
			return false;
		if (!h) {
			h = xcalloc(1, sizeof(*h));
			h->addr = *addr;
			if (!tsearch(h, &by_addr, compare))
				abort();
		}
		ARRAY_PUSH(h->names, h->count, name);
		pair_count++;
	}
	memmove(h->names + 1, h->names, at * sizeof(*h->names));
	h->names[0] = name;
	return true;
}

const char *real_address_name(const struct addr *addr, size_t n)
{
	const struct holders *h = find(addr);

	return h && n < h->count ? h->names[n] : NULL;
}
