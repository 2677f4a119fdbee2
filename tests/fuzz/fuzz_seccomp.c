/* Seccomp profiles. The compiled filter is run here, and must do what the rules say. */
#include <seccomp.h>

#include "base/io.h"
#include "seccomp/profile.h"
#include "seccomp/rules.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/scratch.h"

#define PIECES_MAX 64 /* libseccomp takes seconds over thousands */

static bool jumps(const struct sock_filter *op, uint32_t a)
{
	if (op->code == (BPF_JMP | BPF_JEQ | BPF_K))
		return a == op->k;
	if (op->code == (BPF_JMP | BPF_JGT | BPF_K))
		return a > op->k;
	require(op->code == (BPF_JMP | BPF_JGE | BPF_K));
	return a >= op->k;
}

/* The part of classic BPF that libseccomp uses. */
static uint32_t run_filter(const struct profile *filter, const struct seccomp_data *call)
{
	uint32_t a = 0;

	for (size_t at = 0;; at++) {
		const struct sock_filter *op = &filter->code[at];

		require(at + 1 < filter->length);
		if (op->code == (BPF_RET | BPF_K))
			return op->k;
		if (op->code == (BPF_LD | BPF_W | BPF_ABS))
			memcpy(&a, (const char *)call + op->k, sizeof(a));
		else if (op->code == (BPF_ALU | BPF_AND | BPF_K))
			a &= op->k;
		else if (op->code == (BPF_JMP | BPF_JA))
			at += op->k;
		else
			at += jumps(op, a) ? op->jt : op->jf;
	}
}

static uint32_t action_of(const struct matches *set, uint32_t fallback, const __u64 *args)
{
	const struct match *found = NULL;

	for (size_t i = 0; i < set->n; i++) {
		bool fits = true;

		for (int arg = 0; arg < MATCH_ARGS; arg++)
			fits &= (args[arg] & set->v[i].mask[arg]) == set->v[i].value[arg];
		require(!fits || !found || found->action == set->v[i].action);
		found = fits ? &set->v[i] : found;
	}
	return found ? found->action : fallback;
}

/* Each piece with its free bits clear and set, and with each of its low bits flipped. */
static void try_call(const struct call *call, uint32_t fallback, const struct profile *filter)
{
	struct seccomp_data data = { .arch = seccomp_arch_native() };

	if (!names_syscall(call->name, data.arch, &data.nr) || data.nr < 0)
		return;
	for (size_t i = 0; i < call->matches.n * 8; i++) {
		const struct match *m = &call->matches.v[i / 8];

		for (int arg = 0; arg < MATCH_ARGS; arg++)
			data.args[arg] =
				(m->value[arg] | (i & 1 ? ~m->mask[arg] : 0)) ^ (i >> 1 & 3);
		require(run_filter(filter, &data) ==
			action_of(&call->matches, fallback, data.args));
	}
}

static void try_filter(const struct rules *rules)
{
	AUTO_CLOSE int fd = memory_file("filter", "", 0);
	struct profile filter;
	size_t pieces = 0;

	for (size_t i = 0; i < rules->n_calls; i++)
		pieces += rules->calls[i].matches.n;
	if (pieces > PIECES_MAX)
		return;
	require(compile_rules(rules, seccomp_arch_native(), fd, NULL) == 0);
	require(profile_read(fd, "filter", &filter, NULL) == 0);
	for (size_t i = 0; i < rules->n_calls; i++)
		try_call(&rules->calls[i], rules->fallback, &filter);
	profile_free(&filter);
}

void fuzz(const char *data, size_t len)
{
	static const char shipped[] = "allow read socket\ndeny EPERM socket if arg0 == AF_PACKET\n";
	struct error err = { "" };
	struct rules rules = { 0 };

	scratch_enter();
	scratch_write("/in/default.profile", shipped, strlen(shipped));
	scratch_write("/in/a.profile", data, len);
	if (rules_load("/in/a.profile", "/in", &rules, &err) == 0)
		try_filter(&rules);
	else
		require(err.text[0]);
	rules_free(&rules);
	scratch_leave();
}
