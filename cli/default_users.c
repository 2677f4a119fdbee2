#include "cli/default_users.h"

#include "base/userns_many.h"

int default_users(struct policy *policy, struct error *why_one)
{
	struct idmap ids;
	int r = 0;

	if (policy->sandbox.users != CHOICE_UNSET)
		return 0;
	if (policy->sandbox.kernel == SANDBOX_KERNEL_GVISOR)
		r = fail(why_one, ENOTSUP, "sandbox.kernel = gvisor has one user");
	r = r ?: idmap_get(&ids, why_one) ?: userns_check_many(&ids, why_one);
	policy->sandbox.users = r == 0 ? SANDBOX_USERS_MANY : SANDBOX_USERS_ONE;
	return r;
}
