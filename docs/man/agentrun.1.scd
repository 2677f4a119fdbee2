agentrun(1)

# NAME

agentrun - run an AI agent in a sandbox, under one policy, and record what it did

# SYNOPSIS

*agentrun* [OPTIONS] -- COMMAND...++
*agentrun* SUBCOMMAND ...++
*agentrun* *--help* | *--version*

# DESCRIPTION

agentrun runs a command in namespaces of its own. One policy, described in *agentrun-policy*(5),
says what it may read, reach and use. Each decision goes into a signed record that the command
cannot touch. agentrun needs no root, no setuid file and no daemon.

The kernel is shared with the host, so a kernel bug that the seccomp profile leaves reachable is a
way out. An agent can send whatever it can read to any host that the policy allows.

RUN is *last* (the newest run started from this directory), GROUP/NAME, a name, an id, or the start
of an id.

# COMMANDS

@commands

# EXIT STATUS

125 means that agentrun failed or refused. Commands that check something give 0 for yes and 1 for no.
See *run* and *exec* for the status of a sandboxed command.

# ENVIRONMENT

*AGENTRUN_HOME*
	The state directory. Default: $XDG_STATE_HOME/agentrun, else ~/.local/state/agentrun.

*AGENTRUN_IMAGES*
	More stores of images, with ":" between. They are only read.

*AGENTRUN_MIRRORS*
	Mirrors for *image pull*, as _REGISTRY_=_MIRROR_, with "," between.

*AGENTRUN_UID*
	The host uid that the sandbox runs as when root starts it.

*XDG_CONFIG_HOME*
	Your own named policies are in agentrun/policies below it. Default: ~/.config.

# EXAMPLES

Let a command reach one host, then see what it did and take its changes:

```
agentrun --allow example.com -- curl -sO https://example.com/index.html
agentrun log last
agentrun diff last
agentrun apply last
```

Keep a sandbox for several commands:

```
agentrun start --name work
agentrun exec work -- uname
agentrun stop work
```

# SEE ALSO

*agentrun-policy*(5), *agentrun-slurm*(1), *libagentrun*(3)

The whole manual is in share/doc/agentrun, below the prefix that agentrun is installed in.
