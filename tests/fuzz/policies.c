/* Apart from fuzz.c, since policy/ and seccomp/ cannot be linked together. */
#include "policy/policy.h"
#include "tests/fuzz/fuzz.h"

struct policy *fuzz_policy(const char *text)
{
	struct policy *p = NULL;
	struct error err;

	if (policy_from_text(text, strlen(text), &p, &err) < 0)
		fuzz_fail(__FILE__, __LINE__, err.text, NULL, NULL);
	return p;
}
