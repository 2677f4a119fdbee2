#include "cli/command.h"

#include <getopt.h>
#include <string.h>

#include "base/alloc.h"
#include "base/buf.h"
#include "base/text.h"
#include "cli/output.h"
#include "overlay/git/remotes.h"
#include "policy/keys/git.h"
#include "policy/parse/suggest.h"
#include "protocol/run.h"

#define OPERAND 1	/* what getopt_long() returns for one, given a leading "-" */
#define FIRST_ROW 0x100 /* it returns this plus the row's index for an option with no letter */
#define HELP_WANTED 1

static const char *running; /* the command's name */

struct parser {
	const struct command *command;
	struct command_option *options;
	size_t n_options;
	bool *given; /* of each option */
	struct option *long_options;
	struct buf letters;
	char **operands;
};

int command_misuse(struct error *err, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	AUTO_FREE char *text = xvasprintf(format, args);
	va_end(args);
	return fail(err, EINVAL, "%.900s; see agentrun %s --help", text, running);
}

bool command_is_among(const char *name, const char *names)
{
	AUTO_FREE char *word = xasprintf(" %s ", name), *words = xasprintf(" %s ", names);

	return strstr(words, word) != NULL;
}

static void add_options(struct command_option **all, size_t *n, const struct command_option *table,
			const char *only)
{
	for (const struct command_option *o = table; o && (o->name || o->include); o++) {
		struct command_option row = *o;

		row.only = row.only ?: only;
		if (row.include)
			add_options(all, n, row.include, row.only);
		else
			ARRAY_PUSH(*all, *n, row);
	}
}

struct command_option *command_list_options(const struct command *command)
{
	struct command_option *all = NULL;
	size_t n = 0;

	add_options(&all, &n, command->options, NULL);
	ARRAY_PUSH(all, n, (struct command_option){ 0 });
	return all;
}

static void parser_open(struct parser *p, const struct command *command, int argc)
{
	*p = (struct parser){ .command = command, .options = command_list_options(command) };
	while (p->options[p->n_options].name)
		p->n_options++;
	p->given = xcalloc(p->n_options + 1, sizeof(*p->given));
	p->long_options = xcalloc(p->n_options + 2, sizeof(*p->long_options));
	p->operands = xcalloc((size_t)argc, sizeof(*p->operands));
	buf_add_str(&p->letters, "-:h");
	for (size_t i = 0; i < p->n_options; i++) {
		const struct command_option *o = &p->options[i];
		/* The values of has_arg are also the numbers of colons after a letter. */
		int has_arg = o->argument ? required_argument + (*o->argument == '[') : no_argument;

		p->long_options[i] =
			(struct option){ o->name, has_arg, NULL, o->letter ?: FIRST_ROW + (int)i };
		if (o->letter)
			buf_printf(&p->letters, "%c%.*s", o->letter, has_arg, "::");
	}
	p->long_options[p->n_options] = (struct option){ "help", no_argument, NULL, 'h' };
}

static void parser_close(struct parser *p)
{
	free(p->options);
	free(p->given);
	free(p->long_options);
	free(p->operands);
	buf_free(&p->letters);
}

/* Two subcommands may each have an option of one name. */
static size_t row_for_subcommand(const struct parser *p, size_t row)
{
	for (size_t i = 0; p->operands[0] && i < p->n_options; i++)
		if (strcmp(p->options[i].name, p->options[row].name) == 0 && p->options[i].only &&
		    command_is_among(p->operands[0], p->options[i].only))
			return i;
	return row;
}

/* `opt` is from getopt_long(), and `word` is the last that it went past. */
static int take_option(struct parser *p, int opt, const char *word, struct error *err)
{
	for (size_t i = 0; i < p->n_options; i++) {
		const struct command_option *o;

		if (p->long_options[i].val != opt)
			continue;
		o = &p->options[row_for_subcommand(p, i)];
		p->given[o - p->options] = true;
		if (o->flag)
			*o->flag = true;
		if (o->text)
			*o->text = optarg;
		return o->set ? o->set(o, optarg, err) : 0;
	}
	if (opt == 'h')
		return HELP_WANTED;
	if (opt == ':')
		return command_misuse(err, "%s needs a value", word);
	if (optopt && !text_after(word, "--"))
		return command_misuse(err, "unknown option -%c", optopt);
	return command_misuse(err, "unknown option %s", word);
}

static int take_words(struct parser *p, int argc, char **argv, struct invocation *call,
		      struct error *err)
{
	const struct command *c = p->command;
	int r = 0;

