/* The part of the page that is about one run. */
#include <string.h>

#include "base/alloc.h"
#include "base/json.h"
#include "evidence/card.h"
#include "evidence/report/html.h"
#include "evidence/report/review.h"

#define CHART_HEIGHT 100
#define BAR_PITCH 10
#define BAR_LEAST 4 /* so that one denial shows beside a million requests */
#define COMMAND_MAX 2000

static void write_command(const json_t *words, FILE *out)
{
	AUTO_FREE char *line = event_command(words, COMMAND_MAX);

	if (!*line)
		return;
	html(out, "<pre class=command>");
	for (char *rest = line, *part; (part = strsep(&rest, "\n"));)
		html(out, rest ? "%t\n" : "%t</pre>\n", part);
}

static void write_verdict(const struct review *r, FILE *out)
{
	const struct verification *v = &r->verification;

	html(out, "<div class='verdict %t'><p class=headline>%t</p>",
	     severity_names[r->findings[0].severity], r->findings[0].text);
	for (size_t i = 1; i < r->n_findings; i++)
		html(out, "<span class='tag %t'>%t</span> ",
		     severity_names[r->findings[i].severity], r->findings[i].text);
	html(out, "<p class=integrity><b>%t</b>: %t.", integrity_name(v->integrity), v->why.text);
	if (v->integrity <= INTEGRITY_UNTRUSTED)
		html(out, " Do not rely on what follows.");
	if (*v->key)
		html(out, "<br><code>%t</code>", v->key);
	html(out, "</p></div>\n");
}

static void write_figures(const struct review *r, FILE *out)
{
	const json_t *used = json_object_get(r->result, "resources");
	AUTO_FREE char *ending = review_outcome(r);

	html(out,
	     "<dl class=figures><div><dt>Outcome<dd>%t</div><div><dt>Duration<dd>%d</div>"
	     "<div><dt>Boundary<dd>%t</div>"
	     "<div><dt>Destinations reached<dd>%n</div><div><dt>Denials<dd>%n</div><div><dt>Sent<dd>%b</div>"
	     "<div><dt>Received<dd>%b</div><div><dt>Events<dd>%n</div></dl>\n",
	     ending, review_duration_ms(r), r->activity.boundary ?: "not attested",
	     (uint64_t)r->activity.reached.n, r->activity.denials, event_number(used, "bytes_sent"),
	     event_number(used, "bytes_received"), r->activity.events);
}

static void write_left_out(uint64_t n, const char *what, const char *command,
			   const struct review *r, FILE *out)
{
	if (n > 0)
		html(out,
		     "<p class=quiet>%n more %t are not shown: see <code>agentrun %t %t</code>.</p>",
		     n, what, command, r->id);
}

static uint64_t bar_height(uint64_t n, uint64_t most)
{
	return n ? BAR_LEAST + (uint64_t)((double)n / (double)most *
					  (CHART_HEIGHT - 2 * BAR_LEAST)) :
		   0;
}

static void write_chart(const struct activity *d, FILE *out)
{
	uint64_t most = 0, used = d->bucket_ms ? d->span_ms / d->bucket_ms + 1 : 0;

	for (size_t i = 0; i < used; i++)
		most = MAX(most, d->buckets[i].allowed + d->buckets[i].denied);
	if (most == 0)
		return;
	html(out,
	     "<svg class=chart viewBox='0 0 %u %u' preserveAspectRatio=none role=img "
	     "aria-label='Decisions over time'>",
	     MAX(used, ACTIVITY_BUCKETS / 2) * BAR_PITCH, (uint64_t)CHART_HEIGHT);
	for (uint64_t i = 0; i < used; i++) {
		const struct bucket *b = &d->buckets[i];
		uint64_t low = bar_height(b->allowed, most), high = bar_height(b->denied, most);

		if (low + high)
			html(out,
			     "<g><title>%d: %n allowed, %n denied</title>"
			     "<rect class=allow x=%u y=%u width=8 height=%u />"
			     "<rect class=deny x=%u y=%u width=8 height=%u /></g>",
			     i * d->bucket_ms, b->allowed, b->denied, i * BAR_PITCH,
			     CHART_HEIGHT - low, low, i * BAR_PITCH, CHART_HEIGHT - low - high,
			     high);
	}
	html(out,
	     "</svg><p class=axis><span>start</span><span><i class=allow></i>allowed "
	     "<i class=deny></i>denied</span><span>%d</span></p>\n",
	     MAX(d->span_ms, d->bucket_ms * (ACTIVITY_BUCKETS / 2)));
}

