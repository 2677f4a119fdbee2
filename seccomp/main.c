/* agentrun-seccomp compiles a profile. It is separate so that a launch needs no libseccomp. */
#include <fcntl.h>
#include <getopt.h>
#include <seccomp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/install.h"
#include "base/text.h"
#include "seccomp/rules.h"

static int usage(void)
{
	(void)fputs("usage: agentrun-seccomp [--arch x86_64|aarch64] PROFILE OUT.bpf\n"
		    "OUT.bpf may be - for standard output.\n",
		    stderr);
	return 2;
}

static int write_filter(const struct rules *rules, uint32_t arch, const char *path,
			struct error *err)
{
	AUTO_CLOSE int fd = -1;

	if (strcmp(path, "-") == 0)
		return compile_rules(rules, arch, STDOUT_FILENO, err);
	fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
	if (fd < 0)
		return fail_errno(err, "cannot create %s", path);
	return compile_rules(rules, arch, fd, err);
}

/* One line with no prefix, as from a compiler: the launcher makes it its own message. */
static int print_error(const struct error *err)
{
	AUTO_FREE char *line = text_escape(err->text, strlen(err->text));

	(void)fprintf(stderr, "%s\n", line);
	return EXIT_FAILURE;
}

int main(int argc, char **argv)
{
	static const struct option options[] = { { "arch", required_argument, NULL, 'a' }, { 0 } };
	uint32_t arch = seccomp_arch_native();
	AUTO_FREE char *shipped = NULL;
	struct rules rules = { 0 };
	struct error err = { 0 };
	int option, r;

	while ((option = getopt_long(argc, argv, "", options, NULL)) != -1) {
		arch = option == 'a' ? seccomp_arch_resolve_name(optarg) : 0;
		if (arch != SCMP_ARCH_X86_64 && arch != SCMP_ARCH_AARCH64)
			return usage();
	}
	if (argc - optind != 2)
		return usage();
	r = install_path(INSTALL_SHARE "seccomp", &shipped, &err);
	if (r == 0)
		r = rules_load(argv[optind], shipped, &rules, &err);
	if (r == 0)
		r = write_filter(&rules, arch, argv[optind + 1], &err);
	rules_free(&rules);
	return r < 0 ? print_error(&err) : EXIT_SUCCESS;
}
