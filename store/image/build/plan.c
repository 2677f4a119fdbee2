#include <string.h>
#include <strings.h>
#include <sys/utsname.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/path.h"
#include "base/text.h"
#include "store/image/build/paths.h"
#include "store/image/build/planner.h"

#define DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

const char *plan_architecture(void)
{
	static struct utsname host;

	if (uname(&host) < 0 || strcmp(host.machine, "x86_64") == 0)
		return "amd64";
	return strcmp(host.machine, "aarch64") == 0 ? "arm64" : host.machine;
}

int plan_put(struct planning *p, json_t *object, const char *key, const char *word)
{
	AUTO_FREE char *text = NULL;
	int r = word ? variables_expand(&p->variables, word, &text, p->err) : 0;

	if (text && key)
		json_object_set_new(object, key, json_from_text(text));
	else if (text)
		json_array_append_new(object, json_from_text(text));
	return r;
}

char *plan_path(const struct planning *p, const char *path)
{
	return paths_absolute(json_get_text(p->settings, "WorkingDir", "/"), path);
}

static int add_size(const char *bytes, size_t len, void *sum)
{
	*(size_t *)sum += len;
	return 0;
}

int plan_add_step(struct planning *p, enum step_kind kind, json_t *spec)
{
	struct stage *stage = p->stage;
	size_t size = 0;

	ARRAY_PUSH(stage->steps, stage->n_steps,
		   (struct step){ kind, p->planner->plan->line, xstrdup(p->it->text), spec });
	if (stage->inherited + stage->n_steps > PLAN_STEPS_MAX)
		return fail(p->err, E2BIG, "more than %d steps lead up to this one",
			    PLAN_STEPS_MAX);
	/* Each RUN has all variables, and so a short line can stand for a long step. */
	(void)json_dump_callback(spec, add_size, &size, JSON_COMPACT);
	return variables_charge(&p->variables, size, p->err);
}

/* Among the stages below `limit`. Of two with one name, the later counts. */
static struct stage *find_stage(const struct build_plan *plan, const char *name, size_t limit)
{
	while (limit-- > 0)
		if (plan->stages[limit].name && strcasecmp(plan->stages[limit].name, name) == 0)
			return &plan->stages[limit];
	return NULL;
}

static json_t *empty_config(void)
{
	return json_pack("{ss ss}", "architecture", plan_architecture(), "os", "linux");
}

/* An image's configuration may have any JSON in any place. */
static int adopt_config(struct planner *planner, struct stage *stage, struct error *err)
{
	json_t *settings = json_object_get(stage->config, "config"), *env;
	size_t size = 0;

	if (!json_is_object(settings))
		json_object_set_new(stage->config, "config", settings = json_object());
	if (!json_is_array(env = json_object_get(settings, "Env")))
		json_object_set_new(settings, "Env", env = json_array());
	if (!json_is_array(json_object_get(stage->config, "history")))
		json_object_set_new(stage->config, "history", json_array());
	stage->values = stage->parent ? json_copy(stage->parent->values) : json_object();
	for (size_t i = 0; !stage->parent && i < json_array_size(env); i++) {
		const char *entry = json_string_value(json_array_get(env, i)) ?: "";
		AUTO_FREE char *name = xstrndup(entry, strcspn(entry, "="));

		if (*name && entry[strlen(name)])
			json_object_set_new(stage->values, name,
					    json_from_text(entry + strlen(name) + 1));
	}
	if (!json_object_get(stage->values, "PATH")) {
		json_object_set_new(stage->values, "PATH", json_string(DEFAULT_PATH));
		json_array_append_new(env, json_string("PATH=" DEFAULT_PATH));
	}
	(void)json_dump_callback(stage->config, add_size, &size, JSON_COMPACT);
	return variables_charge(&(struct variables){ .work = &planner->work }, size, err);
}

static int start_from_image(struct planner *planner, struct stage *stage, const char *reference,
			    const char *platform, struct error *err)
{
	const struct plan_request *request = planner->request;
	int r = 0;

	if (strcmp(reference, "scratch") == 0) {
		stage->config = empty_config();
	} else {
		stage->image = xstrdup(reference);
		r = request->find_image(request->arg, (size_t)(stage - planner->plan->stages),
					reference, platform, &stage->config, err);
	}
	return r ?: adopt_config(planner, stage, err);
}

/* An image that --from names is a stage with no instructions. */
static int plan_image(struct planner *planner, const char *name, size_t *index, struct error *err)
{
	struct build_plan *plan = planner->plan;

	for (*index = planner->n_written; *index < plan->n_stages; ++*index)
		if (strcmp(plan->stages[*index].image ?: "scratch", name) == 0)
			return 0;
	if (plan->n_stages == PLAN_STAGES_MAX)
		return fail(err, E2BIG, "more than %d stages and images", PLAN_STAGES_MAX);
	ARRAY_PUSH(plan->order, plan->n_order, *index);
	return start_from_image(planner, &plan->stages[plan->n_stages++], name, NULL, err);
}

