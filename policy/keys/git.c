#include "policy/keys/git.h"

#include <string.h>

#include "base/alloc.h"
#include "base/text.h"

#define NAME_CHARS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

void (*policy_list_remotes)(const char *folder, struct strv *urls);

/* NULL unless it is a plain path. */
static char *repository_of(const char *path)
{
	char *name = xstrdup(path + strspn(path, "/"));
	size_t len = strlen(name);

	while (len > 0 && name[len - 1] == '/')
		name[--len] = '\0';
	if (text_ends_with(name, ".git"))
		name[len - strlen(".git")] = '\0';
	if (*name && !name[strspn(name, NAME_CHARS "-./~")] && !strstr(name, "..") &&
	    !text_ends_with(name, ".git") && !text_ends_with(name, "/"))
		return name;
	free(name);
	return NULL;
}

static int parse_repository(const struct value *v, void *field, struct error *err)
{
	char *name = repository_of(v->text);

	if (!name)
		return fail(err, EINVAL,
			    "expected OWNER/NAME with no host, or " REPOSITORY_WORKSPACE);
	*(char **)field = name;
	if (v->source->resolved && strcmp(name, REPOSITORY_WORKSPACE) == 0)
		return fail(err, EINVAL, "a resolved policy names its repository");
	return 0;
}

const struct key_type type_repository = {
	.parse = parse_repository,
	.format = type_format_text,
	.clear = type_clear_text,
};

static bool is_pattern(const char *text, const char *barred)
{
	for (const char *c = text; *c; c++)
		if ((unsigned char)*c <= ' ' || *c == 0x7f || strchr(barred, *c))
			return false;
	return *text;
}

static int parse_push(const struct value *v, void *field, struct error *err)
{
	const char *option = text_after(v->text, PUSH_OPTION);
	const char *deleted = text_after(v->text, PUSH_DELETE), *ref = deleted ?: v->text;
	AUTO_FREE char *full = NULL;

	if (option ? !is_pattern(option, "\"'#;") : !is_pattern(ref, "\"'#;~^:?[\\") || *ref == '/')
		return fail(
			err, EINVAL,
			"\"%.80s\" is not a branch such as agent/*, a ref such as refs/tags/v*, " PUSH_DELETE
			"BRANCH or " PUSH_OPTION "TEXT; put commas between them",
			v->text);
	full = xasprintf("%s%s%s", deleted ? PUSH_DELETE : "",
			 option || text_after(ref, "refs/") ? "" : "refs/heads/", ref);
	return type_parse_unique(&(struct value){ .text = full }, field, err);
}

const struct key_type type_push = {
	.split = SPLIT_WORDS,
	.adds = true,
	.parse = parse_push,
	.format = type_format_strv,
	.clear = type_clear_strv,
};

static int parse_operation(const struct value *v, void *field, struct error *err)
{
	if (v->text[strspn(v->text, NAME_CHARS "*")] || strcmp(v->text, "mutation") == 0)
		return fail(err, EINVAL,
			    "\"%.80s\" is not " GRAPHQL_QUERY " or the name of a mutation, such as "
			    "createPullRequest; put commas between them",
			    v->text);
	return type_parse_unique(v, field, err);
}

const struct key_type type_graphql = {
	.split = SPLIT_WORDS,
	.adds = true,
	.parse = parse_operation,
	.format = type_format_strv,
	.clear = type_clear_strv,
};

/* A host's API may be at api.HOST, and its ssh at ssh.HOST. */
static bool serves(const struct service *service, const char *host)
{
	host = text_after_nocase(host, "ssh.") ?: host;
	for (size_t i = 0; i < service->hosts.n; i++) {
		const struct host *own = &service->hosts.v[i].host;

		if (own->kind == HOST_NAME &&
		    strcasecmp(text_after(own->name, "api.") ?: own->name, host) == 0)
			return true;
	}
	return false;
}

/* A remote is SCHEME://[USER@]HOST[:PORT]/PATH, or [USER@]HOST:PATH. */
static char *repository_at(const struct service *service, const char *url)
{
	const char *scheme = strstr(url, "://"), *start = scheme ? scheme + 3 : url;
	const size_t len = strcspn(start, scheme ? "/" : ":/");
	AUTO_FREE char *authority = xstrndup(start, len);
	char *host = strrchr(authority, '@') ? strrchr(authority, '@') + 1 : authority;

	host[strcspn(host, ":")] = '\0';
	if (start[len] != (scheme ? '/' : ':') || !serves(service, host))
		return NULL;
	return repository_of(start + len + 1);
}

static char *find_repository(const struct policy *p, const struct service *service)
{
	const char *folder = p->files.workspace.source ?: "";
	AUTO_STRV struct strv urls = { 0 };

	if (*folder == '/' && policy_list_remotes)
		policy_list_remotes(folder, &urls);
	for (size_t i = 0; i < urls.n; i++) {
		AUTO_FREE char *name = repository_at(service, urls.v[i]);

		if (name && strcmp(name, REPOSITORY_WORKSPACE) != 0)
			return take_ptr(name);
	}
	return xstrdup(REPOSITORY_NONE);
}

int git_rules_finish(const struct policy *p, struct service *service, struct error *err)
{
	struct git_rules *rules = &service->git;
	const bool guarded = rules->push.n || rules->graphql.n;

	if (guarded && service->kind != SERVICE_HTTP)
		return fail(err, EINVAL, "push and graphql need kind = http");
	if (rules->repository && !guarded)
		return fail(err, EINVAL,
			    "repository limits only push and graphql; add one of them");
	if (rules->repository && strcmp(rules->repository, REPOSITORY_WORKSPACE) == 0) {
		free(rules->repository);
		rules->repository = find_repository(p, service);
	}
	return 0;
}
