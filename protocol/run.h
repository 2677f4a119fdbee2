/* What a run leaves for its clients: two files in its directory, and an exit status. */
#pragma once

#define RECORD_FILE "audit.jsonl"
#define OUTPUT_FILE "output.log"
#define RESULT_FILE "result.json"
#define RESULT_FORMAT 1

enum {
	STATUS_ABORTED = 124,
	STATUS_FAILED = 125,
	STATUS_CANNOT_EXECUTE = 126,
	STATUS_NOT_FOUND = 127,
};
