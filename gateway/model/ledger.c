#include "gateway/model/ledger.h"

#include <string.h>

#include "base/alloc.h"

static struct ledger *ledgers;

struct ledger *ledger_of(const char *service)
{
	struct ledger *ledger = ledgers;

	while (ledger && strcmp(ledger->service, service) != 0)
		ledger = ledger->next;
	if (ledger)
		return ledger;
	ledger = xmalloc(sizeof(*ledger));
	*ledger = (struct ledger){ .service = xstrdup(service), .next = ledgers };
	TAILQ_INIT(&ledger->waiting);
	ledgers = ledger;
	return ledger;
}

static void serve(struct ledger *ledger)
{
	struct ledger_claim *claim;

	while ((claim = TAILQ_FIRST(&ledger->waiting))) {
		bool granted = !claim->budget || ledger->spent < claim->budget;

		if (granted && claim->budget && ledger->held >= claim->budget - ledger->spent)
			return;
		TAILQ_REMOVE(&ledger->waiting, claim, link);
		claim->state = granted ? CLAIM_HELD : CLAIM_IDLE;
		ledger->held += granted ? claim->guess : 0;
		claim->decided(claim->arg, granted);
	}
}

void ledger_claim(struct ledger *ledger, struct ledger_claim *claim)
{
	claim->state = CLAIM_WAITING;
	TAILQ_INSERT_TAIL(&ledger->waiting, claim, link);
	serve(ledger);
}

void ledger_settle(struct ledger *ledger, struct ledger_claim *claim, uint64_t used)
{
	if (claim->state == CLAIM_WAITING)
		TAILQ_REMOVE(&ledger->waiting, claim, link);
	if (claim->state == CLAIM_HELD)
		ledger->held -= claim->guess;
	claim->state = CLAIM_IDLE;
	ledger->spent += MIN(used, INT64_MAX - ledger->spent);
	serve(ledger);
}
