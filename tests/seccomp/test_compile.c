/* Profiles are judged by what their filters do: each is compiled, then run by a BPF machine. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <seccomp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/io.h"
#include "seccomp/profile.h"
#include "seccomp/rules.h"
#include "tests/support/unit.h"

#define SHIPPED "configs/seccomp"
#define ALLOW SECCOMP_RET_ALLOW
#define KILL SECCOMP_RET_KILL_PROCESS
#define DENY(number) (SECCOMP_RET_ERRNO | (number))
#define HIGH (UINT64_C(1) << 32)

static int try_compile(const char *text, uint32_t arch, struct profile *out, struct error *err)
{
	AUTO_CLOSE int source = memory_file("test", text, strlen(text));
	AUTO_CLOSE int filter = memory_file("test", "", 0);
	struct rules rules;
	int r;

	assert_int_equal(dup2(source, 99), 99);
	r = rules_load("/dev/fd/99", SHIPPED, &rules, err);
	if (r < 0)
		return r;
	r = compile_rules(&rules, arch, filter, err);
	rules_free(&rules);
	return r < 0 ? r : profile_read(filter, "filter", out, err);
}

static struct profile compile(const char *text, uint32_t arch)
{
	struct profile profile = { 0 };
	struct error err = { 0 };

	if (try_compile(text, arch, &profile, &err) < 0)
		fail_msg("%s", err.text);
	return profile;
}

static uint32_t execute(const struct profile *profile, const struct seccomp_data *data)
{
	uint32_t a = 0;

	for (size_t pc = 0; pc < profile->length; pc++) {
		const struct sock_filter *op = &profile->code[pc];

		if (op->code == (BPF_RET | BPF_K))
			return op->k;
		if (op->code == (BPF_LD | BPF_W | BPF_ABS))
			memcpy(&a, (const char *)data + op->k, sizeof(a));
		else if (op->code == (BPF_ALU | BPF_AND | BPF_K))
			a &= op->k;
		else if (op->code == (BPF_JMP | BPF_JA))
			pc += op->k;
		else if (op->code == (BPF_JMP | BPF_JEQ | BPF_K))
			pc += a == op->k ? op->jt : op->jf;
		else if (op->code == (BPF_JMP | BPF_JGT | BPF_K))
			pc += a > op->k ? op->jt : op->jf;
		else if (op->code == (BPF_JMP | BPF_JGE | BPF_K))
			pc += a >= op->k ? op->jt : op->jf;
		else
			break;
	}
	fail_msg("the filter ran off its end, or has an unknown instruction");
	return 0;
}

static uint32_t verdict(const struct profile *profile, uint32_t arch, const char *call,
			uint64_t arg0, uint64_t arg1)
{
	struct seccomp_data data = { .nr = seccomp_syscall_resolve_name_arch(arch, call),
				     .arch = arch,
				     .args = { arg0, arg1 } };

	return execute(profile, &data);
}

static void rules_mean_what_they_say(void **state)
{
	static const struct {
		const char *text;
		uint64_t arg0, arg1;
		uint32_t action;
	} cases[] = {
		{ "allow read", 0, 0, ALLOW },
		{ "allow write", 0, 0, DENY(ENOSYS) },
		{ "default kill\nallow write", 0, 0, KILL },
		{ "default EPERM\nallow write", 0, 0, DENY(EPERM) },
		{ "allow read\ndeny ENOTSUP read", 0, 0, DENY(ENOTSUP) },
		{ "kill read\nallow read", 0, 0, ALLOW },
		{ "\xef\xbb\xbf# note\r\n\t allow write, read # why\r\n", 0, 0, ALLOW },
		{ "allow read\nkill read if arg0 == 5", 5, 0, KILL },
		{ "allow read\nkill read if arg0 == 5", HIGH | 5, 0, KILL },
		{ "allow read\nkill read if arg0 == 5", 4, 0, ALLOW },
		{ "allow read if arg0:64 == 5", HIGH | 5, 0, DENY(ENOSYS) },
		{ "allow read if arg0:64 == 0x100000005", HIGH | 5, 0, ALLOW },
		{ "allow read if arg0 != 1, 2", 2, 0, DENY(ENOSYS) },
		{ "allow read if arg0 != 1, 2", 3, 0, ALLOW },
		{ "allow read if arg0 < 10", 9, 0, ALLOW },
		{ "allow read if arg0 < 10", 10, 0, DENY(ENOSYS) },
		{ "allow read if arg0&PROT_READ|PROT_EXEC==PROT_READ", 3, 0, ALLOW },
		{ "allow read if arg0&PROT_READ|PROT_EXEC==PROT_READ", 7, 0, DENY(ENOSYS) },
		{ "allow read if arg0 == 1, 2 and arg1 == 3", 2, 3, ALLOW },
		{ "allow read if arg0 == 1, 2 and arg1 == 3", 2, 2, DENY(ENOSYS) },
		{ "include default\ndeny EIO read if arg1 == 1", 0, 1, DENY(EIO) },
	};
	uint32_t arch = seccomp_arch_native();

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		struct profile profile = compile(cases[i].text, arch);
		uint32_t action = verdict(&profile, arch, "read", cases[i].arg0, cases[i].arg1);

		if (action != cases[i].action)
			fail_msg("case %zu gives %#x: %s", i, action, cases[i].text);
		profile_free(&profile);
	}
}

/* Arguments are drawn from four bits, two in each half, so that rules often overlap. */
static uint64_t spread(unsigned bits)
{
	return (bits & 3) | (uint64_t)(bits >> 2 & 3) << 32;
}

