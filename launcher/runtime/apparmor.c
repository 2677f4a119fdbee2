#include "launcher/runtime/apparmor.h"

#include <fcntl.h>
#include <string.h>

#include "base/io.h"
#include "base/procfs.h"
#include "base/text.h"

#define ATTRIBUTES "/proc/thread-self/attr/apparmor/"

int apparmor_enter_init(struct error *err)
{
	AUTO_FREE char *label = procfs_read(AT_FDCWD, ATTRIBUTES "current");
	const char *mode = label ? text_after(label, "agentrun (") : NULL;

	/* Earlier releases shipped a single profile, in the mode "unconfined". */
	if (!mode || text_after(mode, "unconfined"))
		return 0;
	if (write_existing(AT_FDCWD, ATTRIBUTES "current", "changeprofile agentrun-init") < 0 ||
	    write_existing(AT_FDCWD, ATTRIBUTES "exec", "exec agentrun-init") < 0)
		return fail(err, errno,
			    "cannot enter the AppArmor profile agentrun-init: %s; load what "
			    "`agentrun doctor --apparmor` prints, and start without no_new_privs",
			    strerror(errno));
	return 0;
}
