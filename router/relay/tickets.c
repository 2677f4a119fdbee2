#include "router/relay/stream.h"

#include "base/cursor.h"

enum { RECORD_CHANGE_CIPHER = 20, RECORD_HANDSHAKE = 22, RECORD_DATA = 23 };

#define VERSION_MAJOR 3
#define FINISHED_AND_REQUEST 2
#define TICKETS_MAX 8

static void note_encrypted(struct tickets *tickets, enum tickets_side side, uint16_t len)
{
	if (side == TICKETS_CLIENT) {
		/* Before TLS 1.3 the client is first, and tickets are part of the handshake. */
		tickets->over = !tickets->server_encrypts;
		tickets->client_encrypted++;
	} else if (tickets->client_encrypted == 0) {
		tickets->server_encrypts = true;
	} else {
		tickets->over = tickets->count == TICKETS_MAX ||
				(tickets->count > 0 && len != tickets->len);
		tickets->len = len;
		tickets->count++;
	}
}

static void begin_record(struct tickets *tickets, enum tickets_side side)
{
	struct tickets_records *records = &tickets->records[side];
	struct cursor header = cursor_of(records->header, sizeof(records->header));
	uint8_t type, major;

	records->header_len = 0;
	if (!cursor_u8(&header, &type) || !cursor_u8(&header, &major) || !cursor_skip(&header, 1) ||
	    !cursor_be16(&header, &records->left) || major != VERSION_MAJOR)
		tickets->over = true;
	else if (type == RECORD_DATA)
		note_encrypted(tickets, side, records->left);
	else
		tickets->over = type != RECORD_HANDSHAKE && type != RECORD_CHANGE_CIPHER;
}

bool tickets_watching(const struct tickets *tickets, enum tickets_side side)
{
	return !tickets->over &&
	       (side == TICKETS_SERVER || tickets->client_encrypted < FINISHED_AND_REQUEST);
}

void tickets_feed(struct tickets *tickets, enum tickets_side side, const void *data, size_t len)
{
	struct tickets_records *records = &tickets->records[side];
	struct cursor in = cursor_of(data, len);

	while (tickets_watching(tickets, side) && cursor_left(&in) > 0) {
		size_t skip = MIN(records->left, cursor_left(&in));

		if (skip > 0 && cursor_skip(&in, skip))
			records->left -= (uint16_t)skip;
		else if (cursor_u8(&in, &records->header[records->header_len]) &&
			 ++records->header_len == sizeof(records->header))
			begin_record(tickets, side);
	}
}

bool tickets_only(const struct tickets *tickets)
{
	return !tickets->over && tickets->client_encrypted == FINISHED_AND_REQUEST;
}
