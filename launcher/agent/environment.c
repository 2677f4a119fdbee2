#include "launcher/agent/environment.h"

#include <string.h>

#include "base/alloc.h"
#include "base/text.h"

#define DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

static bool is_named(const struct policy_env *env, const char *entry)
{
	AUTO_FREE char *name = xstrndup(entry, strcspn(entry, "="));

	for (size_t i = 0; i < env->pass.n; i++)
		if (text_glob(env->pass.v[i], name))
			return true;
	return strcmp(name, "TERM") == 0 || strcmp(name, "COLORTERM") == 0;
}

/* The caller's PATH and locale mean nothing in an image, so there they pass only if named. */
static void apply_with_image(struct strv *env, const struct policy_env *policy, const json_t *image)
{
	AUTO_STRV struct strv caller = { 0 };

	for (size_t i = 0; i < json_array_size(image); i++) {
		const char *entry = json_string_value(json_array_get(image, i)) ?: "";
		AUTO_FREE char *name = xstrndup(entry, strcspn(entry, "="));

		if (*name && entry[strlen(name)] && strcmp(name, "PWD") != 0 &&
		    !text_after(name, "AGENTRUN_"))
			strv_setenv(env, name, entry + strlen(name) + 1);
	}
	for (char **entry = environ; entry && *entry; entry++)
		if (is_named(policy, *entry))
			strv_push(&caller, *entry);
	policy_env_apply(policy, caller.v, env);
}

void environment_build(struct strv *env, const struct policy *policy, const struct account *account,
		       const struct root *root, const char *run_id)
{
	strv_setenv(env, "PATH", DEFAULT_PATH);
	strv_setenv(env, "HOME", root_home(root));
	strv_setenv(env, "PWD", root_cwd(root));
	strv_setenv(env, "USER", account->name);
	strv_setenv(env, "LOGNAME", account->name);
	strv_setenv(env, "AGENTRUN_RUN", run_id);
	if (root_image_env(root))
		apply_with_image(env, &policy->env, root_image_env(root));
	else
		policy_env_apply(&policy->env, environ, env);
}