/* NOLINTBEGIN(misc-no-recursion): a stage uses only earlier ones, and there are few */
static int plan_stage(struct planner *planner, struct stage *stage, struct error *err);

int plan_source(struct planning *p, const char *name, size_t *index)
{
	struct planner *planner = p->planner;
	struct build_plan *plan = planner->plan;
	struct stage *stage = find_stage(plan, name, (size_t)(p->stage - plan->stages)) ?:
				      find_stage(plan, name, planner->n_written);
	const unsigned int line = plan->line;
	uint64_t number;
	int r;

	if (stage)
		number = (uint64_t)(stage - plan->stages);
	else if (!text_to_u64(name, UINT64_MAX, &number))
		return plan_image(planner, name, index, p->err);
	if (number >= (uint64_t)(p->stage - plan->stages))
		return fail(p->err, EINVAL, "from=%.80s must be a stage above this one", name);
	*index = (size_t)number;
	r = plan_stage(planner, &plan->stages[number], p->err);
	if (r == 0)
		plan->line = line;
	return r;
}

static int plan_instruction(struct planner *planner, struct stage *stage,
			    const struct instruction *it, char escape, struct error *err)
{
	struct planning p = { planner,
			      stage,
			      it,
			      json_object_get(stage->config, "config"),
			      { stage->values, escape, &planner->work },
			      err };

	json_array_append_new(json_object_get(stage->config, "history"),
			      json_pack("{ss sb}", "created_by", it->text, "empty_layer", true));
	if (it->keyword == KEYWORD_COPY || it->keyword == KEYWORD_ADD)
		return plan_copy(&p);
	return it->keyword == KEYWORD_RUN ? plan_run(&p) : plan_setting(&p);
}

static int plan_triggers(struct planner *planner, struct stage *stage, struct error *err)
{
	json_t *settings = json_object_get(stage->config, "config");
	AUTO_JSON json_t *triggers = json_incref(json_object_get(settings, "OnBuild"));
	int r = 0;

	json_object_del(settings, "OnBuild");
	if (json_array_size(triggers) > PLAN_STEPS_MAX)
		return fail(err, E2BIG, "the image has more than %d ONBUILDs", PLAN_STEPS_MAX);
	for (size_t i = 0; r == 0 && i < json_array_size(triggers); i++) {
		const char *text = json_string_value(json_array_get(triggers, i)) ?: "";
		AUTO_DOCKERFILE struct dockerfile file = { 0 };

		r = dockerfile_parse(&file, text, strlen(text), err);
		if (r == 0 && (file.n != 1 || file.v->keyword == KEYWORD_FROM ||
			       file.v->keyword == KEYWORD_ONBUILD))
			r = fail(err, EINVAL, "it is not one instruction that a trigger may be");
		r = r ?: plan_instruction(planner, stage, file.v, file.escape, err);
		if (r < 0)
			error_prefix(err, "the image's ONBUILD %.80s", text);
	}
	return r;
}

static int plan_from(struct planner *planner, struct stage *stage, struct error *err)
{
	const struct dockerfile *file = planner->request->file;
	const struct instruction *from = &file->v[stage->first];
	const struct variables globals = { planner->globals, file->escape, &planner->work };
	AUTO_FREE char *name = NULL, *platform = NULL;
	struct build_plan *plan = planner->plan;
	struct stage *parent;
	int r;

	plan->line = from->line;
	r = variables_expand(&globals, from->words.v[0], &name, err) ?:
		    variables_expand(&globals, instruction_flag(from, "platform") ?: "", &platform,
				     err);
	if (r != 0)
		return r;
	if (!*name)
		return fail(err, EINVAL,
			    "%.80s is empty; it needs an ARG with a value above the first FROM",
			    from->words.v[0]);
	parent = find_stage(plan, name, (size_t)(stage - plan->stages));
	if (!parent)
		return start_from_image(planner, stage, name, *platform ? platform : NULL, err);
	r = plan_stage(planner, parent, err);
	if (r < 0)
		return r;
	plan->line = from->line;
	stage->parent = parent;
	stage->inherited = parent->inherited + parent->n_steps;
	stage->config = json_deep_copy(parent->config);
	return adopt_config(planner, stage, err);
}

