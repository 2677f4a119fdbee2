/* agentrun doctor: can this machine run sandboxes, and if not, what to do. */
#include "launcher/doctor/doctor.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <string.h>

#include "base/install.h"
#include "base/io.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/output.h"

#define PROFILE_MAX (64 << 10)

static struct {
	bool json, apparmor;
} settings;

static const char *const health_names[] = {
	[HEALTH_OK] = "ok",
	[HEALTH_NOTE] = "note",
	[HEALTH_FAIL] = "fail",
	[HEALTH_SKIPPED] = "skipped",
};

static void print_text(const struct finding *findings, size_t count, bool ok)
{
	for (const struct finding *finding = findings; finding < findings + count; finding++) {
		AUTO_FREE char *detail = text_escape(finding->detail, strlen(finding->detail));
		int indent = printf("%-8s%-15s", health_names[finding->health], finding->check);

		printf("%s\n", detail);
		doctor_print_fix(finding, indent + 2, stdout);
	}
	printf("\n%s\n", ok ? "Sandboxes can run here." :
			      "Sandboxes cannot run here until each failure is fixed.");
}

static void print_json(const struct finding *findings, size_t count, bool ok)
{
	json_t *checks = json_array();
	AUTO_JSON json_t *report = json_pack("{si sb so}", "format", 1, "ok", ok, "checks", checks);

	for (const struct finding *finding = findings; finding < findings + count; finding++)
		json_array_append_new(checks,
				      json_pack("{ss ss so ss?}", "check", finding->check, "status",
						health_names[finding->health], "detail",
						json_from_text(finding->detail), "fix",
						finding->fix[0] ? finding->fix : NULL));
	command_print_json(report);
}

static int print_findings(bool json)
{
	struct finding findings[DOCTOR_CHECKS_MAX];
	size_t count = doctor_examine(findings);
	bool ok = true;

	for (size_t i = 0; i < count; i++)
		ok = ok && findings[i].health != HEALTH_FAIL;
	(json ? print_json : print_text)(findings, count, ok);
	return ok ? 0 : 1;
}

/* The shipped profile, with its quoted prefix replaced by ours: the tree may have been moved. */
static int print_apparmor(struct error *err)
{
	AUTO_BUF struct buf profile = { 0 };
	AUTO_FREE char *program = NULL;
	AUTO_FREE char *path = NULL;

	int r = install_path("bin/agentrun", &program, err);
	if (r == 0)
		r = install_path(INSTALL_SHARE "apparmor/agentrun", &path, err);
	if (r < 0)
		return r;
	program[strlen(program) - strlen("/bin/agentrun")] = '\0';
	if (strpbrk(program, "\"\\*?[]{}^@\n"))
		return fail(err, EINVAL,
			    "AppArmor would read %s as a pattern: install agentrun elsewhere",
			    program);
	if (read_file(AT_FDCWD, path, PROFILE_MAX, &profile) < 0)
		return fail_errno(err, "cannot read %s", path);

	const char *text = buf_str(&profile);
	const char *first = strchr(text, '"'), *last = strrchr(text, '"');
	if (first == last)
		return fail(err, EINVAL, "%s names no program: install agentrun again", path);
	printf("%.*s\"%s%s", (int)(first - text), text, program, last);
	return 0;
}

static int doctor(struct invocation *call, struct error *err)
{
	if (settings.json && settings.apparmor)
		return command_misuse(err, "give one of --json and --apparmor");
	return settings.apparmor ? print_apparmor(err) : print_findings(settings.json);
}

static const struct command_option options[] = {
	{ "json", NULL, "print the findings as JSON", .flag = &settings.json },
	{ "apparmor", NULL, "print the AppArmor profile for this copy of agentrun instead",
	  .flag = &settings.apparmor },
	{ 0 },
};

const struct command cmd_doctor = {
	"doctor",
	"",
	"Tries each kernel feature that a sandbox needs, and says how to get what is missing.\n"
	"Exits with 0 if runs can start, and 1 if not.",
	doctor,
	.options = options,
};
