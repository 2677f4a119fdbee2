import shutil

import pytest
import tomllib

from lab import clients, images


@pytest.fixture
def harness(user, lab):
    """Gives the Python of a harness's environment, with our package and its entry points added."""
    site = user.tmp / "site"
    shutil.copytree(lab.source / "integrations/python/agentrun", site / "agentrun")
    project = tomllib.loads((lab.source / "pyproject.toml").read_text())["project"]
    points = "".join(f"{k} = {v}\n" for k, v in project["entry-points"]["inspect_ai"].items())
    user.write(site / "agentrun-0.dist-info/METADATA", "Name: agentrun\nVersion: 0\n")
    user.write(site / "agentrun-0.dist-info/entry_points.txt", f"[inspect_ai]\n{points}")
    user.env["PYTHONPATH"] = str(site)
    return lambda name: clients.installed(lab, "venv", name) / "bin/python"


# `image pull` and `image build` are slow enough here for callers to overlap. Both store the layout
# in $SOURCE, and fail for a name or folder with "broken" in it.
IMAGE_COMMANDS = """#!/bin/sh
case "$1 $2" in
"image pull") name=$5 ;;
"image build") name=$4 ;;
*) exec agentrun "$@" ;;
esac
echo "$*" >>"$SOURCE.calls"
sleep 1
case "$*" in *broken*) echo "agentrun: it is broken" >&2; exit 125 ;; esac
exec agentrun image import "$name" "$SOURCE"
"""


@pytest.fixture
def image_calls(user):
    """Puts a script in place of pulling and building, and gives a function that lists its calls."""
    layers = [images.shell_layer(), images.layer(images.entry("app/from-image", "pulled"))]
    source = images.oci_layout(user.tmp / "source", layers, WorkingDir="/app")
    calls = user.write(f"{source}.calls", "")
    program = user.write(user.tmp / "counting-agentrun", IMAGE_COMMANDS, mode=0o755)
    user.env |= {"AGENTRUN_PROGRAM": str(program), "SOURCE": str(source)}
    return lambda: sorted(calls.read_text().splitlines())
