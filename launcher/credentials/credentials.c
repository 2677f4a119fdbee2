/* To answer the router: read the secret, sign a token, and send. The first two may run a program.
 */
#include "launcher/credentials/credentials.h"

#include <endian.h>
#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/install.h"
#include "base/json.h"
#include "base/msg.h"
#include "base/text.h"
#include "launcher/core/supervisor.h"
#include "launcher/credentials/answer.h"
#include "launcher/credentials/base_url.h"
#include "launcher/credentials/command.h"
#include "launcher/credentials/secret.h"
#include "launcher/credentials/token.h"
#include "launcher/links/router_channel.h"

/* A shorter secret may be part of a variable by chance. */
#define SEARCHED_MIN 8

/* Of one service, or of ROUTER_PROXY. */
struct credential {
	char *name;
	struct secret secret;
	char *token, *previous_token;
	time_t token_renewal; /* by the wall clock, as its `exp` is */
	struct command *signer;

	struct supervisor *s; /* while the router waits for an answer */
	uint64_t promised_ms; /* the expiry of the last answer */
	bool failing;
};

static struct credentials {
	struct credential **v;
	size_t n;
	struct strv files;
} all;

static struct credential *add(const char *name, const struct service_secret *from,
			      uint64_t refresh_ms)
{
	struct credential *c = xcalloc(1, sizeof(*c));

	c->name = xstrdup(name);
	secret_init(&c->secret, from, refresh_ms);
	ARRAY_PUSH(all.v, all.n, c);
	return c;
}

static int add_proxy(const struct policy_network *net, struct error *err)
{
	const struct policy_proxy *proxy = &net->proxy;
	struct credential *c;

	if (proxy->password_file)
		strv_push(&all.files, proxy->password_file);
	if (!proxy->user)
		return 0;
	c = add(ROUTER_PROXY, &net->proxy_secret, 0);
	if (net->proxy_secret.kind != SECRET_NONE)
		return 0;
	if (!proxy->password)
		return fail(err, ENOENT,
			    "the proxy has a user and no password; add proxy_secret = env:NAME");
	c->secret.value = xstrdup(proxy->password);
	return 0;
}

static void ignore(void *arg)
{
}

/* Gives up the commands that are under way. */
static void stop(struct supervisor *s)
{
	for (size_t i = 0; i < all.n; i++) {
		secret_cancel(&all.v[i]->secret);
		command_cancel(take_ptr(all.v[i]->signer));
	}
}

/* Commands run side by side, on a loop that lasts only as long as they do. */
static int read_all_secrets(struct error *err)
{
	struct event_base *base = NULL;

	for (size_t i = 0; i < all.n; i++) {
		if (all.v[i]->secret.from.kind == SECRET_CMD && !base && !(base = event_base_new()))
			return fail(err, EIO, "cannot start an event loop");
		secret_read(&all.v[i]->secret, base, ignore, NULL);
	}
	if (base) {
		int r = event_base_dispatch(base);

		stop(NULL);
		event_base_free(base);
		if (r < 0)
			return fail(err, EIO, "the event loop failed");
	}
	for (size_t i = 0; i < all.n; i++) {
		const struct credential *c = all.v[i];

		if (c->secret.error.text[0] && c->name[0])
			return fail(err, ENOKEY, "[service %s] secret: %s", c->name,
				    c->secret.error.text);
		if (c->secret.error.text[0])
			return fail(err, ENOKEY, "proxy_secret: %s", c->secret.error.text);
		if (c->secret.is_regular_file)
			strv_push(&all.files, c->secret.from.source);
	}
	return 0;
}

int credentials_open(const struct launch_plan *plan, struct error *err)
{
	const struct services *services = &plan->policy->services;

	for (size_t i = 0; i < services->n; i++)
		add(services->v[i]->name, &services->v[i]->secret, services->v[i]->refresh_ms);
	return base_url_check(plan, err)		      ?:
		       add_proxy(&plan->policy->network, err) ?:
								read_all_secrets(err);
}

const struct strv *credentials_files(void)
{
	return &all.files;
}

bool credentials_are_in(const char *variable)
{
	for (size_t i = 0; i < all.n; i++) {
		const struct secret *secret = &all.v[i]->secret;
		const char *rest = text_after(variable, secret->from.source);

		if (secret->from.kind == SECRET_ENV && rest && *rest == '=' &&
		    strcmp(rest + 1, getenv(secret->from.source)) == 0)
			return true;
		if (secret->value && strlen(secret->value) >= SEARCHED_MIN &&
		    strstr(strchr(variable, '='), secret->value))
			return true;
	}
	return false;
}

