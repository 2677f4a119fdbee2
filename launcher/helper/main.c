/* agentrun-helper: see helper.h. */
#include <signal.h>
#include <string.h>

#include "base/text.h"
#include "launcher/helper/helper.h"

int main(int argc, char **argv)
{
	uint64_t init, limit;
	sigset_t all;

	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);
	if (argc >= 3 && text_to_u64(argv[2], INT32_MAX, &init) && init > 1) {
		if (strcmp(argv[1], "freeze") == 0)
			return freezer_main((pid_t)init);
		if (strcmp(argv[1], "disk") == 0 && argc > 3 &&
		    text_to_u64(argv[3], UINT64_MAX, &limit))
			return disk_meter_main((pid_t)init, limit, argv + 4);
	}
	say("agentrun-helper is started by agentrun, not by hand");
	return DISK_FAILED;
}
