/* The hook that guards model services: check.c judges a request, and meter.c reads the reply. */
#include <inttypes.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "gateway/exchange/exchange.h"
#include "gateway/model/call.h"
#include "gateway/model/grammar.h"
#include "router/router.h"
#include "router/sniff/unguarded.h"

#define ADVISED_PATH_MAX 64 /* the closing summary has room for the message */

/* The output tokens reserved for a running call that states no limit. */
#define OUTPUT_GUESS 4096
#define LIMIT_KEYS                                                                                 \
	"max_tokens max_completion_tokens max_output_tokens maxOutputTokens num_predict n_predict"
#define REPLIES_KEYS "n best_of candidateCount candidate_count"
#define GUESS_FACTOR_MAX (1u << 24) /* so that no sum of guesses overflows */

/* Other query parameters can set fields of the request, or take the usage out of the reply. */
#define QUERY_PARTS "beta beta=* api-version=* key=* alt=sse alt=json"

/* LiteLLM and Azure's managed endpoints let these choose the model. */
static const char *const model_headers[] = { "x-litellm-model", "azureml-model-deployment" };

static bool has_plain_query(const struct request *request)
{
	for (const char *c = buf_str(&request->query); *c && c[1]; c += strcspn(c, "&;")) {
		c++;
		if (!check_names(QUERY_PARTS, c, strcspn(c, "&;")))
			return false;
	}
	return true;
}

static void expect_body(struct call *call)
{
	const struct request *request = &call->x->request;

	if (!has_plain_query(request))
		call_refuse(call, 400, REASON_UNKNOWN, "its query may have only: " QUERY_PARTS);
	else if (request->length != LENGTH_UNKNOWN && request->length > JDOC_BYTES_MAX)
		call_refuse(call, 413, REASON_TOO_LARGE, "the body is larger than %u MiB",
			    JDOC_BYTES_MAX >> 20);
	else
		exchange_hold_plain_body(call->x, JDOC_BYTES_MAX);
}

static bool has_body(const struct request *request)
{
	return request->has_body && request->length != 0;
}

/* Attestation takes a GET, and any method at a guarded path, to carry nothing unread. */
static void pass_unchecked(struct call *call)
{
	struct exchange *x = call->x;
	const struct request *request = &x->request;

	if (has_body(request) &&
	    (check_names("GET HEAD", request->method, strlen(request->method)) ||
	     provider_guards_path(provider_of(x->service->kind), request->path.strict.data)))
		call_refuse(call, 400, REASON_MALFORMED, "this route takes no body with %s",
			    request->method);
	else if (has_body(request) && service_signs(x->service)) /* the signature covers it */
		exchange_hold_body(x, JDOC_BYTES_MAX);
	if (strcmp(request->method, "POST") == 0)
		call->meter.issued = &call->ledger->issued;
}

/*
 * A first `allow` closes all that it does not list, so the advice keeps the inference routes. It is
 * for pasting into a shell, and so is given only for a path that can mean nothing else.
 */
static void refuse_route(struct call *call)
{
	const struct service *service = call->x->service;
	const char *method = call->x->request.method, *path = buf_str(&call->x->request.path.sent);
	const char *keep = service->allow.n ? "" : "/**, ";
	size_t plain = 0;

	while (ascii_is_alnum(path[plain]) || (path[plain] && strchr("/-_.", path[plain])))
		plain++;
	if (!path[plain] && plain <= ADVISED_PATH_MAX)
		call_refuse(call, 403, REASON_ROUTE,
			    "%s %s is not an inference route; to pass it unchecked, add "
			    "--set 'service.%s.allow=%s%s %s'",
			    method, path, service->name, keep, method, path);
	else
		call_refuse(
			call, 403, REASON_ROUTE,
			"%s %.100s is not an inference route; `allow = %sMETHOD PATH`, with the "
			"path in full, lets it pass unchecked",
			method, path, keep);
}

