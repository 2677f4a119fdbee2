"""The account in Harbor's agentrun.json keeps its fields. Making one needs no Harbor."""

import json
import shutil


def test_an_account_has_the_fields_of_format_1(lab, user):
    shutil.copytree(lab.source / "integrations/python/agentrun", user.tmp / "site/agentrun")
    code = """
        import asyncio, json
        from agentrun import AsyncSandbox
        from agentrun._harness import conclude

        async def main():
            async with AsyncSandbox(allow="listed.test") as sandbox:
                await sandbox.exec(["curl", "-4", "other.test"])
                print(json.dumps(await conclude(sandbox)))

        asyncio.run(main())
    """
    account = json.loads(user.host(py=code, env={"PYTHONPATH": user.tmp / "site"}, status=0).stdout)
    fixture = json.loads((lab.source / "tests/fixtures/harbor-accounts-v1.json").read_text())
    [known] = fixture["sessions"].values()
    assert {key: type(account[key]) for key in known} == {k: type(v) for k, v in known.items()}
    assert account["denied"].keys() == known["denied"].keys()
    for key in "outcome", "phases", "widened", "inference":
        assert account[key] == known[key]