void credentials_clean_environment(const struct launch_plan *plan, struct strv *env)
{
	const struct services *services = &plan->policy->services;
	struct strv clean = { 0 };

	if (all.n == 0)
		return;
	for (size_t i = 0; i < services->n; i++)
		for (size_t j = 0; j < services->v[i]->placeholders.n; j++)
			strv_setenv(env, services->v[i]->placeholders.v[j],
				    CREDENTIALS_PLACEHOLDER);
	for (size_t i = 0; i < env->n; i++) {
		const char *value = strchr(env->v[i], '=');

		if (strcmp(value + 1, CREDENTIALS_PLACEHOLDER) == 0 ||
		    !credentials_are_in(env->v[i]))
			strv_push(&clean, env->v[i]);
		else if (!plan->options->quiet)
			say("%.*s holds a secret, so it stays outside", (int)(value - env->v[i]),
			    env->v[i]);
	}
	strv_free(env);
	*env = clean;
}

/* NULL for the proxy, and for a service that a new policy has dropped. */
static const struct service *service_of(const struct credential *c)
{
	return service_find(&supervisor_plan(c->s)->policy->services, c->name);
}

static void add_items(struct buf *out, const struct credential *c)
{
	const struct service *service = service_of(c);
	const char *header, *user = supervisor_plan(c->s)->policy->network.proxy.user;

	for (size_t i = 0; service && (header = service_header(service, i)); i++)
		answer_add_header(out, header, c->secret.value ?: "", c->token ?: "");
	if (!c->name[0] && user) {
		AUTO_WIPE char *login = xasprintf("%s:%s", user, c->secret.value);

		answer_add_header(out, "Proxy-Authorization: Basic " SERVICE_SECRET, login, NULL);
	}
	answer_add_redaction(out, c->secret.value);
	answer_add_redaction(out, c->secret.previous);
	answer_add_redaction(out, c->token);
	answer_add_redaction(out, c->previous_token);
}

/* The cause names the host's files, so it goes to the record and not to the agent. */
static void note_failure(struct credential *c, const char *error)
{
	if (error && !c->failing)
		supervisor_record(c->s, json_pack("{ss so so}", "event", "credential", "service",
						  json_from_text(c->name[0] ? c->name : NULL),
						  "error", json_from_text(error)));
	c->failing = error != NULL;
}

static void send_answer(struct credential *c, const char *error)
{
	AUTO_BUF struct buf out = { 0 };
	size_t head;

	c->promised_ms = c->secret.expires_ms;
	if (c->token)
		c->promised_ms = MIN(
			c->promised_ms,
			clock_now_ms() + (uint64_t)MAX(c->token_renewal - time(NULL), 0) * 1000);
	buf_add(&out, c->name, strlen(c->name) + 1);
	buf_add(&out, &(uint64_t){ htobe64(c->promised_ms) }, sizeof(uint64_t));
	head = out.len;
	if (!error)
		add_items(&out, c);
	if (out.len > MSG_DATA_MAX)
		error = "the headers are too long";
	if (error) {
		buf_truncate(&out, head);
		answer_add_error(&out, "the credential cannot be had; the run's record says why");
		c->promised_ms = 0;
	}
	note_failure(c, error);
	c->s = NULL;
	router_channel_send(ROUTER_CREDENTIAL, out.data, out.len, NULL, 0);
	explicit_bzero(out.data, out.len);
}

/* A token that is not in the record is not used. */
static void on_signed(const char *output, const char *error, void *arg)
{
	struct credential *c = arg;
	AUTO_FREE char *why = NULL;
	AUTO_WIPE char *token = output ? xstrndup(output, strcspn(output, "\n")) : NULL;

	c->signer = NULL;
	if (error) {
		why = xasprintf("cannot sign a token: %s; `agentrun keys` says why", error);
	} else if (!service_of(c) || !supervisor_record(c->s, token_event(service_of(c), token))) {
		why = xstrdup("the token could not be recorded");
	} else {
		secret_wipe(&c->previous_token);
		c->previous_token = c->token;
		c->token = take_ptr(token);
	}
	if (why)
		c->token_renewal = 0;
	send_answer(c, why);
}

