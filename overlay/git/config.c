#include "overlay/git/config.h"

#include <fcntl.h>
#include <pwd.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"

#define FILE_MAX (16 << 20)
#define FILES_MAX 1024
#define INCLUDE_DEPTH_MAX 10 /* as in git */
#define BLANKS " \t\r"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* A file that is being read. An include puts another on top of it. */
struct source {
	const char *path, *start, *at;
	struct buf text, section;
};

int git_read_file(const char *path, size_t max, struct buf *out)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0)
		return error_code(-errno);
	return S_ISREG(st.st_mode) ? read_all(fd, max, out) : -EINVAL;
}

char *git_expand_path(const char *value, const char *folder)
{
	const size_t len = strcspn(value, "/");
	AUTO_FREE char *name = *value == '~' ? xstrndup(value + 1, len - 1) : NULL;
	const struct passwd *user = name && *name ? getpwnam(name) : NULL;
	const char *home = user ? user->pw_dir : name && !*name ? getenv("HOME") : NULL;

	if (home)
		return xasprintf("%s%s", home, value + len);
	return *value == '/' ? xstrdup(value) : path_join(folder, value);
}

char *git_user_file(const char *name)
{
	const char *config = getenv("XDG_CONFIG_HOME"), *home = getenv("HOME");

	if (config && *config)
		return xasprintf("%s/git/%s", config, name);
	return home ? xasprintf("%s/.config/git/%s", home, name) : NULL;
}

static const char *parse_name(const char *at, const char *others, struct buf *out)
{
	for (; *at && (ascii_is_alnum(*at) || strchr(others, *at)); at++)
		buf_add_char(out, (char)ascii_lower(*at));
	return at;
}

/* `at` follows the "[". */
static const char *parse_section(const char *at, struct buf *section)
{
	buf_truncate(section, 0);
	at = parse_name(at, "-.", section);
	at += strspn(at, BLANKS);
	if (*at == '"') {
		buf_add_char(section, '.');
		for (at++; *at && *at != '"' && *at != '\n'; at++) {
			at += *at == '\\' && at[1];
			buf_add_char(section, *at);
		}
		at += *at == '"';
	}
	return at + (*at == ']');
}

/* `at` follows the "=". */
static const char *parse_value(const char *at, struct buf *value)
{
	bool quoted = false;
	size_t kept = 0; /* the length without the blanks at the end */

	for (; *at && *at != '\n' && (quoted || !strchr("#;", *at)); at++) {
		if (!quoted && strchr(BLANKS, *at)) {
			if (value->len)
				buf_add_char(value, ' ');
			continue;
		}
		if (*at == '"') {
			quoted = !quoted;
		} else if (*at != '\\' || !at[1]) {
			buf_add_char(value, *at);
		} else {
			at += text_after(at, "\\\r\n") ? 2 : 1;
			if (*at != '\n')
				buf_add(value,
					*at == 'n' ? "\n" :
					*at == 't' ? "\t" :
					*at == 'b' ? "\b" :
						     at,
					1);
		}
		kept = value->len;
	}
	buf_truncate(value, kept);
	return at;
}

/* False at the end of the file. */
static bool next_setting(struct source *source, struct git_setting *setting)
{
	struct buf key = { 0 }, value = { 0 };
	const char *at = source->at, *name;

	while (at += strspn(at, BLANKS "\n"), *at && !ascii_is_alpha(*at))
		at = *at == '[' ? parse_section(at + 1, &source->section) : strchrnul(at, '\n');
	if (!*at)
		return false;
	buf_printf(&key, "%s.", buf_str(&source->section));
	name = at;
	at = parse_name(at, "-", &key);
	at += strspn(at, BLANKS);
	if (*at == '=')
		at = parse_value(at + 1, &value);
	else
		buf_add_str(&value, "true");
	source->at = at;
	*setting = (struct git_setting){ buf_take(&key), buf_take(&value),
					 (size_t)(name - source->start),
					 (size_t)(at - source->start) };
	return true;
}

/* The file that a setting in the file `from` includes, or NULL. */
static char *included_by(const struct git_settings *settings, const struct git_setting *setting,
			 const char *from)
{
	const char *rest = text_after(setting->key, "includeif.");
	AUTO_FREE char *folder = NULL, *condition = NULL;

	if (rest && text_ends_with(rest, ".path"))
		condition = xstrndup(rest, strlen(rest) - strlen(".path"));
	else if (strcmp(setting->key, "include.path") != 0)
		return NULL;
	if (!*setting->value ||
	    (condition && settings->holds && !settings->holds(condition, from, settings->arg)))
		return NULL;
	folder = xstrndup(from, (size_t)((strrchr(from, '/') ?: from) - from));
	return git_expand_path(setting->value, folder);
}

