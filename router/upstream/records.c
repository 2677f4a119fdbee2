/* SRV and TXT records. Each is taken apart and written anew, so nothing else of a reply passes. */
#include <ares.h>
#include <string.h>

#include "base/alloc.h"
#include "router/dns/message.h"
#include "router/upstream/private.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations" /* c-ares 1.18 has no other parser */

static struct buf *add_record(struct resolved_records *out)
{
	ARRAY_PUSH(out->v, out->count, (struct buf){ 0 });
	return &out->v[out->count - 1];
}

static int read_srv(const unsigned char *reply, int len, struct resolved_records *out)
{
	struct ares_srv_reply *first = NULL;
	int status = ares_parse_srv_reply(reply, len, &first);

	for (const struct ares_srv_reply *srv = first; srv; srv = srv->next) {
		const uint16_t numbers[] = { htons(srv->priority), htons(srv->weight),
					     htons(srv->port) };
		char host[NAME_TEXT_MAX] = "";
		uint8_t wire[DNS_NAME_MAX];
		struct buf *record;

		/* The root, which says that there is no such service, is empty. */
		if (srv->host[0] && !name_normalise(srv->host, strlen(srv->host), host))
			continue;
		record = add_record(out);
		buf_add(record, numbers, sizeof(numbers));
		buf_add(record, wire, dns_encode_name(host, wire));
	}
	ares_free_data(first);
	return status;
}

static int read_txt(const unsigned char *reply, int len, struct resolved_records *out)
{
	struct ares_txt_ext *first = NULL;
	struct buf *record = NULL;
	int status = ares_parse_txt_reply_ext(reply, len, &first);

	for (const struct ares_txt_ext *txt = first; txt; txt = txt->next) {
		if (txt->record_start || !record)
			record = add_record(out);
		buf_add_char(record, (char)txt->length);
		buf_add(record, txt->txt, txt->length);
	}
	ares_free_data(first);
	return status;
}

int records_parse(uint16_t type, const unsigned char *reply, int len, struct resolved_records *out)
{
	return (type == DNS_TYPE_SRV ? read_srv : read_txt)(reply, len, out);
}

void records_free(struct resolved_records *records)
{
	for (size_t i = 0; i < records->count; i++)
		buf_free(&records->v[i]);
	free(records->v);
}