/* Appends a random test of one argument, and returns the set of its 16 values that pass. */
static unsigned add_random_test(struct buf *text, int arg, unsigned *seed)
{
	unsigned mask = (unsigned)rand_r(seed) % 15 + 1, value = (unsigned)rand_r(seed) & mask;
	int op = rand_r(seed) % (value ? 3 : 2);
	unsigned passing = 0;

	buf_printf(text, "arg%d:64 & %" PRIu64 " %s %" PRIu64, arg, spread(mask),
		   (const char *[]){ "==", "!=", "<" }[op], spread(value));
	for (unsigned bits = 0; bits < 16; bits++) {
		unsigned seen = bits & mask;

		if ((bool[]){ seen == value, seen != value, seen < value }[op])
			passing |= 1U << bits;
	}
	return passing;
}

static void add_random_rule(struct buf *text, uint32_t expected[256], unsigned *seed)
{
	static const char *const words[] = { "allow", "kill", "deny EIO", "deny ENOSYS" };
	static const uint32_t actions[] = { ALLOW, KILL, DENY(EIO), DENY(ENOSYS) };
	int kind = rand_r(seed) % 4, args = rand_r(seed) % 4;
	unsigned first = ~0U, second = ~0U;

	buf_printf(text, "%s read%s", words[kind], args ? " if " : "");
	if (args & 1)
		first = add_random_test(text, 0, seed);
	buf_add_str(text, args == 3 ? " and " : "");
	if (args & 2)
		second = add_random_test(text, 1, seed);
	buf_add_char(text, '\n');
	for (unsigned i = 0; i < 256; i++)
		if (first >> (i / 16) & second >> (i % 16) & 1)
			expected[i] = actions[kind];
}

static void the_last_matching_rule_decides_in_random_profiles(void **state)
{
	uint32_t arch = seccomp_arch_native();

	(void)state;
	for (unsigned round = 0, seed = 1; round < 1000; round++) {
		AUTO_BUF struct buf text = { 0 };
		struct profile profile;
		uint32_t expected[256];

		for (size_t i = 0; i < ARRAY_LEN(expected); i++)
			expected[i] = DENY(ENOSYS);
		buf_add_str(&text, "allow write\n");
		for (unsigned n = 0; n <= round % 5; n++)
			add_random_rule(&text, expected, &seed);
		profile = compile(text.data, arch);
		for (unsigned i = 0; i < ARRAY_LEN(expected); i++)
			if (verdict(&profile, arch, "read", spread(i / 16), spread(i % 16)) !=
			    expected[i])
				fail_msg("arguments %#x are misjudged by:\n%s", i, text.data);
		profile_free(&profile);
	}
}

