/*
 * The table of runs comes first but is known last, so the runs' own parts wait in a temporary file.
 * The page's Content-Security-Policy admits its one script and style sheet by hash and nothing
 * else: should a value ever become markup, it could neither run nor fetch.
 */
#include "evidence/report/page.h"

#include <fcntl.h>
#include <sodium.h>
#include <string.h>

#include "base/alloc.h"
#include "base/install.h"
#include "base/io.h"
#include "base/json.h"
#include "base/sha256.h"
#include "evidence/report/html.h"

#define ASSET_MAX (1u << 20)
#define HASH_SHOWN 11 /* "v1:" and eight digits */

struct asset {
	struct buf text;
	char hash[sodium_base64_ENCODED_LEN(SHA256_SIZE, sodium_base64_VARIANT_ORIGINAL)];
};

struct line {
	uint64_t sort_key;
	size_t order;
	enum severity severity;
	char *markup;
};

struct page {
	struct asset style, script;
	bool alone;
	char *title;
	FILE *runs;
	json_t *seen;
	struct line *lines;
	size_t n_lines;
};

static int load_asset(struct asset *asset, const char *name, struct error *err)
{
	AUTO_CLOSE int fd = install_open(name, O_RDONLY, err);
	uint8_t hash[SHA256_SIZE];

	if (fd < 0)
		return fd;
	if (read_all(fd, ASSET_MAX, &asset->text) < 0)
		return fail_errno(err, "cannot read %s", name);
	sha256(buf_str(&asset->text), asset->text.len, hash);
	sodium_bin2base64(asset->hash, sizeof(asset->hash), hash, sizeof(hash),
			  sodium_base64_VARIANT_ORIGINAL);
	return 0;
}

int page_open(struct page **out, size_t n_runs, struct error *err)
{
	struct page *page = xcalloc(1, sizeof(*page));
	int r = load_asset(&page->style, INSTALL_SHARE "report/report.css", err) ?:
			load_asset(&page->script, INSTALL_SHARE "report/report.js", err);

	page->alone = n_runs == 1;
	page->seen = json_object();
	page->runs = tmpfile();
	if (r == 0 && !page->runs)
		r = fail_errno(err, "cannot make a temporary file for the report");
	if (r < 0)
		page_close(page);
	else
		*out = page;
	return r;
}

static void write_line(const struct review *r, FILE *out)
{
	AUTO_FREE char *hash = xstrndup(json_get_text(r->result, "egress_hash", ""), HASH_SHOWN);
	AUTO_FREE char *ending = review_outcome(r);
	const struct activity *d = &r->activity;
	uint64_t reached = d->reached.n, ms = review_duration_ms(r);

	html(out,
	     "<tr><td class=wide><a href='#run-%t'>%t</a><td data-n=%u><span class='tag %t'>%t</span>"
	     "<td>%t<td>%t<td class=num data-n=%u>%n<td class=num data-n=%u>%n"
	     "<td class=num data-n=%u>%n<td class=num data-n=%u>%d<td><code>%t</code>\n",
	     r->id, review_title(r), r->sort_key, severity_names[r->findings[0].severity],
	     r->findings[0].text, integrity_name(r->verification.integrity), ending, d->denials,
	     d->denials, reached, reached, r->n_files, r->n_files, ms, ms, hash);
}

void page_add(struct page *page, const struct review *review)
{
	struct line line = { review->sort_key, page->n_lines, review->findings[0].severity, NULL };
	AUTO_FREE char *key = xasprintf("%s %d", review->id, review->verification.integrity);
	size_t size;
	FILE *memory;

	if (json_object_get(page->seen, key))
		return;
	json_object_set_new(page->seen, key, json_true());
	memory = open_memstream(&line.markup, &size);
	if (!memory)
		out_of_memory();
	write_line(review, memory);
	if (fclose(memory) != 0)
		out_of_memory();
	ARRAY_PUSH(page->lines, page->n_lines, line);
	page->title = page->title ?: xstrdup(review_title(review));
	review_write(review, page->alone, page->runs);
}

static int most_severe_first(const void *left, const void *right)
{
	const struct line *a = left, *b = right;

	if (a->sort_key != b->sort_key)
		return a->sort_key > b->sort_key ? -1 : 1;
	return a->order < b->order ? -1 : 1;
}

static void write_table(struct page *page, FILE *out)
{
	uint64_t flagged = 0;

	qsort(page->lines, page->n_lines, sizeof(*page->lines), most_severe_first);
	for (size_t i = 0; i < page->n_lines; i++)
		flagged += page->lines[i].severity >= SEVERITY_WARNING;
	html(out,
	     "<section id=runs><header><h2>%n runs</h2><p class=quiet>%n to look at, listed first. "
	     "Choose a run for its details.</p></header><div class=scroll><table class=sortable>"
	     "<thead><tr><th>Run<th>Verdict<th>Evidence<th>Outcome<th class=num>Denials"
	     "<th class=num>Reached<th class=num>Files<th class=num>Duration<th>Egress hash<tbody>\n",
	     (uint64_t)page->n_lines, flagged);
	for (size_t i = 0; i < page->n_lines; i++)
		(void)fputs(page->lines[i].markup, out);
	html(out, "</table></div></section>\n");
}

int page_write(struct page *page, FILE *out, struct error *err)
{
	char block[64 << 10];

	if (fflush(page->runs) != 0 || ferror(page->runs) || fseek(page->runs, 0, SEEK_SET) != 0)
		return fail_errno(err, "cannot write the report's temporary file");
	html(out,
	     "<!doctype html>\n<html lang=en><meta charset=utf-8>\n"
	     "<meta http-equiv=Content-Security-Policy content=\"default-src 'none'; base-uri 'none'; "
	     "form-action 'none'; style-src 'sha256-%t'; script-src 'sha256-%t'\">\n"
	     "<meta name=viewport content='width=device-width, initial-scale=1'>\n"
	     "<title>agentrun report%t%t</title>\n",
	     page->style.hash, page->script.hash, page->alone ? ": " : "",
	     page->alone ? page->title : "");
	(void)fprintf(out, "<style>%s</style>\n", buf_str(&page->style.text));
	html(out, "<nav><b>agentrun</b> report</nav><main>\n");
	if (!page->alone)
		write_table(page, out);
	for (size_t n; (n = fread(block, 1, sizeof(block), page->runs)) > 0;)
		(void)fwrite(block, 1, n, out);
	(void)fprintf(out, "</main><script>%s</script></html>\n", buf_str(&page->script.text));
	if (ferror(page->runs) || fflush(out) != 0 || ferror(out))
		return fail_errno(err, "cannot write the report");
	return 0;
}

void page_close(struct page *page)
{
	if (!page)
		return;
	for (size_t i = 0; i < page->n_lines; i++)
		free(page->lines[i].markup);
	if (page->runs)
		(void)fclose(page->runs);
	buf_free(&page->style.text);
	buf_free(&page->script.text);
	json_decref(page->seen);
	free(page->lines);
	free(page->title);
	free(page);
}
