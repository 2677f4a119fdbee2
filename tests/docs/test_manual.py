"""The man pages and completion leave out nothing that the programs and the manual have."""

import re
import subprocess

import pytest


@pytest.fixture(scope="module")
def helps(lab):
    overview = subprocess.check_output([lab.agentrun, "--help"], text=True)
    names = re.findall(r"(?m)^  ([a-z]+) ", overview)
    assert {"run", "policy", "keys", "doctor"} <= set(names)
    return {
        name: subprocess.check_output([lab.agentrun, name, "--help"], text=True) for name in names
    }


def render(lab, page):
    path = lab.prefix / f"share/man/man{page[-1]}/{page}"
    groff = [lab.need("groff"), "-man", "-ww", "-Tutf8", "-P-cbou", "-rLL=2000n", "-rHY=0", path]
    done = subprocess.run(groff, capture_output=True, text=True, check=True)
    assert done.stderr == ""
    return done.stdout


def flags_in(text):
    return set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", text))


def test_every_command_has_its_section_with_its_flags(lab, helps):
    sections = dict(re.findall(r"(?m)^   (\w+)\n((?:(?:    .*)?\n)+)", render(lab, "agentrun.1")))
    assert list(sections) == list(helps)
    for name, text in helps.items():
        assert re.match(rf"usage: agentrun \[?{name}\b", text) or f"  agentrun {name} " in text
        assert flags_in(text) <= flags_in(sections[name]), name
        assert max(map(len, text.splitlines())) <= 100, name


@pytest.mark.parametrize("name", ["run", "log"])
def test_help_takes_a_command(user, helps, name):
    assert user.run("help", name, status=0).stdout == helps[name]


def test_every_flag_in_a_help_is_taken(lab, helps):
    for name, text in helps.items():
        for flag in re.findall(r"(?m)^ +(?:-\w, )?(--[a-z-]+) [A-Za-z]", text):
            done = subprocess.run([lab.agentrun, name, flag], capture_output=True, text=True)
            assert done.returncode == 125 and f"{flag} needs a value" in done.stderr, name


def test_every_command_and_listed_flag_is_completed(lab, helps):
    completer = (lab.prefix / "libexec/agentrun/agentrun-complete").read_text()
    for name, text in helps.items():
        assert f"\nagentrun\t{name}\t" in completer
        offered = re.findall(rf"(?m)^{name}(?: \w+)?\t(--\S+)", completer)
        assert set(re.findall(r"(?m)^ +(?:-\w, )?(--[a-z-]+)", text)) <= set(offered), name


@pytest.mark.parametrize(
    ("page", "source"),
    [("agentrun-policy.5", "policy"), ("agentrun-slurm.1", "slurm"), ("libagentrun.3", "library")],
)
def test_a_page_keeps_all_the_code_of_its_source(lab, page, source):
    text = " ".join(render(lab, page).split())
    markdown = (lab.source / f"docs/{source}.md").read_text().replace("\\|", "|")
    markdown = re.sub(r"(?m)^.*\n\|---.*", "", markdown)  # tables lose their headings
    spans = [a or b for a, b in re.findall(r"(?s)```\w*\n(.*?)```|`([^`]+)`", markdown)]
    assert len(spans) > 10
    assert [span for span in spans if " ".join(span.split()) not in text] == []