static void mistakes_name_line_and_cause(void **state)
{
	static const char *const cases[][2] = {
		{ "\n\nalow read", "99:3: expected allow, deny" },
		{ "allow raed", "99:1: unknown system call \"raed\"" },
		{ "allow", "names no system call" },
		{ "deny read", "\"read\" is not an errno" },
		{ "default allow", "allow-list" },
		{ "allow read if", "expected arg0 to arg5 at the end" },
		{ "allow read if arg6 == 0", "expected arg0 to arg5" },
		{ "allow read if arg0 = 0", "expected ==, != or <" },
		{ "allow read if arg0 == -1", "expected a number" },
		{ "allow read if arg0 == AF_NOPE", "not a known constant" },
		{ "allow read if arg0 == 99999999999999999999", "not a known constant" },
		{ "allow read if arg0 == 0x100000000", "argN:64" },
		{ "allow read if arg0 & 1 == 2", "outside the mask" },
		{ "allow read if arg0 == 1 or arg0 == 2", "expected \"and\"" },
		{ "allow read if arg0 == 1 and arg0 == 2", "never hold" },
		{ "allow read if arg0 != 0 and arg1 != 0 and arg2 != 0", "too complex" },
		{ "#\ninclude nope", "99:2: no shipped profile" },
		{ "include ./99", "include itself" },
		{ "# nothing", "allows nothing" },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		struct profile profile;
		struct error err = { 0 };

		assert_true(try_compile(cases[i][0], seccomp_arch_native(), &profile, &err) < 0);
		if (!strstr(err.text, cases[i][1]))
			fail_msg("%s: %s", cases[i][0], err.text);
	}
}

static void a_rule_cut_anywhere_compiles_or_is_refused(void **state)
{
	static const char text[] = "deny EIO read if arg0:64 & 0xf|16 != 1, AF_INET and arg1 < 4";
	size_t compiled = 0;

	(void)state;
	for (size_t size = 0; size < sizeof(text); size++) {
		AUTO_FREE char *cut = strndup(text, size);
		struct profile profile = { 0 };
		struct error err = { 0 };

		if (try_compile(cut, seccomp_arch_native(), &profile, &err) == 0)
			compiled++;
		else
			assert_non_null(strstr(err.text, "/dev/fd/99"));
		profile_free(&profile);
	}
	/* After "read" and "AF_INET", each with or without its blank; after "1" and "4". */
	assert_int_equal(compiled, 6);
}

/* Every piece of every rule, and each neighbour one bit away, gets the action that was parsed. */
static void check_call(const struct profile *profile, const struct rules *rules,
		       const struct call *call, struct seccomp_data data)
{
	for (size_t i = 0; i < call->matches.n; i++) {
		for (unsigned flip = 0; flip < 64 * MATCH_ARGS; flip++) {
			uint32_t action = rules->fallback;

			memcpy(data.args, call->matches.v[i].value, sizeof(data.args));
			data.args[flip / 64] ^= UINT64_C(1) << flip % 64;
			for (size_t k = 0; k < call->matches.n; k++) {
				const struct match *match = &call->matches.v[k];
				uint64_t difference = 0;

				for (int arg = 0; arg < MATCH_ARGS; arg++)
					difference |= (data.args[arg] & match->mask[arg]) ^
						      match->value[arg];
				if (!difference)
					action = match->action;
			}
			if (execute(profile, &data) != action)
				fail_msg("%s, piece %zu, bit %u", call->name, i, flip);
		}
	}
}

