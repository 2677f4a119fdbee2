/* The instructions that change a stage's variables and configuration. */
#include <string.h>
#include <strings.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "policy/parse/quantity.h"
#include "store/image/build/planner.h"

#define VALUES_MAX 4096
#define NS_PER_MS 1000000

static int expand(struct planning *p, const char *word, char **out)
{
	return variables_expand(&p->variables, word, out, p->err);
}

/* The object at `key`, which is made if there is none. */
static json_t *object_at(json_t *parent, const char *key)
{
	if (!json_is_object(json_object_get(parent, key)))
		json_object_set_new(parent, key, json_object());
	return json_object_get(parent, key);
}

static int set_value(struct planning *p, const char *name, const char *value)
{
	if (!*name || strchr(name, '='))
		return fail(p->err, EINVAL, "'%.80s' cannot be the name of a variable", name);
	json_object_set_new(p->stage->values, name, json_from_text(value));
	if (json_object_size(p->stage->values) > VALUES_MAX)
		return fail(p->err, E2BIG, "more than %d variables", VALUES_MAX);
	return 0;
}

static int declare_arg(struct planning *p, const char *word)
{
	AUTO_FREE char *name = xstrndup(word, strcspn(word, "=")), *fallback = NULL;
	const char *value = json_get_text(p->planner->request->args, name, NULL);
	int r = 0;

	json_object_set_new(p->planner->plan->args, name, json_true());
	if (!value && word[strlen(name)])
		r = expand(p, word + strlen(name) + 1, &fallback);
	value = value ?: fallback ?: json_get_text(p->planner->globals, name, NULL);
	return r ?: value ? set_value(p, name, value) : 0;
}

static int plan_arg(struct planning *p)
{
	int r = 0;

	for (size_t i = 0; r == 0 && i < p->it->words.n; i++)
		r = declare_arg(p, p->it->words.v[i]);
	return r;
}

/* All are expanded before any is set: in `ENV a=1 b=$a`, b gets the earlier a. */
static int expand_words(struct planning *p, struct strv *out)
{
	for (size_t i = 0; i < p->it->words.n; i++) {
		char *text;
		int r = expand(p, p->it->words.v[i], &text);

		if (r < 0)
			return r;
		strv_take(out, text);
	}
	return 0;
}

static int set_env(struct planning *p, const char *name, const char *value)
{
	AUTO_FREE char *prefix = xasprintf("%s=", name), *entry = xasprintf("%s=%s", name, value);
	json_t *env = json_object_get(p->settings, "Env");
	size_t i = 0;

	while (i < json_array_size(env) &&
	       !text_after(json_string_value(json_array_get(env, i)) ?: "", prefix))
		i++;
	if (i < json_array_size(env))
		json_array_set_new(env, i, json_from_text(entry));
	else
		json_array_append_new(env, json_from_text(entry));
	return set_value(p, name, value) ?: variables_charge(&p->variables, i, p->err);
}

/* ENV and LABEL. */
static int plan_pairs(struct planning *p)
{
	AUTO_STRV struct strv words = { 0 };
	int r = expand_words(p, &words);

	for (size_t i = 0; r == 0 && i + 1 < words.n; i += 2) {
		if (p->it->keyword == KEYWORD_ENV)
			r = set_env(p, words.v[i], words.v[i + 1]);
		else
			json_object_set_new(object_at(p->settings, "Labels"), words.v[i],
					    json_from_text(words.v[i + 1]));
	}
	return r;
}

json_t *plan_command(const struct planning *p, char *const *words, size_t n)
{
	const json_t *shell = json_object_get(p->settings, "Shell");
	json_t *argv = json_array();

	if (!p->it->json && n > 0 && json_array_size(shell) == 0) {
		json_array_append_new(argv, json_string("/bin/sh"));
		json_array_append_new(argv, json_string("-c"));
	}
	for (size_t i = 0; !p->it->json && n > 0 && i < json_array_size(shell); i++)
		json_array_append_new(
			argv, json_string(json_string_value(json_array_get(shell, i)) ?: ""));
	for (size_t i = 0; i < n; i++)
		json_array_append_new(argv, json_string(words[i]));
	return argv;
}

static int set_command(struct planning *p, const char *key)
{
	json_object_set_new(p->settings, key, plan_command(p, p->it->words.v, p->it->words.n));
	return 0;
}

static int plan_cmd(struct planning *p)
{
	p->stage->has_cmd = true;
	return set_command(p, "Cmd");
}

static int plan_entrypoint(struct planning *p)
{
	if (!p->stage->has_cmd) /* the base's was meant for another program */
		json_object_del(p->settings, "Cmd");
	return set_command(p, "Entrypoint");
}

static int plan_shell(struct planning *p)
{
	return set_command(p, "Shell");
}

