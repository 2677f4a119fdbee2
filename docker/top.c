/* GET /containers/ID/top, in the columns of `ps -ef` or `ps aux`. The ids are those inside. */
#include <string.h>
#include <sys/sysinfo.h>
#include <time.h>

#include "base/alloc.h"
#include "base/cursor.h"
#include "base/text.h"
#include "docker/container.h"
#include "docker/resource.h"

#define TIMEOUT_MS 20000

/* Of /proc/PID/stat, counted from the first number after the state. */
enum { PARENT, TERMINAL = 3, USER_TIME = 10, SYSTEM_TIME, STARTED = 18, SIZE, RESIDENT, NUMBERS };

static json_t *row_of(const char *uid, const char *stat, const char *command, bool bsd)
{
	const char *name = strchr(stat, '('), *after = strrchr(stat, ')');
	const double ticks = (double)sysconf(_SC_CLK_TCK), page = (double)getpagesize();
	AUTO_JSON json_t *user = NULL, *pid = NULL, *tty = NULL, *words = NULL;
	double n[NUMBERS], age, used;
	struct sysinfo machine;
	char began[16] = "", *at;
	struct tm parts;
	time_t when;

	if (!name || !after || after < name || strlen(after) < strlen(") S "))
		return NULL;
	at = (char *)after + strlen(") S");
	for (int i = 0; i < NUMBERS; i++)
		n[i] = (double)(strtoull(at, &at, 10) & ((UINT64_C(1) << 48) - 1));
	sysinfo(&machine);
	age = MAX((double)machine.uptime - n[STARTED] / ticks, 1);
	used = (n[USER_TIME] + n[SYSTEM_TIME]) / ticks;
	when = time(NULL) - (time_t)age;
	(void)strftime(began, sizeof(began), "%H:%M", localtime_r(&when, &parts));
	user = json_from_text(strcmp(uid, "0") == 0 ? "root" : uid);
	pid = json_from_bytes(stat, strcspn(stat, " "));
	tty = n[TERMINAL] ? json_sprintf("pts/%d", (int)((uint64_t)n[TERMINAL] & 0xff)) :
			    json_string("?");
	words = *command ? json_from_text(command) :
			   json_from_bytes(name, (size_t)(after - name) + 1);
	if (!bsd)
		return json_pack("[OOoosOoO]", user, pid, json_sprintf("%.0f", n[PARENT]),
				 json_sprintf("%.0f", 100 * used / age), began, tty,
				 json_sprintf("%02ld:%02ld:%02ld", (long)used / 3600,
					      (long)used / 60 % 60, (long)used % 60),
				 words);
	return json_pack(
		"[OOooooOosoO]", user, pid, json_sprintf("%.1f", 100 * used / age),
		json_sprintf("%.1f", 100 * n[RESIDENT] * page /
					     ((double)machine.totalram * machine.mem_unit)),
		json_sprintf("%.0f", n[SIZE] / 1024),
		json_sprintf("%.0f", n[RESIDENT] * page / 1024), tty, json_from_bytes(after + 2, 1),
		began, json_sprintf("%ld:%02ld", (long)used / 60, (long)used % 60), words);
}

static int top(struct request *request, struct container *c, struct error *err)
{
	const struct agentrun_command command = { sizeof(command), (const char *[]){ "all", NULL },
						  .timeout_ms = TIMEOUT_MS };
	const char *style = query_text(request, "ps_args", "-ef"), *uid, *stat, *words;
	const bool bsd = strchr(style, 'u');
	AUTO_RESULT struct agentrun_result result = { 0 };
	struct cursor in;
	json_t *rows;
	int r;

	if (style[strspn(style, "-efauxw")])
		return fail(err, ENOSYS,
			    "agentrun serves top with the arguments -ef or aux, not %s", style);
	r = container_check_running(c, err) ?:
		    container_operate(c, "processes", &command, &result, err);
	if (r < 0)
		return r;
	rows = json_array();
	for (in = cursor_of(result.out, result.out_len);
	     cursor_string(&in, &uid) && cursor_string(&in, &stat) && cursor_string(&in, &words);)
		json_array_append_new(rows, row_of(uid, stat, words, bsd));
	return reply_json(
		request, 200,
		json_pack("{so so}", "Titles",
			  json_from_argv(bsd ? (char *[]){ "USER", "PID", "%CPU", "%MEM", "VSZ",
							   "RSS", "TTY", "STAT", "START", "TIME",
							   "COMMAND", NULL } :
					       (char *[]){ "UID", "PID", "PPID", "C", "STIME",
							   "TTY", "TIME", "CMD", NULL }),
			  "Processes", rows));
}

static const struct api_route routes[] = { { "GET", "/containers/*/top", .on_container = top },
					   { 0 } };

const struct resource top_resource = { .routes = routes };
