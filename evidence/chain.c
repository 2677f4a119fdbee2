#include "evidence/record.h"

#include <string.h>

#include "base/sha256.h"

struct record_head chain_start(void)
{
	struct record_head head = { 0 };

	memset(head.hash, '0', RECORD_HASH_LEN);
	return head;
}

void chain_advance(struct record_head *head, const char *line, size_t len)
{
	sha256_hex(line, len, head->hash);
	head->events++;
}
