/* Verdicts on MCP messages, in both generations of Streamable HTTP. Pure. */
#pragma once

#include "base/jdoc.h"
#include "policy/decide/decide.h"
#include "policy/decide/mcp.h"

/* A client's message, judged. The nodes are the document's. */
struct mcp_call {
	struct verdict verdict;
	const char *malformed; /* unless NULL: why it is not a message that can be judged */
	char *method;	       /* NULL for an answer to the server */
	char *name;	       /* the tool, prompt or resource, if the method has one */
	const struct jnode *id, *arguments;
	bool lists; /* its result needs mcp_filter() */
};

void mcp_judge(const struct service_mcp *policy, const struct jnode *message,
	       struct mcp_call *call);
void mcp_call_free(struct mcp_call *call);

/* Appends the JSON-RPC answer to a refused call. For a tool, the model gets to read it. */
void mcp_refusal(struct jdoc *doc, const struct mcp_call *call, struct buf *out);

/* Takes what is not allowed out of any list in a server's message. False if it holds no list. */
bool mcp_filter(const struct service_mcp *policy, struct jdoc *doc);