static int plan_stage(struct planner *planner, struct stage *stage, struct error *err)
{
	const struct dockerfile *file = planner->request->file;
	struct build_plan *plan = planner->plan;
	int r;

	if (stage->config)
		return 0;
	r = plan_from(planner, stage, err) ?: plan_triggers(planner, stage, err);
	for (size_t i = stage->first + 1; r == 0 && i < stage->end; i++) {
		plan->line = file->v[i].line;
		r = plan_instruction(planner, stage, &file->v[i], file->escape, err);
	}
	ARRAY_PUSH(plan->order, plan->n_order, (size_t)(stage - plan->stages));
	return r;
}
/* NOLINTEND(misc-no-recursion) */

static int add_stage(struct build_plan *plan, const struct instruction *from, size_t index,
		     struct error *err)
{
	struct stage *stage;

	if (plan->n_stages == PLAN_STAGES_MAX)
		return fail(err, E2BIG, "more than %d stages", PLAN_STAGES_MAX);
	stage = &plan->stages[plan->n_stages++];
	stage->first = index;
	if (from->words.n == 1)
		return 0;
	stage->name = xstrdup(from->words.v[2]);
	for (char *c = stage->name; *c; c++) {
		*c = (char)ascii_lower(*c);
		if (!ascii_is_alpha(*c) &&
		    (c == stage->name || (!ascii_is_digit(*c) && !strchr("-_.", *c))))
			return fail(err, EINVAL,
				    "a stage's name is a letter, and then letters, digits and -_.");
	}
	return 0;
}

static json_t *predefined_args(const struct plan_request *request)
{
	static const char *const sides[] = { "BUILD", "TARGET" };
	AUTO_FREE char *platform = xasprintf("linux/%s", plan_architecture());
	const char *const pairs[][2] = { { "PLATFORM", platform },
					 { "OS", "linux" },
					 { "OSVERSION", "" },
					 { "ARCH", plan_architecture() },
					 { "VARIANT", "" } };
	json_t *args =
		json_pack("{so}", "TARGETSTAGE", json_from_text(request->target ?: "default"));

	for (size_t i = 0; i < 2 * ARRAY_LEN(pairs); i++) {
		AUTO_FREE char *name = xasprintf("%s%s", sides[i % 2], pairs[i / 2][0]);

		json_object_set_new(
			args, name,
			json_string(json_get_text(request->args, name, pairs[i / 2][1])));
	}
	return args;
}

static int find_stages(struct planner *planner, struct error *err)
{
	const struct dockerfile *file = planner->request->file;
	struct build_plan *plan = planner->plan;
	struct stage above = { .values = planner->globals };
	int r = 0;

	for (size_t i = 0; r == 0 && i < file->n; i++) {
		const struct instruction *it = &file->v[i];

		plan->line = it->line;
		if (it->keyword == KEYWORD_FROM)
			r = add_stage(plan, it, i, err);
		if (plan->n_stages)
			plan->stages[plan->n_stages - 1].end = i + 1;
		else if (it->keyword == KEYWORD_ARG)
			r = plan_setting(&(struct planning){
				planner, &above, it,
				.variables = { above.values, file->escape, &planner->work }, err });
		else
			r = fail(err, EINVAL, "only ARG may stand above the first FROM");
	}
	planner->n_written = plan->n_stages;
	return r;
}

int build_plan_make(struct build_plan *plan, const struct plan_request *request, struct error *err)
{
	AUTO_JSON json_t *globals = predefined_args(request);
	struct planner planner = { plan, request, .globals = globals };
	struct stage *target;
	int r;

	*plan = (struct build_plan){ .stages = xcalloc(PLAN_STAGES_MAX, sizeof(*plan->stages)),
				     .args = json_copy(globals),
				     .secrets = json_object() };
	r = find_stages(&planner, err);
	if (r < 0)
		return r;
	plan->line = 0;
	if (!plan->n_stages)
		return fail(err, EINVAL, "it has no FROM");
	target = request->target ? find_stage(plan, request->target, plan->n_stages) :
				   &plan->stages[plan->n_stages - 1];
	if (!target)
		return fail(err, ENOENT, "--target: no FROM ends in 'AS %.80s'", request->target);
	return plan_stage(&planner, target, err);
}

void build_plan_free(struct build_plan *plan)
{
	for (struct stage *s = plan->stages; s && s < plan->stages + plan->n_stages; s++) {
		for (size_t i = 0; i < s->n_steps; i++) {
			free(s->steps[i].text);
			json_decref(s->steps[i].spec);
		}
		free(s->steps);
		free(s->name);
		free(s->image);
		json_decref(s->config);
		json_decref(s->values);
	}
	free(plan->stages);
	free(plan->order);
	json_decref(plan->args);
	json_decref(plan->secrets);
	*plan = (struct build_plan){ 0 };
}