static void write_timeline(const struct review *r, FILE *out)
{
	const struct activity *d = &r->activity;

	html(out, "<section class=timeline><h3>Timeline</h3>");
	write_chart(d, out);
	html(out,
	     "<div class=scroll><table><thead><tr><th class=num>After<th>Event<th>Decision<th>What"
	     "<th>Why<tbody>\n");
	for (size_t i = 0; i < d->n_timeline; i++) {
		const struct timeline_row *m = &d->timeline[i];

		html(out, "<tr><td class='num quiet'>%d<td>%t<td>", m->ms, m->kind);
		if (*m->decision)
			html(out, "<span class=tag data-decision='%t'>%t</span>", m->decision,
			     m->decision);
		html(out, "<td class=wide><code>%t</code>", m->subject);
		if (m->count > 1)
			html(out, " <span class=quiet>&times;%n</span>", m->count);
		html(out, "<td class='wide quiet'>%t\n", m->detail);
	}
	html(out, "</table></div>");
	write_left_out(d->timeline_left_out, "events", "log", r, out);
	html(out, "</section>\n");
}

static void write_destinations(const struct review *r, FILE *out)
{
	const struct tally *lists[] = { &r->activity.refused, &r->activity.reached };

	html(out, "<section class=destinations><h3>Destinations</h3>");
	if (lists[0]->n + lists[1]->n == 0) {
		html(out, "<p class=quiet>The agent tried to reach nothing.</p></section>\n");
		return;
	}
	html(out, "<div class=scroll><table class=sortable><thead><tr><th>Decision<th>Destination"
		  "<th class=num>Times<th class=num>Sent<th class=num>Received<th>Why<tbody>\n");
	for (size_t i = 0; i < ARRAY_LEN(lists); i++) {
		for (size_t j = 0; j < lists[i]->n; j++) {
			const struct tally_row *row = &lists[i]->v[j];
			const char *decision = row->denied ? "deny" : "allow";
			uint64_t times = row->allowed + row->denied;

			html(out,
			     "<tr><td><span class=tag data-decision=%t>%t</span>"
			     "<td class=wide><code>%t</code><td class=num data-n=%u>%n",
			     decision, decision, row->name, times, times);
			html(out,
			     row->denied ? "<td data-n=0><td data-n=0>" :
					   "<td class=num data-n=%u>%b<td class=num data-n=%u>%b",
			     row->up, row->up, row->down, row->down);
			html(out, "<td class='wide quiet'>%t\n", row->why);
		}
	}
	html(out, "</table></div>");
	write_left_out(lists[0]->left_out + lists[1]->left_out, "attempts", "log", r, out);
	html(out, "</section>\n");
}

static void write_call(const struct tally_row *row, bool tokens, FILE *out)
{
	html(out,
	     "<tr><td class=wide>%t<td class=wide><code>%t</code><td class=num data-n=%u>%n"
	     "<td class='num %t' data-n=%u>%n",
	     row->name, row->detail, row->allowed, row->allowed, row->denied ? "bad" : "quiet",
	     row->denied, row->denied);
	if (tokens)
		html(out, "<td class=num data-n=%u>%n<td class=num data-n=%u>%n", row->up, row->up,
		     row->down, row->down);
	html(out, "<td class='wide quiet'>%t\n", row->why);
}