/* [[ADDRESS:]HOSTPORT:]PORT[-PORT][/PROTOCOL]; only the last part counts. */
static int expose(struct planning *p, const char *word)
{
	const char *colon = strrchr(word, ':');
	AUTO_FREE char *copy = xstrdup(colon ? colon + 1 : word);
	char *protocol = copy, *last = strsep(&protocol, "/"), *first = strsep(&last, "-");
	uint64_t low, high;

	for (char *c = protocol; c && *c; c++)
		*c = (char)ascii_lower(*c);
	if (!text_to_u64(first, UINT16_MAX, &low) ||
	    !text_to_u64(last ?: first, UINT16_MAX, &high) || high < low ||
	    (protocol && strcmp(protocol, "tcp") != 0 && strcmp(protocol, "udp") != 0 &&
	     strcmp(protocol, "sctp") != 0))
		return fail(p->err, EINVAL, "'%.80s' is not PORT[-PORT][/tcp|udp|sctp]", word);
	for (uint64_t port = low; port <= high; port++) {
		AUTO_FREE char *key = xasprintf("%u/%s", (unsigned int)port, protocol ?: "tcp");

		json_object_set_new(object_at(p->settings, "ExposedPorts"), key, json_object());
	}
	return variables_charge(&p->variables, (high - low + 1) * 256, p->err);
}

static int plan_expose(struct planning *p)
{
	AUTO_STRV struct strv words = { 0 };
	int r = expand_words(p, &words);

	for (size_t i = 0; r == 0 && i < words.n; i++) /* one variable may hold several ports */
		for (char *rest = words.v[i], *port; r == 0 && (port = strsep(&rest, " \t"));)
			r = *port ? expose(p, port) : 0;
	return r;
}

static int plan_volume(struct planning *p)
{
	AUTO_STRV struct strv words = { 0 };
	int r = expand_words(p, &words);

	for (size_t i = 0; r == 0 && i < words.n; i++) {
		if (!*words.v[i])
			return fail(p->err, EINVAL, "a volume's path is empty");
		json_object_set_new(object_at(p->settings, "Volumes"), words.v[i], json_object());
	}
	return r;
}

static int set_health_times(struct planning *p, json_t *check)
{
	static const char *const times[][2] = { { "interval", "Interval" },
						{ "timeout", "Timeout" },
						{ "start-period", "StartPeriod" },
						{ "start-interval", "StartInterval" } };
	const char *text;
	uint64_t n = 0;

	for (size_t i = 0; i < ARRAY_LEN(times); i++) {
		if (!(text = instruction_flag(p->it, times[i][0])))
			continue;
		if (quantity_parse_duration(text, &n, p->err) < 0)
			return fail(p->err, EINVAL, "--%s: %s", times[i][0], p->err->text);
		if (n)
			json_object_set_new(check, times[i][1],
					    json_integer((json_int_t)n * NS_PER_MS));
	}
	text = instruction_flag(p->it, "retries");
	if (text && !text_to_u64(text, INT32_MAX, &n))
		return fail(p->err, EINVAL, "--retries takes a number, not '%.80s'", text);
	if (text && n)
		json_object_set_new(check, "Retries", json_integer((json_int_t)n));
	return 0;
}

static int plan_healthcheck(struct planning *p)
{
	const struct strv *words = &p->it->words;
	json_t *test = json_pack("[s]", words->n == 1 ? "NONE" : p->it->json ? "CMD" : "CMD-SHELL");
	json_t *check = json_pack("{so}", "Test", test);

	for (size_t i = 1; i < words->n; i++)
		json_array_append_new(test, json_string(words->v[i]));
	json_object_set_new(p->settings, "Healthcheck", check);
	return set_health_times(p, check);
}

static int plan_maintainer(struct planning *p)
{
	json_object_set_new(p->stage->config, "author", json_string(p->it->words.v[0]));
	return 0;
}

static int plan_onbuild(struct planning *p)
{
	if (!json_object_get(p->settings, "OnBuild"))
		json_object_set_new(p->settings, "OnBuild", json_array());
	json_array_append_new(json_object_get(p->settings, "OnBuild"),
			      json_string(p->it->words.v[0]));
	return 0;
}

static int plan_stopsignal(struct planning *p)
{
	return plan_put(p, p->settings, "StopSignal", p->it->words.v[0]);
}

static int plan_user(struct planning *p)
{
	return plan_put(p, p->settings, "User", p->it->words.v[0]);
}

static int plan_workdir(struct planning *p)
{
	AUTO_FREE char *word = NULL, *path = NULL;
	int r = expand(p, p->it->words.v[0], &word);

	if (r != 0)
		return r;
	path = plan_path(p, word);
	json_object_set_new(p->settings, "WorkingDir", json_from_text(path));
	return plan_add_step(p, STEP_MKDIR,
			     json_pack("{so ss}", "path", json_from_text(path), "chown",
				       json_get_text(p->settings, "User", "")));
}

int plan_setting(struct planning *p)
{
	static int (*const handlers[KEYWORDS])(struct planning *) = {
		[KEYWORD_ARG] = plan_arg,
		[KEYWORD_CMD] = plan_cmd,
		[KEYWORD_ENTRYPOINT] = plan_entrypoint,
		[KEYWORD_ENV] = plan_pairs,
		[KEYWORD_EXPOSE] = plan_expose,
		[KEYWORD_HEALTHCHECK] = plan_healthcheck,
		[KEYWORD_LABEL] = plan_pairs,
		[KEYWORD_MAINTAINER] = plan_maintainer,
		[KEYWORD_ONBUILD] = plan_onbuild,
		[KEYWORD_SHELL] = plan_shell,
		[KEYWORD_STOPSIGNAL] = plan_stopsignal,
		[KEYWORD_USER] = plan_user,
		[KEYWORD_VOLUME] = plan_volume,
		[KEYWORD_WORKDIR] = plan_workdir,
	};

	return handlers[p->it->keyword](p);
}
