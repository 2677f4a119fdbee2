/* agentrun-router: the only way out of a sandbox's network. The supervisor starts it. */
#include "router/router.h"

int main(void)
{
	router_run(NULL);
}
