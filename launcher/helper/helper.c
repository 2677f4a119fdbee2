#include "launcher/helper/helper.h"

#include "base/install.h"
#include "base/msg.h"
#include "base/subprocess.h"

char *const *helper_environment(struct strv *env)
{
	static const char *const passed[] = { "LD_LIBRARY_PATH", "ASAN_OPTIONS", "UBSAN_OPTIONS" };
	static char *const none[] = { NULL };

	for (size_t i = 0; i < ARRAY_LEN(passed); i++)
		if (getenv(passed[i]))
			strv_setenv(env, passed[i], getenv(passed[i]));
	return env->v ? env->v : none;
}

pid_t helper_start(char *const *argv, int proc, int *channel, struct error *err)
{
	AUTO_STRV struct strv env = { 0 };
	AUTO_FREE char *path = NULL;
	int pair[2], r = install_path(INSTALL_LIBEXEC "agentrun-helper", &path, err);

	if (r < 0)
		return r;
	if (msg_pair(pair) < 0)
		return fail_errno(err, "cannot make a channel to %s", path);
	AUTO_CLOSE int ours = pair[0], theirs = pair[1];
	/* Not in a live workspace, where an empty entry of LD_LIBRARY_PATH would find libraries. */
	pid_t pid = subprocess_start(
		&(struct subprocess){ .program = path,
				      .argv = argv,
				      .env = helper_environment(&env),
				      .dir = "/",
				      .new_session = true,
				      SUBPROCESS_FDS(DEV_NULL, DEV_NULL, DEV_NULL, theirs, proc) },
		err);

	if (pid > 0)
		*channel = take_fd(&ours);
	return pid;
}
