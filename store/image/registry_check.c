#include "store/image/registry_check.h"

#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "policy/decide/decide.h"
#include "store/image/reference.h"

#define HUB_SERVER "registry-1.docker.io"
#define HTTPS_PORT 443

/* `registry` is HOST or HOST:PORT, with an IPv6 address in brackets. */
static int check(const char *registry, const struct policy *policy, struct error *err)
{
	const char *start = registry + (*registry == '[');
	AUTO_FREE char *host = xstrndup(start, strcspn(start, *registry == '[' ? "]" : ":"));
	const char *colon = strchr(start + strlen(host), ':');
	struct target target = { .proto = PROTO_TCP };
	char name[NAME_TEXT_MAX];
	uint64_t port = HTTPS_PORT;
	struct verdict verdict;

	if (colon && !text_to_u64(colon + 1, UINT16_MAX, &port))
		return fail(err, EINVAL, "%.300s is not HOST:PORT", registry);
	target.port = (uint16_t)port;
	if (!addr_parse(host, &target.addr)) {
		if (!name_normalise(host, strlen(host), name))
			return fail(err, EINVAL, "%.300s is not a host name", host);
		target.name = name;
	}
	verdict = decide_connect(policy, &target, NULL);
	if (strcmp(verdict.reason, REASON_DENIED) != 0 &&
	    strcmp(verdict.reason, REASON_TRIPWIRE) != 0)
		return 0;
	return fail(err, EPERM, "the policy forbids pulling from %s, by '%s'", registry,
		    verdict.rule);
}

int registry_check(const char *reference, const struct policy *policy, struct error *err)
{
	AUTO_REFERENCE struct reference parsed = { 0 };
	int r = reference_parse(&parsed, reference, err);

	r = r ?: check(parsed.registry, policy, err);
	if (r == 0 && strcmp(parsed.registry, DOCKER_HUB) == 0)
		return check(HUB_SERVER, policy, err);
	return r;
}