	call->operands = p->operands;
	while (r == 0) {
		int opt = getopt_long(argc, argv, p->letters.data, p->long_options, NULL);

		if (opt == -1)
			break;
		if (opt != OPERAND) {
			r = take_option(p, opt, argv[optind - 1], err);
		} else if (c->takes_command == COMMAND_AFTER_OPERANDS &&
			   call->n_operands == c->operands.max) {
			optind--;
			break;
		} else {
			call->operands[call->n_operands++] = optarg;
		}
	}
	while (c->takes_command == COMMAND_NONE && optind < argc)
		call->operands[call->n_operands++] = argv[optind++];
	call->command = argv + optind;
	return r;
}

static int take_subcommand(const struct command *c, struct invocation *call, struct error *err)
{
	struct suggestion nearest = { .word = call->operands[0] };
	AUTO_BUF struct buf names = { 0 };

	if (!c->subcommands || (!nearest.word && c->subcommand_optional))
		return 0;
	for (const struct command *sub = c->subcommands; sub->name; sub++) {
		buf_printf(&names, "%s%s",
			   !names.len  ? "" :
			   sub[1].name ? ", " :
					 " or ",
			   sub->name);
		if (!nearest.word)
			continue;
		if (strcmp(sub->name, nearest.word) == 0) {
			call->subcommand = sub;
			call->operands++;
			call->n_operands--;
			return 0;
		}
		suggest_offer(&nearest, sub->name);
	}
	if (!nearest.word)
		return command_misuse(err, "%s needs a command: %s", c->name, names.data);
	if (nearest.distance <= 2)
		return fail(err, EINVAL, "unknown command \"%s %.80s\"; did you mean \"%s\"?",
			    c->name, nearest.word, nearest.best);
	return command_misuse(err, "unknown command \"%s %.80s\": say %s", c->name, nearest.word,
			      names.data);
}

static int check_usage(const struct parser *p, const struct invocation *call, struct error *err)
{
	const struct command *c = call->subcommand ?: p->command;
	const char *takes = c->takes ?: *c->usage ? c->usage : "no operand";
	AUTO_FREE char *name =
		call->subcommand ? xasprintf("%s %s", running, c->name) : xstrdup(running);

	for (size_t i = 0; i < p->n_options; i++)
		if (p->given[i] && p->options[i].only &&
		    !command_is_among(c->name, p->options[i].only))
			return command_misuse(err, "%s takes no --%s, which is for: %s", name,
					      p->options[i].name, p->options[i].only);
	if (call->n_operands < c->operands.min)
		return command_misuse(err, "%s takes %s", name, takes);
	if (call->n_operands > c->operands.max)
		return command_misuse(err, "'%.200s' is one argument too many: %s takes %s",
				      call->operands[c->operands.max], name, takes);
	return 0;
}

static int parse_and_run(struct parser *p, int argc, char **argv, struct error *err)
{
	const struct command *c = p->command;
	struct invocation call = { .state = STATE_INIT };
	int r = take_words(p, argc, argv, &call, err);

	if (r == HELP_WANTED) {
		command_print_help(c);
		return 0;
	}
	r = r ?: take_subcommand(c, &call, err);
	r = r ?: check_usage(p, &call, err);
	if (r == 0 && c->state != STATE_UNUSED)
		r = state_open(&call.state, c->state == STATE_CREATED, err);
	if (r == 0)
		r = (call.subcommand && !c->run ? call.subcommand : c)->run(&call, err);
	state_close(&call.state);
	return r;
}

int command_run(const struct command *command, int argc, char **argv)
{
	struct error err = { "" };
	struct parser parser;
	int r;

	running = command->name;
	policy_list_remotes = git_list_remotes;
	parser_open(&parser, command, argc);
	r = parse_and_run(&parser, argc, argv, &err);
	parser_close(&parser);
	if (r < 0 && command->on_error)
		command->on_error(&err);
	return command_finish(command_status(r, &err));
}

int command_helper_main(const struct command *const *commands, int argc, char **argv)
{
	const char *word = argc > 1 ? argv[1] : "";
	const bool describe = strcmp(word, "--describe") == 0;

	for (const struct command *const *c = commands; *c; c++)
		if (describe)
			command_print_json_line(command_describe(*c));
		else if (strcmp((*c)->name, word) == 0)
			return command_run(*c, argc - 1, argv + 1);
	if (describe)
		return command_finish(0);
	say("%s is started by agentrun, not by hand", program_invocation_short_name);
	return STATUS_FAILED;
}

int command_parse_pid(const struct command_option *option, const char *value, pid_t *pid,
		      struct error *err)
{
	uint64_t number;

	if (!text_to_u64(value, INT32_MAX, &number) || number == 0)
		return command_misuse(err, "--%s takes a process id, not '%s'", option->name,
				      value);
	*pid = (pid_t)number;
	return 0;
}
