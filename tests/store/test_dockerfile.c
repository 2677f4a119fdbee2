#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/buf.h"
#include "base/json.h"
#include "store/image/build/paths.h"
#include "store/image/build/plan.h"
#include "store/image/build/variables.h"
#include "tests/support/unit.h"

static void variables_expand_as_in_docker(void **state)
{
	static const char *const cases[][2] = {
		{ "$A ${A}x $Ax $ $1x a$", "1 1x  $ x a$" },
		{ "'$A' \"$A\" \\$A \"\\$\\a\" a\\ b", "$A 1 $A $\\a a b" },
		{ "${E-d}|${E:-d}|${U-d}|${E+d}|${E:+d}|${U:-${A:+'a b'}}", "|d|d|d||a b" },
		{ "${P#*/}|${P##*/}|${P%.*}|${P%%.*}|${P#x}",
		  "b/c.tar.gz|c.tar.gz|a/b/c.tar|a/b/c|a/b/c.tar.gz" },
		{ "${P/./-}|${P//./-}|${P//\\//}|${P/b*r/?}|${P#[a]}",
		  "a/b/c-tar.gz|a/b/c-tar-gz|abc.tar.gz|a/?.gz|a/b/c.tar.gz" },
		{ "${E?no}", "" },
		{ "${E:?no}", NULL },
		{ "${A", NULL },
		{ "${A:1}", NULL },
		{ "${}", NULL },
		{ "\"open", NULL },
	};
	AUTO_JSON json_t *values = json_pack("{ss ss ss}", "A", "1", "E", "", "P", "a/b/c.tar.gz");

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		AUTO_FREE char *out = NULL;
		int r = variables_expand(&(struct variables){ values, '\\', &(size_t){ 0 } },
					 cases[i][0], &out, NULL);

		assert_string_equal(r == 0 ? out : "refused", cases[i][1] ?: "refused");
	}
}

static void patterns_match_as_in_docker(void **state)
{
	static const struct {
		const char *patterns, *path;
		bool ignored;
	} cases[] = {
		{ "*.c", "a.c", true },	       { "*.c", "d/a.c", false },
		{ "**/*.c", "a.c", true },     { "**/*.c", "d/e/a.c", true },
		{ "**.c", "d/a.c", true },     { "d/**/x", "d/x", true },
		{ "d/**/x", "d/ex", false },   { "d/**", "d", false },
		{ " /d/ ", "d/e/f", true },    { "./d", "de", false },
		{ "#a", "#a", false },	       { "a?c", "a\xc3\xa9\x63", true },
		{ "a?c", "a/c", false },       { "[^a]", "b", true },
		{ "[!a]", "b", false },	       { "\\*", "a", false },
		{ "*\n!d/a", "d/a/b", false }, { "*\n!d/a", "d/b", true },
		{ "!a\n*", "a", true },	       { ".", "a", false },
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		AUTO_STRV struct strv patterns = { 0 };
		const char *text = cases[i].patterns;

		assert_int_equal(
			patterns_parse(&patterns, text, strlen(text), &(unsigned int){ 0 }, NULL),
			0);
		if (patterns_match(&patterns, cases[i].path) != cases[i].ignored)
			fail_msg("'%s' on %s", text, cases[i].path);
	}
}

static void modes_change_as_with_chmod(void **state)
{
	assert_int_equal(paths_change_mode("0750", S_IFREG | 0644), 0750);
	assert_int_equal(paths_change_mode("+x", S_IFREG | 0640), 0751);
	assert_int_equal(paths_change_mode("u=rwX,go=rX", S_IFREG | 0600), 0644);
	assert_int_equal(paths_change_mode("u=rwX,go=rX", S_IFDIR | 0600), 0755);
	assert_int_equal(paths_change_mode("g=u-w,u+s", S_IFREG | 0700), 04750);
	assert_int_equal(paths_change_mode("17777", S_IFREG), -EINVAL);
	assert_int_equal(paths_change_mode("u+q", S_IFREG), -EINVAL);
}

