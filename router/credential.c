#include "router/credential.h"

#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/cursor.h"
#include "router/router.h"

struct credential_slot {
	char *service;
	struct credential *current;
	bool asked;
	TAILQ_HEAD(credential_waits, credential_wait) waits;
	SLIST_ENTRY(credential_slot) link;
};

static SLIST_HEAD(, credential_slot) slots;

static struct credential_slot *find_slot(const char *service)
{
	struct credential_slot *slot;

	SLIST_FOREACH(slot, &slots, link)
		if (strcmp(slot->service, service) == 0)
			return slot;
	slot = xcalloc(1, sizeof(*slot));
	slot->service = xstrdup(service);
	TAILQ_INIT(&slot->waits);
	SLIST_INSERT_HEAD(&slots, slot, link);
	return slot;
}

static struct credential *hold(struct credential *credential)
{
	credential->references++;
	return credential;
}

struct credential *credential_get(const char *service, struct credential_wait *wait)
{
	struct credential_slot *slot = find_slot(service);

	if (slot->current && !slot->current->error && clock_now_ms() < slot->current->expires_ms)
		return hold(slot->current);
	if (!slot->asked)
		channel_send(ROUTER_NEED_CREDENTIAL, service, strlen(service));
	slot->asked = true;
	wait->slot = slot;
	TAILQ_INSERT_TAIL(&slot->waits, wait, link);
	return NULL;
}

void credential_cancel(struct credential_wait *wait)
{
	if (wait->slot)
		TAILQ_REMOVE(&wait->slot->waits, wait, link);
	wait->slot = NULL;
}

void credential_rejected(struct credential *credential)
{
	credential->expires_ms = 0;
}

void credential_expire_all(void)
{
	const struct credential_slot *slot;

	SLIST_FOREACH(slot, &slots, link)
		if (slot->current && slot->service[0])
			slot->current->expires_ms = 0;
}

static void wipe(struct strv *list)
{
	for (size_t i = 0; i < list->n; i++)
		explicit_bzero(list->v[i], strlen(list->v[i]));
	strv_free(list);
}

void credential_release(struct credential *credential)
{
	if (!credential || --credential->references > 0)
		return;
	strv_free(&credential->names);
	wipe(&credential->values);
	wipe(&credential->secrets);
	free(credential->error);
	free(credential);
}

static bool decode_item(struct cursor *c, struct credential *out)
{
	const char *text, *value;
	uint8_t item;

	if (!cursor_u8(c, &item) || !cursor_string(c, &text))
		return false;
	if (item == CREDENTIAL_HEADER && cursor_string(c, &value)) {
		strv_push(&out->names, text);
		strv_push(&out->values, value);
	} else if (item == CREDENTIAL_REDACT && text[0]) {
		strv_push(&out->secrets, text);
	} else if (item == CREDENTIAL_ERROR && !out->error) {
		out->error = xstrdup(text);
	} else {
		return false;
	}
	return true;
}

/* Whoever starts to wait meanwhile has asked again, and is left for the next answer. */
static void hand_out(struct credential_slot *slot)
{
	struct credential_slot due = { 0 };
	struct credential_wait *wait;

	TAILQ_INIT(&due.waits);
	TAILQ_CONCAT(&due.waits, &slot->waits, link);
	TAILQ_FOREACH(wait, &due.waits, link)
		wait->slot = &due;
	slot->asked = false;
	while ((wait = TAILQ_FIRST(&due.waits))) {
		credential_cancel(wait);
		wait->arrived(hold(slot->current), wait->arg);
	}
}

int credential_receive(const void *payload, size_t len, struct error *err)
{
	struct credential *credential = hold(xcalloc(1, sizeof(*credential)));
	struct cursor c = cursor_of(payload, len);
	struct credential_slot *slot;
	const char *service;
	bool valid = cursor_string(&c, &service) && cursor_be64(&c, &credential->expires_ms);

	while (valid && cursor_left(&c) > 0)
		valid = decode_item(&c, credential);
	if (!valid) {
		credential_release(credential);
		return fail(err, EBADMSG, "the supervisor sent a malformed credential");
	}
	slot = find_slot(service);
	credential_release(slot->current);
	slot->current = credential;
	hand_out(slot);
	return 0;
}
