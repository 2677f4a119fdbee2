"""`python -m agentrun` is the agentrun command, with `prepare` besides."""

import os
import sys

from ._program import program

if sys.argv[1:2] == ["prepare"]:
    try:
        from ._prepare import main
    except ModuleNotFoundError as error:
        sys.exit(f"agentrun: {error}: run pip install 'agentrun[inspect]' or 'agentrun[harbor]'")
    sys.exit(main(sys.argv[2:]))
os.execv(program(), [program(), *sys.argv[1:]])
