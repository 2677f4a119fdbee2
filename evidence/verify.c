#include "evidence/signature.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

#include "base/io.h"
#include "base/json.h"
#include "base/text.h"
#include "evidence/recording.h"
#include "evidence/result.h"

#define KEY_LIST_MAX (1u << 20)

/* Each step gives 0 to go on, 1 once there is a verdict, or a negative errno. */
#define conclude(v, verdict, ...)                                                                  \
	((v)->integrity = (verdict), (void)fail(&(v)->why, 0, __VA_ARGS__), 1)

struct scan {
	struct record_head head;
	bool torn, has_exit;
};

const char *integrity_name(enum integrity integrity)
{
	static const char *const names[] = {
		[INTEGRITY_EDITED] = "edited",	     [INTEGRITY_REORDERED] = "reordered",
		[INTEGRITY_SHORTENED] = "shortened", [INTEGRITY_SWAPPED] = "swapped",
		[INTEGRITY_UNSIGNED] = "unsigned",   [INTEGRITY_UNTRUSTED] = "untrusted",
		[INTEGRITY_CRASHED] = "crashed",     [INTEGRITY_LIVE] = "live",
		[INTEGRITY_VERIFIED] = "verified",
	};

	return names[integrity];
}

static int name_fault(struct record_reader *reader, struct verification *v)
{
	uint64_t line = v->events + 1;

	switch (record_reader_fault(reader)) {
	case FAULT_FOREIGN:
		return conclude(v, INTEGRITY_SWAPPED,
				"line %" PRIu64 " of the record belongs to another run", line);
	case FAULT_MOVED:
		return conclude(v, INTEGRITY_REORDERED,
				"line %" PRIu64 " of the record is out of its place", line);
	case FAULT_MISSING:
		return conclude(v, INTEGRITY_SHORTENED,
				"event %" PRIu64 " was taken out of the record", line);
	case FAULT_UNLINKED:
		return conclude(v, INTEGRITY_EDITED,
				"line %" PRIu64 " of the record was changed, or the link to it",
				MAX(line - 1, 1));
	case FAULT_MALFORMED:
		break;
	}
	return conclude(v, INTEGRITY_EDITED, "line %" PRIu64 " of the record was changed", line);
}

static int scan_record(const struct run *run, const struct verify_request *request,
		       struct scan *scan, struct verification *v, struct error *err)
{
	struct record_reader *reader = NULL;
	struct record_entry entry;
	int r = record_reader_open(&reader, run, err);

	if (r < 0)
		return r == -ENOENT ? 0 : r;
	while ((r = record_read(reader, &entry, err)) > 0) {
		scan->has_exit = strcmp(json_get_text(entry.event, "event", ""), "exit") == 0;
		if (request->on_event)
			request->on_event(entry.event, request->arg);
	}
	scan->head = record_reader_head(reader);
	scan->torn = record_reader_torn(reader);
	v->events = scan->head.events;
	if (r == -EBADMSG)
		r = name_fault(reader, v);
	record_reader_close(reader);
	return r;
}

static int check_file(const struct run *run, const struct statement *s, enum signed_file file,
		      struct verification *v, struct error *err)
{
	static const int formats[SIGNED_FILES] = {
		[SIGNED_RUN] = RUN_FORMAT, [SIGNED_RESULT] = RESULT_FORMAT
	};
	const char *name = signed_file_names[file];
	AUTO_JSON json_t *object = NULL;
	char digest[DIGEST_SIZE];
	int r = signed_file_digest(run, file, digest, err);

	if (r == -ENOENT)
		return conclude(v, INTEGRITY_SHORTENED, "%s was signed, but is missing", name);
	if (r < 0 || strcmp(digest, s->files[file]) == 0)
		return r;
	if (run_load(run, name, formats[file], &object, NULL) == 0 &&
	    strcmp(json_get_text(object, "run", run->id), run->id) != 0)
		return conclude(v, INTEGRITY_SWAPPED, "%s belongs to another run", name);
	return conclude(v, INTEGRITY_EDITED, "%s is not the one that was signed", name);
}

static int check_end(const struct scan *scan, const struct record_head *signed_head,
		     struct verification *v)
{
	uint64_t events = signed_head->events;

	if (scan->head.events < events)
		return conclude(v, INTEGRITY_SHORTENED,
				"the record has %" PRIu64 " of the %" PRIu64
				" events that were signed",
				scan->head.events, events);
	if (scan->head.events > events || scan->torn)
		return conclude(v, INTEGRITY_EDITED,
				"the record goes on after the %" PRIu64 " events that were signed",
				events);
	if (events && strcmp(scan->head.hash, signed_head->hash) != 0)
		return conclude(v, INTEGRITY_EDITED, "the record is not the one that was signed");
	return 0;
}

