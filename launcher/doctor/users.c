/* Whether `sandbox.users = many` can be had. Runs that do not ask for it work either way. */
#include "base/userns_many.h"
#include "launcher/doctor/check.h"

void check_users(struct finding *finding)
{
	struct idmap map;
	struct error err;

	if (idmap_get(&map, &err) == 0 && userns_check_many(&map, &err) == 0)
		finding_set(finding, HEALTH_OK, NULL,
			    "sandbox.users = many works, with the host's uids from %u on",
			    map.uids.first);
	else
		finding_set(finding, HEALTH_NOTE, err.text,
			    "sandbox.users = many cannot be had: a sandbox has one user");
}
