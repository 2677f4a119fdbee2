/*
 * The kernel verifies and compiles the filter at every launch, so it has to be short. One
 * libseccomp filter for a whole profile is not: it has a single default action, and spells out each
 * call. So a filter is put together from
 *
 *	a binary search among the runs of call numbers that are treated alike
 *	a libseccomp filter for each call that has conditions, listing only its exceptions
 *	a libseccomp filter with no rules, which kills other ABIs and gives the profile's default
 */
#include "seccomp/rules.h"

#include <errno.h>
#include <seccomp.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/io.h"
#include "seccomp/profile.h"

enum { CALLS_MAX = 1024 };

/* What one libseccomp filter is made of. */
struct part {
	const struct call *call; /* may be NULL */
	int number;		 /* libseccomp's, for the call */
	uint32_t last_action;
};

/* The code for the calls from `first` up to the next run. */
struct run {
	uint32_t first;
	struct buf code;
};

/* The calls that Landlock refuses to a process under file rules, and that make a mount visible. */
static const char *const mount_calls[] = { "mount", "move_mount", "pivot_root" };

static bool permits_mounts(const struct rules *rules)
{
	for (size_t i = 0; i < ARRAY_LEN(mount_calls); i++) {
		const struct call *call = rules_find_call(rules, mount_calls[i]);

		for (size_t k = 0; call && k < call->matches.n; k++)
			if (call->matches.v[k].action == SECCOMP_RET_ALLOW)
				return true;
	}
	return false;
}

static int add_match(scmp_filter_ctx filter, int number, const struct match *match)
{
	struct scmp_arg_cmp tests[MATCH_ARGS];
	unsigned n = 0;

	for (unsigned arg = 0; arg < MATCH_ARGS; arg++)
		if (match->mask[arg])
			tests[n++] = SCMP_CMP64(arg, SCMP_CMP_MASKED_EQ, match->mask[arg],
						match->value[arg]);
	return seccomp_rule_add_array(filter, match->action, number, n, tests);
}

static int configure(scmp_filter_ctx filter, uint32_t arch, struct error *err)
{
	int r = seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS);

	if (r == 0 && arch != seccomp_arch_native()) {
		r = seccomp_arch_remove(filter, SCMP_ARCH_NATIVE);
		if (r == 0)
			r = seccomp_arch_add(filter, arch);
	}
	return r < 0 ? fail(err, -r, "cannot set up libseccomp: %s", strerror(-r)) : 0;
}

static int add_exceptions(scmp_filter_ctx filter, const struct part *part, struct error *err)
{
	for (size_t i = 0; part->call && i < part->call->matches.n; i++) {
		const struct match *match = &part->call->matches.v[i];
		int r = match->action == part->last_action ? 0 :
							     add_match(filter, part->number, match);

		if (r < 0)
			return fail(err, -r, "libseccomp refuses the rules for %s: %s",
				    part->call->name, strerror(-r));
	}
	return 0;
}

/* libseccomp exports only to a descriptor. */
static int export(scmp_filter_ctx filter, struct buf *code, struct error *err)
{
	AUTO_CLOSE int scratch = memfd_create("filter", MFD_CLOEXEC);
	AUTO_BUF struct buf made = { 0 };
	int r;

	if (scratch < 0)
		return fail_errno(err, "cannot make a scratch file");
	r = seccomp_export_bpf(filter, scratch);
	if (r < 0)
		return fail(err, -r, "libseccomp cannot build the filter: %s", strerror(-r));
	if (lseek(scratch, 0, SEEK_SET) < 0 || read_all(scratch, SIZE_MAX / 2, &made) < 0)
		return fail_errno(err, "cannot read the filter back");
	buf_add(code, made.data, made.len);
	return 0;
}

/* Appends a whole filter, which always ends in a verdict. */
static int add_part(const struct part *part, uint32_t arch, struct buf *code, struct error *err)
{
	/* Linux 5.15 has this level. Stating it keeps the builder's kernel out of the result. */
	scmp_filter_ctx filter = seccomp_api_set(3) == 0 ? seccomp_init(part->last_action) : NULL;
	int r;

	if (!filter)
		return fail(err, ENOMEM, "cannot start libseccomp");
	r = configure(filter, arch, err);
	r = r ?: add_exceptions(filter, part, err);
	r = r ?: export(filter, code, err);
	seccomp_release(filter);
	return r;
}

static void emit(struct buf *code, uint16_t op, uint32_t k, uint8_t yes, uint8_t no)
{
	buf_add(code, &(struct sock_filter){ op, yes, no, k }, sizeof(struct sock_filter));
}

