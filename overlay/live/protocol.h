/*
 * agentrun-live RUN keeps what undo needs and guards the workspace of a run under files.live. It
 * gets these descriptors, and sends these messages of base/msg.h. It ends only after the sandbox
 * has, even if the supervisor is killed first.
 */
#pragma once

enum { LIVE_CHANNEL_FD = 3, LIVE_INIT_FD /* a pidfd of the sandbox's init */ };

enum live_message {
	LIVE_READY,  /* the agent may start */
	LIVE_FAILED, /* text: why the run must end */
	LIVE_NOTE,   /* text: one of note_names[], a space, and a path */
};