static void check_shipped(const char *name, uint32_t arch)
{
	char text[64], path[64];
	struct profile profile;
	struct error err = { 0 };
	struct rules rules;

	(void)snprintf(text, sizeof(text), "include %s", name);
	(void)snprintf(path, sizeof(path), SHIPPED "/%s.profile", name);
	profile = compile(text, arch);
	assert_int_equal(rules_load(path, SHIPPED, &rules, &err), 0);
	for (int number = 0; number < 1024; number++) {
		AUTO_FREE char *call_name = seccomp_syscall_resolve_num_arch(arch, number);
		const struct call *call = call_name ? rules_find_call(&rules, call_name) : NULL;
		struct seccomp_data data = { .nr = number, .arch = arch };

		if (call)
			check_call(&profile, &rules, call, data);
		else if (call_name || number < 424 || number > 470)
			assert_int_equal(execute(&profile, &data), DENY(ENOSYS));
	}
	assert_int_equal(verdict(&profile, arch, "openat", 0, 0), ALLOW);
	assert_int_equal(verdict(&profile, arch, "ioctl", 0, HIGH | TIOCSTI), DENY(EPERM));
	assert_int_equal(verdict(&profile, arch, "socket", AF_VSOCK, 1), DENY(EAFNOSUPPORT));
	assert_int_equal(verdict(&profile, SCMP_ARCH_X86, "read", 0, 0), KILL);
	assert_int_equal(verdict(&profile, SCMP_ARCH_ARM, "read", 0, 0), KILL);
	assert_int_equal(profile.permits_mounts, strcmp(name, "nested") == 0);
	assert_int_equal(verdict(&profile, arch, "clone", CLONE_NEWUSER, 0),
			 profile.permits_mounts ? ALLOW : DENY(EPERM));
	rules_free(&rules);
	profile_free(&profile);
}

static void shipped_profiles_compile_faithfully_for_both_architectures(void **state)
{
	static const char *const names[] = { "strict", "default", "nested" };

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(names); i++) {
		check_shipped(names[i], SCMP_ARCH_X86_64);
		check_shipped(names[i], SCMP_ARCH_AARCH64);
	}
}

static void nested_cannot_load_packet_filters(void **state)
{
	uint32_t arch = seccomp_arch_native();
	struct profile profile = compile("include nested", arch);
	struct seccomp_data data = { .nr = SCMP_SYS(setsockopt), .arch = arch };

	(void)state;
	data.args[2] = 64; /* IPT_SO_SET_REPLACE */
	assert_int_equal(execute(&profile, &data), DENY(EPERM));
	data.args[1] = SOL_SOCKET;
	assert_int_equal(execute(&profile, &data), ALLOW);
	profile_free(&profile);
}

static void calls_newer_than_libseccomp_can_be_allowed(void **state)
{
	uint32_t arch = seccomp_arch_native();
	struct profile profile = compile("allow mseal", arch);

	(void)state;
	assert_int_equal(execute(&profile, &(struct seccomp_data){ .nr = 462, .arch = arch }),
			 ALLOW);
	profile_free(&profile);
}

/* Every launch waits while the kernel compiles one. A "!=" alone takes over a hundred. */
static void shipped_filters_are_short(void **state)
{
	static const char *const texts[] = { "include strict", "include default",
					     "include nested" };

	for (size_t i = 0; i < ARRAY_LEN(texts); i++) {
		struct profile profile = compile(texts[i], SCMP_ARCH_X86_64);

		assert_in_range(profile.length, 100, 600);
		profile_free(&profile);
	}
}

/* The fixture is "allow mount", for x86-64. */
static void stored_filter_opens_and_a_cut_one_does_not(void **state)
{
	AUTO_CLOSE int fd = open("tests/fixtures/seccomp-v1.bpf", O_RDONLY | O_CLOEXEC);
	struct profile profile, cut;
	struct error err = { 0 };

	(void)state;
	assert_int_equal(profile_read(fd, "fixture", &profile, &err), 0);
	assert_true(profile.permits_mounts);
	assert_int_equal(verdict(&profile, SCMP_ARCH_X86_64, "mount", 0, 0), ALLOW);
	for (size_t size = 0; size < profile.length * sizeof(*profile.code); size++) {
		AUTO_CLOSE int part = memory_file("test", profile.code, size);

		assert_true(profile_read(part, "part", &cut, &err) < 0);
	}
	profile_free(&profile);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(rules_mean_what_they_say),
		cmocka_unit_test(the_last_matching_rule_decides_in_random_profiles),
		cmocka_unit_test(mistakes_name_line_and_cause),
		cmocka_unit_test(a_rule_cut_anywhere_compiles_or_is_refused),
		cmocka_unit_test(shipped_profiles_compile_faithfully_for_both_architectures),
		cmocka_unit_test(nested_cannot_load_packet_filters),
		cmocka_unit_test(calls_newer_than_libseccomp_can_be_allowed),
		cmocka_unit_test(shipped_filters_are_short),
		cmocka_unit_test(stored_filter_opens_and_a_cut_one_does_not),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
