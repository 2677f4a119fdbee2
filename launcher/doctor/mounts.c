/* The checks that mount something: /proc, an overlay, and an overlay in the state directory. */
#include <fcntl.h>
#include <mntent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/text.h"
#include "base/tree.h"
#include "evidence/runs.h"
#include "launcher/doctor/check.h"

static int mount_proc(struct error *err)
{
	if (mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) < 0)
		return fail_errno(err, "cannot mount a new /proc");
	return 0;
}

/* A mount that covers part of /proc, or NULL. binfmt_misc covers only an empty folder. */
static char *find_proc_mask(void)
{
	FILE *table = setmntent("/proc/self/mounts", "re");
	char *found = NULL;

	if (!table)
		return NULL;
	for (const struct mntent *entry; !found && (entry = getmntent(table));)
		if (strncmp(entry->mnt_dir, "/proc/", 6) == 0 &&
		    !strstr(entry->mnt_dir, "/binfmt_misc"))
			found = xstrdup(entry->mnt_dir);
	endmntent(table);
	return found;
}

void check_proc(struct finding *finding)
{
	static const char fix[] =
		"In Docker, add --security-opt systempaths=unconfined to `docker run`.\n"
		"In Podman, add --security-opt unmask=ALL.\n"
		"In Kubernetes, set procMount to Unmasked.\n"
		"In a systemd unit, remove ProtectKernelTunables= and ProtectKernelLogs=.";
	struct error err;

	if (doctor_probe(0, NULL, mount_proc, &err) == 0) {
		finding_set(finding, HEALTH_OK, NULL, "a private /proc can be mounted");
		return;
	}

	AUTO_FREE char *mask = find_proc_mask();
	if (mask)
		finding_set(finding, HEALTH_FAIL, fix,
			    "/proc is masked (a mount covers %s), so the kernel refuses a new one",
			    mask);
	else
		finding_set(finding, HEALTH_FAIL, fix, "%s", err.text);
}

/* Replacing a lower folder needs xattrs and whiteouts, which some filesystems lack. */
static int use_overlay_here(struct error *err)
{
	static const char *const folders[] = { "lower", "lower/d", "upper", "work", "merged" };

	for (size_t i = 0; i < ARRAY_LEN(folders); i++)
		if (mkdir(folders[i], 0700) < 0)
			return fail_errno(err, "cannot make a folder");
	if (mount("overlay", "merged", "overlay", 0,
		  "lowerdir=lower,upperdir=upper,workdir=work,userxattr,volatile") < 0)
		return fail_errno(err, "cannot mount an overlay");
	if (rmdir("merged/d") < 0 || mkdir("merged/d", 0700) < 0)
		return fail_errno(err, "cannot replace a folder in an overlay");
	return 0;
}

/* Read-only, since tmpfs cannot be a whole upper layer before Linux 6.6. */
static int mount_overlay(struct error *err)
{
	if (mount("tmpfs", "/proc", "tmpfs", 0, NULL) < 0 || chdir("/proc") < 0 ||
	    mkdir("a", 0700) < 0 || mkdir("b", 0700) < 0)
		return fail_errno(err, "cannot set up a tmpfs");
	if (mount("overlay", "a", "overlay", MS_RDONLY, "lowerdir=a:b,userxattr") < 0)
		return fail_errno(err, "cannot mount an overlay");
	return 0;
}

void check_overlay(struct finding *finding)
{
	struct error err;

	if (doctor_probe(0, NULL, mount_overlay, &err) == 0)
		finding_set(finding, HEALTH_OK, NULL, "overlays can be mounted");
	else
		finding_set(finding, HEALTH_NOTE,
			    "sudo modprobe overlay (in a container, on the host)",
			    "%s: workspaces and caches will be copied, which is slower", err.text);
}

int doctor_make_scratch(char **path, struct error *err)
{
	struct state state = STATE_INIT;

	int r = state_open(&state, true, err);
	if (r < 0)
		return r;
	*path = xasprintf("%s/doctor-XXXXXX", state.path);
	if (!mkdtemp(*path))
		r = fail_errno(err, "cannot write to the state directory %s", state.path);
	state_close(&state);
	return r;
}

void doctor_remove_scratch(char *path)
{
	struct error err;

	if (tree_remove(AT_FDCWD, path, &err) < 0)
		say("%s", err.text);
	*strrchr(path, '/') = '\0';
}

void check_state(struct finding *finding)
{
	AUTO_FREE char *path = NULL;
	struct error err;

	if (doctor_make_scratch(&path, &err) < 0) {
		finding_set(finding, HEALTH_FAIL,
			    "Set AGENTRUN_HOME to a directory that you alone can write.", "%s",
			    err.text);
		return;
	}
	doctor_remove_scratch(path);
	finding_set(finding, HEALTH_OK, NULL, "runs are kept in %s", path);
}

void check_state_overlay(struct finding *finding)
{
	AUTO_FREE char *path = NULL;
	struct error err;

	if (doctor_make_scratch(&path, &err) < 0) {
		finding_set(finding, HEALTH_SKIPPED, NULL, "not tried: %s", err.text);
		return;
	}

	int r = doctor_probe(0, path, use_overlay_here, &err);
	doctor_remove_scratch(path);
	if (r == 0)
		finding_set(finding, HEALTH_OK, NULL, "the state directory can hold overlays");
	else
		finding_set(
			finding, HEALTH_NOTE,
			"Set AGENTRUN_HOME to a directory on ext4, XFS or Btrfs (in a container, a volume).",
			"%s cannot hold an overlay (%s): workspaces and caches will be copied, which is slower",
			path, err.text);
}