/* Appends `body`, to be run only if comparing the accumulator with `k` gives `wanted`. */
static void emit_if(struct buf *code, uint16_t comparison, uint32_t k, bool wanted,
		    const struct buf *body)
{
	const uint32_t length = (uint32_t)(body->len / sizeof(struct sock_filter));
	const bool far = length > UINT8_MAX;
	const uint8_t enter = far, skip = far ? 0 : (uint8_t)length;

	emit(code, BPF_JMP | comparison | BPF_K, k, wanted ? enter : skip, wanted ? skip : enter);
	if (far)
		emit(code, BPF_JMP | BPF_JA, length, 0, 0);
	buf_add(code, body->data, body->len);
}

/* The kernel tries every call number as it loads a filter, so each has to get a quick answer. */
static void emit_search(struct buf *code, const struct run *runs, size_t n)
{
	AUTO_BUF struct buf lower = { 0 };

	if (n == 1) {
		buf_add(code, runs->code.data, runs->code.len);
		return;
	}
	emit_search(&lower, runs, n / 2);
	emit_if(code, BPF_JGE, runs[n / 2].first, false, &lower);
	emit_search(code, runs + n / 2, n - n / 2);
}

static bool has_exceptions(const struct part *part)
{
	for (size_t i = 0; i < part->call->matches.n; i++)
		if (part->call->matches.v[i].action != part->last_action)
			return true;
	return false;
}

/* Jumps go forward, so all before the first look at an argument only finds the call. */
static void add_from_arguments(struct buf *code, const struct buf *filter)
{
	for (size_t at = 0; at < filter->len; at += sizeof(struct sock_filter)) {
		const struct sock_filter *op = (const void *)(filter->data + at);

		if (op->code == (BPF_LD | BPF_W | BPF_ABS) &&
		    op->k >= offsetof(struct seccomp_data, args)) {
			buf_add(code, op, filter->len - at);
			return;
		}
	}
	buf_add(code, filter->data, filter->len);
}

static int add_call(const struct call *call, uint32_t fallback, uint32_t arch, struct buf *code,
		    struct error *err)
{
	struct part part = { call,
			     .last_action = call && call->covered ? call->last_action : fallback };
	AUTO_BUF struct buf filter = { 0 };
	int r;

	if (!call || !has_exceptions(&part)) {
		emit(code, BPF_RET | BPF_K, part.last_action, 0, 0);
		return 0;
	}
	if (!names_syscall(call->name, arch, &part.number))
		return fail(err, EINVAL, "this libseccomp cannot put conditions on %s", call->name);
	r = add_part(&part, arch, &filter, err);
	add_from_arguments(code, &filter);
	return r;
}

static bool same_code(const struct buf *a, const struct buf *b)
{
	return a->len == b->len && memcmp(a->data, b->data, a->len) == 0;
}

/* A number of CALLS_MAX or more is left to the code that follows. */
static int add_calls(const struct rules *rules, uint32_t arch, struct buf *code, struct error *err)
{
	const struct call *calls[CALLS_MAX] = { 0 };
	AUTO_FREE struct run *runs = NULL;
	AUTO_BUF struct buf search = { 0 };
	size_t n = 0;
	int r = 0;

	for (const struct call *call = rules->calls; call < rules->calls + rules->n_calls; call++) {
		const int number = names_kernel_number(call->name, arch);

		if (number >= CALLS_MAX)
			return fail(err, ERANGE, "the number of %s is too high", call->name);
		if (number >= 0)
			calls[number] = call;
	}
	for (uint32_t number = 0; r == 0 && number < CALLS_MAX; number++) {
		struct run run = { .first = number };

		r = add_call(calls[number], rules->fallback, arch, &run.code, err);
		if (r < 0 || (n > 0 && same_code(&run.code, &runs[n - 1].code)))
			buf_free(&run.code);
		else
			ARRAY_PUSH(runs, n, run);
	}
	if (r == 0)
		emit_search(&search, runs, n);
	while (n > 0)
		buf_free(&runs[--n].code);
	emit(code, BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr), 0, 0);
	emit_if(code, BPF_JGE, CALLS_MAX, false, &search);
	return r;
}

int compile_rules(const struct rules *rules, uint32_t arch, int fd, struct error *err)
{
	uint32_t trailer = TRAILER_VERSION | (permits_mounts(rules) ? TRAILER_PERMITS_MOUNTS : 0);
	AUTO_BUF struct buf calls = { 0 }, code = { 0 };
	int r = add_calls(rules, arch, &calls, err);

	if (r < 0)
		return r;
	emit(&code, BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, arch), 0, 0);
	emit_if(&code, BPF_JEQ, arch, true, &calls);
	r = add_part(&(struct part){ .last_action = rules->fallback }, arch, &code, err);
	if (r < 0)
		return r;
	if (code.len >= BPF_MAXINSNS * sizeof(struct sock_filter))
		return fail(err, E2BIG, "the filter passes the kernel's limit of %d instructions",
			    BPF_MAXINSNS);
	shorten_filter(&code);
	emit(&code, TRAILER_CODE, trailer, 0, 0);
	r = write_all(fd, code.data, code.len);
	return r < 0 ? fail(err, -r, "cannot write the filter: %s", strerror(-r)) : 0;
}