/* "LINE: message" for a file that is refused; or else its last stage's settings and steps. */
static char *plan_of(const char *text)
{
	AUTO_DOCKERFILE struct dockerfile file = { 0 };
	AUTO_BUILD_PLAN struct build_plan plan = { 0 };
	AUTO_JSON json_t *all = json_array();
	const struct stage *last;
	struct error err;

	if (dockerfile_parse(&file, text, strlen(text), &err) < 0)
		return xasprintf("%u: %s", file.line, err.text);
	if (build_plan_make(&plan, &(struct plan_request){ .file = &file }, &err) < 0)
		return xasprintf("%u: %s", plan.line, err.text);
	last = &plan.stages[plan.order[plan.n_order - 1]];
	json_array_append(all, json_object_get(last->config, "config"));
	for (size_t i = 0; i < last->n_steps; i++)
		json_array_append(all, last->steps[i].spec);
	return json_dumps(all, JSON_COMPACT);
}

static void assert_plan_has(const char *text, const char *wanted)
{
	AUTO_FREE char *plan = plan_of(text);

	if (!strstr(plan, wanted))
		fail_msg("%.200s gives %.500s", text, plan);
}

#define FROM "FROM scratch\n"

static void files_are_read_as_in_docker(void **state)
{
	static const char *const cases[][2] = {
		{ "#escape = `\n" FROM "ENV P=c:\\dir", "\"P=c:\\\\dir\"" },
		{ "\n# escape=`\n" FROM "RUN a `\nb", "5: unknown instruction 'b'" },
		{ FROM "RUN a \\\\\nRUN b", "\"-c\",\"b\"" },
		{ FROM "RUN echo '<<A' $((1<<2)) <<<x", "\"echo '<<A' $((1<<2)) <<<x\"" },
		{ FROM "RUN <<-A\r\n\tx\r\n\tA\r\n", "\"-c\",\"x\\n\"" },
		{ FROM "RUN python3 << 'A' >f\n# c\n\nA", "\"python3 << 'A' >f\\n# c\\n\\nA\"" },
		{ FROM "RUN ['a']", "\"-c\",\"['a']\"" },
		{ FROM "SHELL [\"x\"]\nCMD y", "\"Cmd\":[\"x\",\"y\"]" },
		{ FROM "EXPOSE 1-2/UDP", "{\"1/udp\":{},\"2/udp\":{}}" },
		{ FROM "# caf\xe9\nWORKDIR a/../../b", "\"WorkingDir\":\"/b\"" },
		{ FROM "RUN caf\xe9", "2: the instruction is not UTF-8" },
		{ FROM "RUN <<A\nx\n A", "2: the heredoc has no end" },
		{ FROM "ENV A=1 2", "2: '2' is not NAME=VALUE" },
		{ FROM "COPY a", "2: write it as COPY SOURCE... DESTINATION" },
		{ FROM "COPY --own=1 a b", "2: COPY has no flag --own" },
		{ FROM "COPY --from=b a b\nFROM scratch AS b\nFROM scratch\nCOPY --from=0 a b",
		  "2: from=b must be a stage above" },
		{ FROM "\nRUN --mount=type=cache x", "3: --mount=type=cache: it needs a target" },
		{ "RUN a", "1: only ARG may stand above" },
		{ "FROM $X", "1: $X is empty" },
		{ "# only this", "0: it has no instructions" },
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++)
		assert_plan_has(cases[i][0], cases[i][1]);
}

static void assert_repeats_are_refused(const char *start, const char *part, int times,
				       const char *wanted)
{
	AUTO_BUF struct buf text = { 0 };

	buf_add_str(&text, start);
	while (times-- > 0)
		buf_add_str(&text, part);
	assert_plan_has(text.data, wanted);
}

#define DOUBLE "ENV A=$A$A$A$A$A$A$A$A\n"
#define LONG_A FROM "ENV A=aa\n" DOUBLE DOUBLE DOUBLE DOUBLE DOUBLE DOUBLE

static void short_files_cannot_cost_much(void **state)
{
	assert_repeats_are_refused(FROM "ENV A=a\n", DOUBLE, 30, "longer than 1 MiB");
	assert_repeats_are_refused(LONG_A, "ENV B=$A\n", 200, "64 MiB in all");
	assert_repeats_are_refused(LONG_A, "ENV B=${A//*a*b/c}\n", 1, "64 MiB in all");
	assert_repeats_are_refused(FROM "ENV A=", "${A:-", 100, "nested");
	assert_repeats_are_refused(FROM, "RUN a\n", 600, "more than 512 steps");
	assert_repeats_are_refused("", FROM, 300, "more than 256 stages");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(variables_expand_as_in_docker),
		cmocka_unit_test(patterns_match_as_in_docker),
		cmocka_unit_test(modes_change_as_with_chmod),
		cmocka_unit_test(files_are_read_as_in_docker),
		cmocka_unit_test(short_files_cannot_cost_much),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