static void write_calls(const struct review *r, const struct tally *t, const char *heading,
			const char *column, FILE *out)
{
	bool tokens = t == &r->activity.models;

	if (t->n == 0)
		return;
	html(out,
	     "<section class=calls><h3>%t</h3><div class=scroll><table class=sortable><thead><tr>"
	     "<th>Service<th>%t<th class=num>Allowed<th class=num>Denied",
	     heading, column);
	if (tokens)
		html(out, "<th class=num>Tokens in<th class=num>Tokens out");
	html(out, "<th>Why<tbody>\n");
	for (int denied = 1; denied >= 0; denied--)
		for (size_t i = 0; i < t->n; i++)
			if ((t->v[i].denied > 0) == denied)
				write_call(&t->v[i], tokens, out);
	html(out, "</table></div>");
	write_left_out(t->left_out, "calls", "log", r, out);
	html(out, "</section>\n");
}

static void write_files(const struct review *r, FILE *out)
{
	html(out, "<section class=files><h3>Changed files</h3>");
	if (r->paths.n == 0) {
		html(out, "<p class=quiet>%t</p></section>\n",
		     *r->files_missing.text ? r->files_missing.text : "None in the workspace.");
		return;
	}
	html(out, "<div class=scroll><table class=sortable><thead><tr><th>Change<th>Path<tbody>\n");
	for (size_t i = 0; i < r->paths.n; i++)
		html(out, "<tr><td><span class='tag %t'>%t</span><td class=wide><code>%t</code>\n",
		     r->kinds.v[i], r->kinds.v[i], r->paths.v[i]);
	html(out, "</table></div>");
	write_left_out(r->n_files - r->paths.n, "files", "diff", r, out);
	html(out, "<p class=quiet>The signature does not cover this list.</p></section>\n");
}

static void write_card(const struct policy *policy, FILE *out)
{
	AUTO_CARD struct card card = { 0 };

	if (policy)
		card = card_of(policy, CARD_WHOLE);
	else
		html(out, "<p class=quiet>The run's policy cannot be read.</p>");
	for (size_t i = 0; i < card.n; i++) {
		const struct card_row *row = &card.v[i];

		if (row->heading)
			html(out, i ? "</dl><h4>%t</h4><dl>" : "<h3>%t</h3><dl>", row->heading);
		html(out, "<dt>%t<dd>%t", row->label, row->remark);
		for (size_t j = 0; j < row->values.n; j++)
			html(out, "<code>%t</code>", row->values.v[j]);
	}
	html(out, card.n ? "</dl>" : "");
}

void review_write(const struct review *r, bool alone, FILE *out)
{
	const char *started = json_get_text(r->description, "started", "");
	bool named = strcmp(review_title(r), r->id) != 0;
	AUTO_FREE char *when = strndup(started, strcspn(started, "."));

	if (when && strchr(when, 'T'))
		*strchr(when, 'T') = ' ';
	html(out,
	     "<article class='run %t' id=run-%t><header><h2>%t</h2><p class=quiet>%t%t"
	     "%t UTC</p></header>\n",
	     alone ? "alone" : "", r->id, review_title(r), named ? r->id : "",
	     named ? " \u00b7 " : "", when);
	write_command(json_object_get(r->description, "command"), out);
	write_verdict(r, out);
	write_figures(r, out);
	html(out, "<div class=columns><div>");
	write_destinations(r, out);
	write_calls(r, &r->activity.models, "Model calls", "Model", out);
	write_calls(r, &r->activity.tools, "Tool calls", "Call", out);
	write_calls(r, &r->activity.requests, "Requests", "Request", out);
	write_timeline(r, out);
	write_files(r, out);
	html(out, "</div><aside class=card>");
	write_card(r->policy, out);
	html(out, "</aside></div></article>\n");
}