/* Takes `path`. */
static void open_source(struct source *source, struct git_settings *settings, char *path)
{
	*source = (struct source){ .path = path };
	strv_take(&settings->files, path);
	if (git_read_file(path, FILE_MAX, &source->text) < 0)
		buf_truncate(&source->text, 0);
	source->start = buf_str(&source->text);
	source->at = text_after(source->start, BYTE_ORDER_MARK) ?: source->start;
}

/* Takes `path`, which may be NULL. */
static void read_settings(struct git_settings *settings, char *path)
{
	struct source stack[INCLUDE_DEPTH_MAX + 1];
	struct git_setting setting;
	size_t depth = 0;

	if (path)
		open_source(&stack[depth++], settings, path);
	while (depth > 0) {
		struct source *source = &stack[depth - 1];

		if (!next_setting(source, &setting)) {
			buf_free(&source->text);
			buf_free(&source->section);
			depth--;
			continue;
		}
		ARRAY_PUSH(settings->v, settings->n, setting);
		if (depth < ARRAY_LEN(stack) && settings->files.n < FILES_MAX &&
		    (path = included_by(settings, &setting, source->path)))
			open_source(&stack[depth++], settings, path);
	}
}

void git_settings_read_user(struct git_settings *settings)
{
	const char *global = getenv("GIT_CONFIG_GLOBAL"), *home = getenv("HOME");

	if (!getenv("GIT_CONFIG_NOSYSTEM") || !settings->holds)
		read_settings(settings, xstrdup(getenv("GIT_CONFIG_SYSTEM") ?: "/etc/gitconfig"));
	/* The user's next git may run without that variable. */
	if (!global || !settings->holds) {
		read_settings(settings, git_user_file("config"));
		read_settings(settings, home ? path_join(home, ".gitconfig") : NULL);
	}
	read_settings(settings, global ? xstrdup(global) : NULL);
}

void git_settings_read_repository(struct git_settings *settings, const char *common_dir,
				  const char *git_dir)
{
	read_settings(settings, path_join(common_dir, "config"));
	read_settings(settings, path_join(git_dir, "config.worktree"));
}

void git_settings_parse(struct git_settings *settings, const char *text)
{
	struct source source = { .start = text, .at = text_after(text, BYTE_ORDER_MARK) ?: text };

	for (struct git_setting setting; next_setting(&source, &setting);)
		ARRAY_PUSH(settings->v, settings->n, setting);
	buf_free(&source.section);
}

const char *git_settings_get(const struct git_settings *settings, const char *key)
{
	for (size_t i = settings->n; i > 0; i--)
		if (strcmp(settings->v[i - 1].key, key) == 0)
			return settings->v[i - 1].value;
	return NULL;
}

static void write_quoted(struct buf *text, const char *from, const char *to)
{
	buf_add_char(text, '"');
	for (; from < to; from++)
		buf_printf(text, "%s%c", strchr("\"\\\n", *from) ? "\\" : "",
			   *from == '\n' ? 'n' : *from);
	buf_add_char(text, '"');
}

void git_setting_write(struct buf *text, const char *key, const char *value)
{
	const char *first = strchrnul(key, '.'), *last = strrchr(key, '.');

	if (!last)
		return;
	buf_printf(text, "[%.*s%s", (int)(first - key), key, first < last ? " " : "");
	if (first < last)
		write_quoted(text, first + 1, last);
	buf_printf(text, "]\n\t%s = ", last + 1);
	write_quoted(text, value, strchr(value, '\0'));
	buf_add_char(text, '\n');
}

size_t git_settings_id_size(const struct git_settings *settings)
{
	const char *format = git_settings_get(settings, "extensions.objectformat") ?: "";

	return strcmp(format, "sha256") == 0 ? 32 : 20;
}

void git_settings_free(struct git_settings *settings)
{
	for (size_t i = 0; i < settings->n; i++) {
		free(settings->v[i].key);
		free(settings->v[i].value);
	}
	free(settings->v);
	strv_free(&settings->files);
	*settings = (struct git_settings){ 0 };
}