static void choose_route(struct call *call)
{
	struct exchange *x = call->x;
	const struct request *request = &x->request;
	const enum route_use use =
		provider_route_use(x->service, &call->match, request->method, &request->path);

	if (use == ROUTE_READ) {
		expect_body(call);
	} else if (use == ROUTE_UNCHECKED) {
		pass_unchecked(call);
	} else if (use == ROUTE_OTHER_PREFIX) {
		call_refuse(call, 403, REASON_ROUTE,
			    "%s %.200s is an inference route under another prefix; an `allow` "
			    "with no ** that covers it has the guard read it",
			    request->method, buf_str(&request->path.sent));
	} else if (use == ROUTE_UNKNOWN) {
		refuse_route(call);
	} else if (has_body(request)) {
		call_refuse(call, 400, REASON_MALFORMED, "this route takes no body");
	} else if (call->meter.flags & CALL_NAMES_STORED &&
		   !issued_has(&call->ledger->issued, ISSUED_ID, call->match.name)) {
		call_refuse(call, 403, REASON_STORED,
			    "this run did not create the stored object %.80s", call->match.name);
	}
}

static void on_request(struct exchange *x, void **state)
{
	const struct provider *provider = provider_of(x->service->kind);
	struct call *call = *state = xmalloc(sizeof(*call));

	*call = (struct call){
		.x = x,
		.match = provider_route(provider, x->request.method,
					buf_str(&x->request.path.strict)),
		.ledger = ledger_of(x->service->name),
	};
	call->meter.provider = call->match.provider;
	call->meter.flags = call->match.route ? call->match.route->flags : 0;
	fields_remove(&x->request.fields, "X-Goog-FieldMask"); /* as "fields" in a query */
	if (service_has_credential(x->service))
		fields_remove_like(&x->request.fields, provider->account_headers);
	if (service_has_credential(x->service) && call->match.provider != provider)
		fields_remove_like(&x->request.fields, call->match.provider->account_headers);
	x->read_response = true;
	choose_route(call);
}

static uint64_t largest(const struct jnode *object, const char *keys, uint64_t so_far)
{
	uint64_t number;

	JNODE_FOREACH(value, jnode_type(object) == J_OBJECT ? object : NULL)
		if (check_names(keys, jnode_key(value)->text, jnode_key(value)->len) &&
		    jnode_u64(value, &number))
			so_far = MAX(so_far, MIN(number, GUESS_FACTOR_MAX));
	return so_far;
}

/* Where limits disagree, the provider may heed any of them. */
static uint64_t guess_output(const struct jnode *request)
{
	const struct jnode *config = jnode_get(request, "generationConfig")	     ?:
					     jnode_get(request, "generation_config") ?:
					     jnode_get(request, "options");

	return (largest(request, LIMIT_KEYS, largest(config, LIMIT_KEYS, 0)) ?: OUTPUT_GUESS) *
	       largest(request, REPLIES_KEYS, largest(config, REPLIES_KEYS, 1));
}

/* Servers differ on which of several names they go by, so each is judged. */
static void judge_models(struct call *call, const struct jnode *request)
{
	const struct fields *fields = &call->x->request.fields;
	const struct jnode *given = jnode_get(request, "model");
	AUTO_FREE char *in_body = jnode_string(given);

	if (call->match.route->flags & CALL_ANY_MODEL)
		return;
	if (call->match.name)
		check_request_model(&call->check, call->match.name);
	/* Gemini's body writes "models/NAME", which its grammar judges. */
	if (!call->match.name || (jnode_given(given) && !call->check.snake_case))
		check_request_model(&call->check, in_body);
	for (size_t i = 0; i < fields->n; i++)
		for (size_t j = 0; j < ARRAY_LEN(model_headers); j++)
			if (field_is(fields, i, model_headers[j]))
				check_request_model(&call->check, field_value(fields, i));
	call->model = call->match.name ? take_ptr(call->match.name) : take_ptr(in_body);
}

/* Leaves the body as it is to be sent. False if it was refused. */
static bool judge(struct call *call)
{
	struct exchange *x = call->x;
	const struct call_route *route = call->match.route;
	AUTO_JDOC struct jdoc doc = { 0 };
	struct buf judged = { 0 };
	struct error err;
	int r = jdoc_parse(buf_str(&x->upload), x->upload.len, &doc, &err);

	if (r < 0) {
		call_refuse(call, 400, REASON_MALFORMED, "%s", err.text);
		return false;
	}
	/* [network] may have been narrowed while the agent held back the end of the body. */
	call->check = (struct check){ router.policy,
				      &x->service->model,
				      &call->ledger->issued,
				      &doc,
				      .snake_case = call->match.provider->snake_case,
				      .proxied = litellm_is_likely(call) };
	judge_models(call, doc.root);
	check_request(&call->check, grammars[route->grammar]);
	call->check.doc = NULL;
	if (call->check.refused) {
		call_refuse_checked(call);
		return false;
	}
	if (route->flags & CALL_ASK_USAGE)
		stream_options_add(call, &doc);
	call->claim.guess = x->upload.len / BYTES_PER_TOKEN + guess_output(doc.root);
	buf_reserve(&judged, x->upload.len);
	jdoc_write(&doc, doc.root, &judged);
	buf_free(&x->upload);
	x->upload = judged;
	return true;
}

