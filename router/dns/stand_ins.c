#include "router/dns/dns.h"

#include <errno.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"

struct named {
	const char *name;
	uint32_t index;
};

/* A balanced tree: the agent picks the keys, and could pick them to collide in a hash table. */
static void *by_name;
static struct named *by_index[STAND_INS_MAX];
static uint32_t count, first = STAND_IN_FIRST;

void stand_ins_start_at(uint32_t addr)
{
	first = addr;
}

static int compare(const void *a, const void *b)
{
	return strcmp(((const struct named *)a)->name, ((const struct named *)b)->name);
}

int stand_in_assign(const char *name, struct addr *out)
{
	struct named **known = tfind(&(struct named){ .name = name }, &by_name, compare);
	struct named *entry;

	if (known) {
		*out = addr_from_v4(first + (*known)->index);
		return 0;
	}
	if (count == STAND_INS_MAX)
		return -ENOSPC;

	entry = xmalloc(sizeof(*entry));
	*entry = (struct named){ xstrdup(name), count };
	if (!tsearch(entry, &by_name, compare))
		abort();
	by_index[count++] = entry;
	*out = addr_from_v4(first + entry->index);
	return 1;
}

const char *stand_in_find(const struct addr *addr)
{
	if (!addr_is_v4(addr) || addr_to_v4(addr) - first >= count)
		return NULL;
	return by_index[addr_to_v4(addr) - first]->name;
}
