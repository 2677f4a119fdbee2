/* Judges a push by its own commands. They come before the pack, which then streams past unread. */
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "gateway/git/guard.h"
#include "gateway/git/receive_pack.h"

#define SERVICE "git-receive-pack"
#define COMMANDS_MAX (1u << 20)
#define COMPRESSED_MAX (64u << 20) /* git itself never compresses a push */

static bool asks_for_refs(const struct exchange *x)
{
	return text_ends_with(buf_str(&x->request.path.loose), "/info/refs") &&
	       strstr(buf_str(&x->request.query), SERVICE);
}

/* Whatever any server might take for a push. */
static bool is_wanted(const struct exchange *x)
{
	if (x->service->git.push.n == 0)
		return false;
	if (git_guard_only_reads(&x->request))
		return asks_for_refs(x);
	return strstr(buf_str(&x->request.path.loose), "receive-pack") ||
	       strcasestr(buf_str(&x->request.query), "receive-pack") ||
	       strcasestr(fields_get(&x->request.fields, "Content-Type") ?: "", "receive-pack");
}

static bool is_for_repository(const struct exchange *x, const char *suffix)
{
	const char *path = buf_str(&x->request.path.sent) + 1;
	AUTO_FREE char *name = NULL;

	if (!text_ends_with(path, suffix))
		return false;
	name = xstrndup(path, strlen(path) - strlen(suffix));
	return git_rules_name_repository(&x->service->git, name);
}

static void on_request(struct exchange *x, void **state)
{
	const char *repository = x->service->git.repository;
	const bool reads = git_guard_only_reads(&x->request);

	if (repository && !is_for_repository(x, reads ? "/info/refs" : "/" SERVICE)) {
		AUTO_FREE char *rule = xasprintf("repository = %s", repository);
		AUTO_FREE char *why = git_guard_explain_repository(x);

		git_guard_refuse(x, rule, why);
	} else if (x->request.websocket) {
		git_guard_refuse(x, "default", "a push over a WebSocket cannot be checked");
	} else if (!reads && fields_encoding(&x->request.fields)) {
		exchange_hold_plain_body(x, COMPRESSED_MAX);
	} else if (!reads) {
		fields_remove_like(&x->request.fields,
				   (const char *const[]){ "Content-Encoding", NULL });
		exchange_hold_start(x, COMMANDS_MAX);
	}
}

/* Adds a reason for each ref. Returns why the push is refused, to be freed; or NULL. */
static char *judge(struct exchange *x, const struct push *push, struct strv *reasons)
{
	const struct strv *patterns = &x->service->git.push;
	char *why = NULL;

	for (size_t i = 0; !why && i < push->options.n; i++)
		if (!git_rules_match(patterns, PUSH_OPTION, push->options.v[i]))
			why = xasprintf("the push option \"%.200s\" is not allowed",
					push->options.v[i]);
	for (size_t i = 0; i < push->n; i++) {
		const struct ref_update *update = &push->v[i];
		const char *prefix = update->deletes ? PUSH_DELETE : "";
		AUTO_FREE char *noted = xasprintf("%s%s", prefix, update->ref);
		const bool allowed = git_rules_match(patterns, prefix, update->ref);

		git_guard_note(x, "refs", noted);
		strv_push(reasons, allowed ? "agentrun: another part of this push was refused" :
					     "agentrun: the policy does not allow this");
		if (!allowed && !why)
			why = xasprintf("%s %.200s is not allowed",
					update->deletes ? "deleting" : "pushing to", update->ref);
	}
	return why;
}

/* git shows the body of a 403 only for its first request. It does show a server's own report. */
static void answer_as_server(struct exchange *x, const struct push *push,
			     const struct strv *reasons, const char *rule, const char *why)
{
	AUTO_FREE char *shown = text_escape(why, strlen(why));
	AUTO_FREE char *message =
		xasprintf("agentrun refused this push, and sent none of it: %s\n[service %s] %s\n",
			  shown, x->service->name, rule);
	AUTO_BUF struct buf answer = { 0 };

	push_report(push, reasons, message, &answer);
	exchange_answer(x, 200, "application/x-" SERVICE "-result", answer.data, answer.len);
}

static void on_body(struct exchange *x, void **state)
{
	const size_t len = MIN(x->upload.len, COMMANDS_MAX);
	AUTO_FREE char *rule = git_guard_rule("push", &x->service->git.push), *why = NULL;
	AUTO_STRV struct strv reasons = { 0 };
	AUTO_PUSH struct push push = { 0 };
	const char *fault;

	if (git_guard_only_reads(&x->request))
		return;
	fault = push_parse(&push, cursor_of(x->upload.data, len),
			   x->upload_done && len == x->upload.len);
	why = fault ? xstrdup(fault) : judge(x, &push, &reasons);
	if (!why)
		return;
	git_guard_refuse(x, rule, why);
	if (!fault && push.wants_report)
		answer_as_server(x, &push, &reasons, rule, why);
	exchange_drain_first(x);
}

const struct exchange_hook push_guard = {
	.wanted = is_wanted,
	.request = on_request,
	.body = on_body,
};