static void on_decided(void *arg, bool granted)
{
	struct call *call = arg;

	if (!granted)
		call_refuse(call, 400, REASON_TOKENS, "its budget of %" PRIu64 " tokens is spent",
			    call->claim.budget);
	else if (call->paused)
		exchange_resume(call->x);
}

static void on_body(struct exchange *x, void **state)
{
	struct call *call = *state;

	if (!call->match.route || !call->match.route->grammar || !judge(call))
		return;
	fields_set(&x->request.fields, "Content-Type", "application/json");
	call->request_bytes = x->upload.len;
	if (call->match.route->flags & CALL_ISSUES)
		call->meter.issued = &call->ledger->issued;
	if (!(call->match.route->flags & CALL_GENERATES))
		return;

	/* Without a budget, a client that hangs up stops the provider's work, as it means to. */
	x->outlive = x->service->model.tokens > 0;
	call->claim.budget = x->service->model.tokens;
	call->claim.decided = on_decided;
	call->claim.arg = call;
	ledger_claim(call->ledger, &call->claim);
	call->paused = call->claim.state == CLAIM_WAITING;
	if (call->paused)
		exchange_pause(x);
}

static void note_unguarded(struct exchange *x, void **state)
{
	unguarded_note(&x->target, x->request.path.strict.data, x->request.path.strict.len);
}

static void on_recorded(struct exchange *x, void **state)
{
	struct call *call = *state;

	call->sent = call->request_bytes > 0;
	litellm_note_doubt(call);
	if (!call->sent &&
	    call->meter.issued) /* another provider's route, which an `allow` names */
		note_unguarded(x, state);
}

static bool succeeded(unsigned status)
{
	return status >= 200 && status < 300;
}

static bool on_retry(struct exchange *x, void **state)
{
	return stream_options_withdraw(*state);
}

static void on_response(struct exchange *x, void **state)
{
	struct call *call = *state;

	call->status = x->response.status;
	stream_options_settle(call, succeeded(call->status));
	if (call->meter.hide_usage && succeeded(call->status))
		x->response.length = LENGTH_UNKNOWN;
	litellm_learn(call);
}

static void on_data(struct exchange *x, void **state, const char *data, size_t len, struct buf *out)
{
	struct call *call = *state;

	if (succeeded(call->status) && (call->sent || call->meter.issued))
		meter_feed(&call->meter, data, len, out);
	else
		buf_add(out, data, len);
	if (call->claim.budget && call->meter.pieces > call->claim.budget)
		exchange_fail(x, 502, "this one reply is past the budget of tokens");
}

static void on_end(struct exchange *x, void **state, const char *error)
{
	struct call *call = *state;
	struct usage usage = { 0 };

	/* With no answer at all, the provider may still have done the work. */
	if (call->sent && call->claim.state == CLAIM_HELD &&
	    (call->status ? succeeded(call->status) : call->uploaded))
		usage = meter_usage(&call->meter, call->request_bytes);
	ledger_settle(call->ledger, &call->claim, usage.total);
	if (call->sent)
		call_record(call, &usage, error);
	check_free(&call->check);
	meter_free(&call->meter);
	buf_free(&call->plain_body);
	free(call->match.name);
	free(call->model);
	free(call);
}

static void on_upload(struct exchange *x, void **state, const char *data, size_t len)
{
	struct call *call = *state;

	call->uploaded = true;
}

const struct exchange_hook model_guard = {
	.request = on_request,
	.body = on_body,
	.recorded = on_recorded,
	.upload = on_upload,
	.retry = on_retry,
	.response = on_response,
	.data = on_data,
	.end = on_end,
};

/* A service of kind http has no guard, so its model calls are only recorded. */
static bool calls_for_guard(const struct exchange *x)
{
	const struct buf *path = &x->request.path.strict;

	return x->service->kind == SERVICE_HTTP && strcmp(x->request.method, "POST") == 0 &&
	       provider_kind_of_path(path->data, path->len);
}

const struct exchange_hook unguarded_model_hook = { .wanted = calls_for_guard,
						    .recorded = note_unguarded };
