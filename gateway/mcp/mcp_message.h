/* Verdicts on MCP messages, in both generations of Streamable HTTP. Pure. */
#pragma once

#include "base/jdoc.h"
#include "gateway/model/issued.h"
#include "policy/decide/decide.h"
#include "policy/decide/mcp.h"

/* The error codes of JSON-RPC, and those that MCP adds. */
enum mcp_code {
	MCP_PARSE_ERROR = -32700,
	MCP_INVALID_REQUEST = -32600,
	MCP_METHOD_NOT_FOUND = -32601,
	MCP_INVALID_PARAMS = -32602,
	MCP_HEADER_MISMATCH = -32020,
	MCP_RESOURCE_NOT_FOUND = -32002, /* only with the handshake */
};

/* What a service allows, and the tasks that its allowed calls have started in this run. */
struct mcp_scope {
	const struct service_mcp *policy;
	struct issued *tasks;
};

/* A client's message, judged. The nodes are the document's. */
struct mcp_call {
	struct verdict verdict;
	const char *malformed; /* unless NULL: why it is not a message that can be judged */
	char *method;	       /* NULL for an answer to the server */
	char *name;	       /* the tool, prompt, resource or task, if the method has one */
	const struct jnode *id, *arguments;
	enum mcp_code code; /* for a refusal */
	bool stateless;	    /* it is of the generation that has no handshake */
	bool lists;	    /* its result needs mcp_filter() */
};

void mcp_judge(const struct mcp_scope *scope, const struct jnode *message, struct mcp_call *call);
void mcp_call_free(struct mcp_call *call);

/* Makes a call malformed, and so refused. */
void mcp_call_reject(struct mcp_call *call, enum mcp_code code, const char *why);

/* Appends the answer to a refused call, and returns its HTTP status. A tool's is for the model. */
unsigned mcp_refusal(struct jdoc *doc, const struct mcp_call *call, struct buf *out);

/*
 * Takes what is not allowed out of any list in a server's message, and notes a task that it
 * announces. False if it holds no list.
 */
bool mcp_filter(const struct mcp_scope *scope, struct jdoc *doc);