static int check_recording(const struct run *run, struct verification *v, struct error *err)
{
	AUTO_JSON json_t *result = NULL;
	const char *path;
	int r = run_load(run, RESULT_FILE, RESULT_FORMAT, &result, err);

	if (r < 0)
		return r;
	path = recording_find_changed(
		run, json_object_get(json_object_get(result, "recording"), "sha256"));
	if (!path)
		return 0;
	if (faccessat(run->fd, path, F_OK, 0) < 0)
		return conclude(v, INTEGRITY_SHORTENED, "%s was signed, but is missing", path);
	return conclude(v, INTEGRITY_EDITED, "%s is not the one that was signed", path);
}

static int check_signed(const struct run *run, const struct verify_request *request,
			const struct scan *scan, struct verification *v, struct error *err)
{
	struct statement s;
	int r = signature_load(run, &s, err);

	if (r == -ENOENT)
		return conclude(v, INTEGRITY_UNSIGNED,
				"the run has a result, but its " SIGNATURE_FILE " is missing");
	if (r == -EBADMSG)
		return conclude(v, INTEGRITY_EDITED, "%s", err->text);
	if (r < 0)
		return r;
	memcpy(v->key, s.key, sizeof(v->key));
	if (strcmp(s.run, run->id) != 0)
		return conclude(v, INTEGRITY_SWAPPED, "the signature is that of run %s", s.run);
	r = check_end(scan, &s.record, v);
	for (enum signed_file file = 0; r == 0 && file < SIGNED_FILES; file++)
		r = check_file(run, &s, file, v, err);
	if (r != 0)
		return r;
	if (!strv_contains(request->keys, s.key))
		return conclude(v, INTEGRITY_UNTRUSTED,
				"it was signed by an unknown key; pass the signer's with --key");
	r = check_recording(run, v, err); /* only a trusted result may say what to read */
	if (r != 0)
		return r;
	return conclude(v, INTEGRITY_VERIFIED,
			"the record, the result and the policy are as they were signed");
}

static int judge(const struct run *run, const struct verify_request *request,
		 struct verification *v, struct error *err)
{
	enum run_status status = run_status(run); /* first: a live run may end while we read */
	bool unfinished = run_is_unfinished(run);
	struct scan scan = { 0 };
	int r = scan_record(run, request, &scan, v, err);

	if (r != 0)
		return r;
	if (status == RUN_LIVE)
		return conclude(v, INTEGRITY_LIVE,
				"the run has not ended, so it is not signed yet");
	if (status == RUN_FINISHED ||
	    (!unfinished && faccessat(run->fd, SIGNATURE_FILE, F_OK, 0) == 0))
		return check_signed(run, request, &scan, v, err);
	if (scan.has_exit && !unfinished)
		return conclude(v, INTEGRITY_UNSIGNED,
				"the record is complete, but the result and signature are missing");
	return conclude(v, INTEGRITY_CRASHED,
			"the run ended before it could sign; its record is unbroken as far as it "
			"goes, but nothing vouches for it");
}

int verify_run(const struct run *run, const struct verify_request *request,
	       struct verification *out, struct error *err)
{
	struct verification v = { 0 };
	int r = judge(run, request, &v, err);

	if (r < 0)
		return r;
	*out = v;
	return 0;
}

int trust_key(struct strv *keys, const char *key_or_file, struct error *err)
{
	AUTO_BUF struct buf text = { 0 };
	size_t before = keys->n;
	char *rest;

	if (text_after(key_or_file, PUBLIC_KEY_PREFIX))
		buf_add_str(&text, key_or_file);
	else if (read_file(AT_FDCWD, key_or_file, KEY_LIST_MAX, &text) < 0)
		return fail_errno(err, "--key: cannot read %s", key_or_file);
	for (char *line = text.len ? strtok_r(text.data, "\r\n", &rest) : NULL; line;
	     line = strtok_r(NULL, "\r\n", &rest)) {
		line += strspn(line, " \t");
		line[strcspn(line, " \t#")] = '\0';
		if (*line && !public_key_valid(line))
			goto malformed;
		if (*line)
			strv_push(keys, line);
	}
	if (keys->n > before)
		return 0;
malformed:
	return fail(err, EINVAL,
		    "--key %.100s: expected " PUBLIC_KEY_PREFIX " and 64 hex digits, "
		    "as agentrun verify --public-key prints",
		    key_or_file);
}

int trust_own_keys(struct strv *keys, bool create, struct error *err)
{
	struct state state = STATE_INIT;
	struct stored_key *own = NULL, first;
	char text[PUBLIC_KEY_SIZE];
	size_t n = 0;
	int r = state_open(&state, create, err);

	if (r == -ENOENT && !create)
		return 0;
	if (r == 0 && create)
		r = keys_current(&state, KEY_RECORD, &first, err);
	explicit_bzero(&first, sizeof(first));
	r = r ?: keys_list(&state, KEY_RECORD, &own, &n, err);
	for (size_t i = 0; i < n; i++) {
		public_key_of(&own[i], text);
		strv_push(keys, text);
	}
	keys_free(own, n);
	state_close(&state);
	return r;
}
