/*
 * `agentrun docker` executes the server as: PROGRAM DESCRIPTOR [COMMAND...]. The descriptor is of a
 * file that holds a JSON object, whose texts are from json_from_exact():
 *
 *	policy	the text of the resolved policy
 *	build_policy	the same for the steps of builds; optional
 *	sources	the files that it was read from
 *	sources	the real paths of the files that those were read from
 *	flags	options of `agentrun start`, for every container
 *	socket	an absolute path; optional
 *	group	optional
 *	result	the file for the summary; optional
 *	quiet
 *	has_policy	whether the operator gave any
 */
#pragma once

#define DOCKER_PROGRAM "agentrun-docker"
