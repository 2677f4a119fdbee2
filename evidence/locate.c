/* Runs that may have been copied out of a state directory, perhaps on another machine. */
#include "evidence/runs.h"

#include <fcntl.h>
#include <string.h>

#include "base/json.h"
#include "evidence/signature.h"
#include "policy/policy.h"

static bool take_id(struct run *run, const char *id)
{
	if (!index_valid_id(id))
		return false;
	memcpy(run->id, id, sizeof(run->id));
	return true;
}

static bool take_id_from(struct run *run, const char *file, int format)
{
	AUTO_JSON json_t *object = NULL;

	return run_load(run, file, format, &object, NULL) == 0 &&
	       take_id(run, json_get_text(object, "run", ""));
}

/* If the directory's name is a run id, it must hold that run. Otherwise its files give the id. */
static int open_directory(struct run *out, const char *path, struct error *err)
{
	struct run run = { .path = realpath(path, NULL), .fd = -1, .lock = -1 };
	int r = 0;

	if (run.path)
		run.fd = open(run.path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (run.fd < 0)
		r = fail_errno(err, "cannot open the directory %s", path);
	else if (!take_id(&run, strrchr(run.path, '/') + 1) &&
		 !take_id_from(&run, SIGNATURE_FILE, SIGNATURE_FORMAT) &&
		 !take_id_from(&run, "run.json", RUN_FORMAT))
		r = fail(err, ENOENT, "%s is not the directory of a run: it has no valid run.json",
			 path);
	if (r < 0)
		run_close(&run);
	else
		*out = run;
	return r;
}

int run_locate(struct run *run, const char *what, struct error *err)
{
	struct state state = STATE_INIT;
	int r;

	if (*what == '/' || *what == '.')
		return open_directory(run, what, err);
	r = state_open(&state, false, err) ?: run_find(run, &state, what, err);
	state_close(&state);
	return r == -ENOENT && access(what, F_OK) == 0 ? open_directory(run, what, err) : r;
}

int run_load_policy(const struct run *run, struct policy **out, struct error *err)
{
	const char *name = signed_file_names[SIGNED_POLICY];
	AUTO_BUF struct buf text = { 0 };
	int r = run_read(run, name, &text, err);

	if (r < 0)
		return r;
	r = policy_from_text(buf_str(&text), text.len, out, err);
	if (r < 0)
		error_prefix(err, "%s/%s", run->path, name);
	return r;
}