static void sign_token(struct credential *c, const struct service *service)
{
	AUTO_JSON json_t *claims = token_claims(supervisor_plan(c->s), service);
	AUTO_FREE char *text = json_dumps(claims, JSON_COMPACT), *program = NULL;
	AUTO_STRV struct strv env = { 0 };
	struct error err;

	if (!text)
		out_of_memory();
	if (install_path(INSTALL_LIBEXEC "agentrun-keys", &program, &err) < 0) {
		send_answer(c, err.text);
		return;
	}
	for (char **variable = environ; *variable; variable++)
		strv_push(&env, *variable);
	strv_setenv(&env, "AGENTRUN_HOME", supervisor_plan(c->s)->state.path);
	c->token_renewal = time(NULL) + TOKEN_RENEW_S;
	c->signer =
		command_start(supervisor_loop(c->s), (char *[]){ program, "keys", "sign", NULL },
			      env.v, text, on_signed, c);
}

/* A new policy may have changed what it should say. */
static bool token_is_current(const struct credential *c, const struct service *service)
{
	AUTO_JSON json_t *has = token_part(c->token, 1),
			 *due = token_claims(supervisor_plan(c->s), service);

	return time(NULL) < c->token_renewal &&
	       json_equal(json_object_get(has, "aud"), json_object_get(due, "aud")) &&
	       json_equal(json_object_get(has, "egress_hash"), json_object_get(due, "egress_hash"));
}

static void on_secret(void *arg)
{
	struct credential *c = arg;
	const struct service *service = service_of(c);

	if (c->secret.error.text[0])
		send_answer(c, c->secret.error.text);
	else if (service && service_has_identity(service) && !token_is_current(c, service))
		sign_token(c, service);
	else
		send_answer(c, NULL);
}

static bool same_source(const struct service_secret *a, const struct service_secret *b)
{
	return a->kind == b->kind && (a->kind == SECRET_NONE || strcmp(a->source, b->source) == 0);
}

static struct credential *find(const char *name)
{
	for (size_t i = 0; i < all.n; i++)
		if (strcmp(all.v[i]->name, name) == 0)
			return all.v[i];
	return NULL;
}

static int on_request(struct supervisor *s, const void *payload, struct error *err)
{
	const char *name = payload;
	const struct service *service = service_find(&supervisor_plan(s)->policy->services, name);
	struct credential *c = find(name);
	const uint64_t now = clock_now_ms();

	if (!c && service)
		c = add(name, &(struct service_secret){ 0 }, 0);
	if (!c || c->s)
		return fail(err, EBADMSG, "the router asked for a credential out of turn");
	c->s = s;
	/* A file that a later policy names was never hidden from the agent. */
	if (name[0] && (!service || !same_source(&service->secret, &c->secret.from)))
		send_answer(c, "a service's secret cannot change during a run");
	else if (now >= c->secret.expires_ms || now < c->promised_ms) /* expired, or rejected */
		secret_read(&c->secret, supervisor_loop(s), on_secret, c);
	else
		on_secret(c);
	return 0;
}

/* The builder is a fork, so it has the secrets, and the caller's variables that hold them. */
static void wipe_in_fork(struct supervisor *s)
{
	char *password = supervisor_plan(s)->policy->network.proxy.password;

	for (char **entry = environ; all.n && entry && *entry; entry++)
		if (strchr(*entry, '=') && credentials_are_in(*entry))
			explicit_bzero(strchr(*entry, '=') + 1, strlen(strchr(*entry, '=') + 1));
	for (size_t i = 0; i < all.n; i++)
		secret_wipe(&all.v[i]->secret.value);
	if (password)
		explicit_bzero(password, strlen(password));
}

static void on_notice(struct supervisor *s, enum notice notice)
{
	const struct launch_plan *plan = supervisor_plan(s);

	if (notice == NOTICE_FORKED)
		wipe_in_fork(s);
	if (notice == NOTICE_STARTED) {
		supervisor_result(s)->owner = plan->policy->owner ?: plan->account.caller;
		supervisor_result(s)->identity = token_subject(plan);
	}
}

const struct supervisor_part credentials_part = { .notice = on_notice,
						  .router_request = ROUTER_NEED_CREDENTIAL,
						  .answer_router = on_request,
						  .stop = stop };

void credentials_free(void)
{
	for (size_t i = 0; i < all.n; i++) {
		secret_free(&all.v[i]->secret);
		secret_wipe(&all.v[i]->token);
		secret_wipe(&all.v[i]->previous_token);
		free(all.v[i]->name);
		free(all.v[i]);
	}
	strv_free(&all.files);
	free(all.v);
	all = (struct credentials){ 0 };
}
