#include <errno.h>
#include <limits.h>
#include <string.h>
#include <strings.h>

#include "base/alloc.h"
#include "base/text.h"
#include "policy/keys/key.h"
#include "policy/parse/expand.h"

#define FIELD(name) offsetof(struct policy_sandbox, name)

static int parse_root(const struct value *v, void *field, struct error *err)
{
	if (strcasecmp(v->text, "host") == 0)
		return 0;
	if (strncasecmp(v->text, POLICY_IMAGE, strlen(POLICY_IMAGE)) != 0)
		return expand_path(v->source, v->text, PATH_HOST, field, err);
	if (!ascii_is_alnum(v->text[strlen(POLICY_IMAGE)]))
		return fail(err, EINVAL, "write it as image:NAME; `agentrun image ls` lists them");
	*(char **)field = xasprintf(POLICY_IMAGE "%s", v->text + strlen(POLICY_IMAGE));
	return 0;
}

static void format_root(const struct key *key, const void *field, struct strv *out)
{
	if (*(char *const *)field)
		type_format_text(key, field, out);
	else
		strv_push(out, "host");
}

static const struct key_type type_root = {
	.verbatim = "",
	.parse = parse_root,
	.format = format_root,
	.clear = type_clear_text,
};

static int parse_cwd(const struct value *v, void *field, struct error *err)
{
	return expand_path(v->source, v->text, PATH_INSIDE, field, err);
}

static const struct key_type type_cwd = {
	.verbatim = "",
	.parse = parse_cwd,
	.format = type_format_text,
	.clear = type_clear_text,
};

static int parse_hostname(const struct value *v, void *field, struct error *err)
{
	const char *c = v->text;

	while (ascii_is_alnum(*c) || (c > v->text && *c && strchr("._-", *c)))
		c++;
	if (*c || c - v->text > HOST_NAME_MAX)
		return fail(err, EINVAL,
			    "a host name has up to %d letters, digits, '.', '_' and '-'",
			    HOST_NAME_MAX);
	*(char **)field = xstrdup(v->text);
	return 0;
}

static const struct key_type type_hostname = {
	.parse = parse_hostname,
	.format = type_format_text,
	.clear = type_clear_text,
};

static int parse_seccomp(const struct value *v, void *field, struct error *err)
{
	static const char *const shipped[] = { "default", "strict", "nested" };

	if (strpbrk(v->text, "/."))
		return expand_path(v->source, v->text, PATH_HOST, field, err);
	for (size_t i = 0; i < ARRAY_LEN(shipped); i++) {
		if (strcasecmp(v->text, shipped[i]) == 0) {
			*(char **)field = xstrdup(shipped[i]);
			return 0;
		}
	}
	return fail(err, EINVAL,
		    "\"%.80s\" is not default, strict or nested; for a file, write ./%.80s",
		    v->text, v->text);
}

static const struct key_type type_seccomp = {
	.verbatim = "",
	.parse = parse_seccomp,
	.format = type_format_text,
	.clear = type_clear_text,
};

static int parse_device(const struct value *v, void *field, struct error *err)
{
	if (!text_glob("*/*=*", v->text) || !ascii_is_alnum(*v->text) ||
	    text_ends_with(v->text, "=") || strpbrk(v->text, " \t\"*"))
		return fail(err, EINVAL,
			    "\"%.80s\" is not a CDI name such as nvidia.com/gpu=0; for a single "
			    "device file, use files.write",
			    v->text);
	return type_parse_unique(v, field, err);
}

static const struct key_type type_devices = {
	.split = SPLIT_WORDS,
	.adds = true,
	.parse = parse_device,
	.format = type_format_strv,
	.clear = type_clear_strv,
};

static const char *const users[] = {
	[SANDBOX_USER_SELF] = "self", [SANDBOX_USER_ROOT] = "root", NULL
};

static const char *const user_counts[] = {
	[SANDBOX_USERS_ONE] = "one", [SANDBOX_USERS_MANY] = "many", NULL
};

static const char *const answers[] = { [READ_ONLY_NO] = "no", [READ_ONLY_YES] = "yes", NULL };

const char *const sandbox_kernels[] = {
	[SANDBOX_KERNEL_SHARED] = "shared", [SANDBOX_KERNEL_GVISOR] = "gvisor", NULL
};

static int parse_kernel(const struct value *v, void *field, struct error *err)
{
	enum sandbox_kernel *kernel = field, wanted = *kernel;
	int r = type_choice.parse(v, &wanted, err);

	if (r < 0)
		return r;
	if (wanted < *kernel)
		return fail(err, EPERM,
			    "an earlier setting demands gvisor, and a later one cannot take it "
			    "away; change it where it is set");
	*kernel = wanted;
	return 0;
}

static void format_kernel(const struct key *key, const void *field, struct strv *out)
{
	type_choice.format(key, field, out);
}

static const struct key_type type_kernel = { .parse = parse_kernel, .format = format_kernel };

static const struct key keys[] = {
	{ "root", &type_root, FIELD(root), 0, NULL },
	{ "read_only", &type_choice, FIELD(read_only), KEY_OMIT_DEFAULT, answers },
	{ "user", &type_choice, FIELD(user), 0, users },
	{ "users", &type_choice, FIELD(users), KEY_OMIT_DEFAULT, user_counts },
	{ "kernel", &type_kernel, FIELD(kernel), KEY_OMIT_DEFAULT, sandbox_kernels },
	{ "cwd", &type_cwd, FIELD(cwd), KEY_MAY_BE_EMPTY, NULL },
	{ "hostname", &type_hostname, FIELD(hostname), KEY_MAY_BE_EMPTY | KEY_OMIT_DEFAULT, NULL },
	{ "seccomp", &type_seccomp, FIELD(seccomp), 0, NULL },
	{ "devices", &type_devices, FIELD(devices), 0, NULL },
	{ 0 },
};

static int finish(struct policy *p, struct error *err)
{
	if (p->sandbox.read_only && !text_after(p->sandbox.root ?: "", POLICY_IMAGE))
		return fail(err, EINVAL, "read_only needs root = image:NAME in [sandbox]");
	return 0;
}

const struct section section_sandbox = {
	.name = "sandbox",
	.offset = offsetof(struct policy, sandbox),
	.keys = keys,
	.finish = finish,
};
