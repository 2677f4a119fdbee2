"""With a script in the agent's place. tests/interop/test_guides.py has the real one."""

import reproduce_guide

CLAUDE = f"""#!/bin/sh -e
curl -fsS -o /dev/null https://api.anthropic.com/v1/messages -H "x-api-key: $ANTHROPIC_API_KEY" \\
    --json '{{"model": "m", "max_tokens": 9,
    "messages": [{{"role": "user", "content": "'"$4"'"}}]}}'
{reproduce_guide.EDIT}
echo "I mended add()."
"""


def test_the_guide(lab, net, user, other_user):
    program = user.write(user.tmp / "claude", CLAUDE, mode=0o755)
    reproduce_guide.follow(lab, net, user, other_user, program)
