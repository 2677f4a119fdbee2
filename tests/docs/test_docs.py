"""The manual's links lead somewhere, its lists are whole, and each example has a test."""

import json
import re
import subprocess

import pytest
import test_docs_examples

import manual

FOR_MAINTAINERS = [manual.SOURCE / "CONTRIBUTING.md", manual.SOURCE / "tests/README.md"]
PACKAGES = "tests/packaging/test_packages.py::"
PIP = "tests/integrations/test_python.py::test_pip_installs_a_working_tool"
GUIDES = "tests/interop/test_guides.py::"
INSPECT = "tests/interop/test_inspect.py::"

# Examples that build, install, or need another suite's tools: page, words in it, and its test.
ELSEWHERE = [
    *(
        ("pair", words, "tests/docs/test_pair_guide.py::test_the_guide")
        for words in ("$ agentrun pair", "agentrun login", "agentrun status", "extends = pair")
    ),
    ("pair", "--continue", "tests/docs/test_pair_guide.py::test_the_guide"),
    *(
        ("benchmark", words, GUIDES + "test_a_benchmark")
        for words in ("@task", "services:", "[network]", "agentrun docker", "log --", "prepare")
    ),
    ("README", "agentrun docker", GUIDES + "test_the_readmes_benchmark_and_a_replay_of_its_sample"),
    *(
        ("reproduce", words, "tests/docs/test_reproduce_guide.py::test_the_guide")
        for words in ("--record", "agentrun export", "--shell=last", "diverged")
    ),
    ("agents", "[agent]", "tests/docs/test_pair_guide.py::test_an_agent_of_your_own"),
    ("kernel", "uname", "tests/launcher/test_gvisor.py::test_manuals_commands"),
    (
        "kernel",
        "[sandbox]",
        "tests/launcher/test_gvisor.py::test_a_later_setting_cannot_take_it_away",
    ),
    ("README", "make demo", "tests/docs/test_demo.py::test_demo"),
    ("install", "make deb", PACKAGES + "test_the_packages_work_and_go_without_a_trace"),
    ("install", "sudo make install", PACKAGES + "test_a_clone_by_url_installs_and_runs_the_demo"),
    ("install", "demo.py", PACKAGES + "test_a_clone_by_url_installs_and_runs_the_demo"),
    ("sandboxes", "pip install .", PIP),
    ("harnesses", "pip install", PIP),
    ("harnesses", "inspect eval", INSPECT + "test_the_manuals_compose_file"),
    ("harnesses", "services:", INSPECT + "test_the_manuals_compose_file"),
    (
        "harnesses",
        "harbor run",
        "tests/interop/test_harbor.py::test_a_task_to_its_reward_with_a_mode_for_each_phase",
    ),
    (
        "models",
        "ANTHROPIC_BASE_URL=",
        "tests/gateway/test_model_fields.py::test_the_callers_base_url_stops_the_run_and_each_flag_works",
    ),
    ("models", "[service azure]", "tests/interop/test_clouds.py::test_a_cloud_of_the_manual"),
    ("slurm", "agentrun-slurm submit", "tests/slurm/test_slurm.py::test_the_manuals_example"),
    (
        "limits",
        "on_memory = kill",
        "tests/launcher/test_quotas.py::test_on_memory_kill_ends_the_largest_process_and_no_other",
    ),
    (
        "files",
        "devices = nvidia",
        "tests/launcher/test_devices.py::test_only_the_named_device_is_there_with_its_library",
    ),
    # These need systemd, AppArmor or Docker, which the lab lacks. The tests imitate what they do.
    (
        "limits",
        "systemd-run",
        "tests/launcher/test_quotas.py::test_other_processes_are_moved_only_in_a_cgroup_marked_delegated",
    ),
    (
        "troubleshooting",
        "apparmor_parser",
        "tests/vm/test_apparmor.py::test_commands_on_the_host_leave_the_profile",
    ),
    (
        "troubleshooting",
        "docker run",
        "tests/launcher/test_doctor.py::test_a_containers_seccomp_filter",
    ),
]


def test_every_example_has_a_test(lab):
    covered = set()
    for page, words, test in ELSEWHERE:
        file, name = test.split("::")
        source = (lab.source / file).read_text()
        assert f"\ndef {name}(" in source or f"\n{name}:" in source, f"{test} is gone"
        covered.add(manual.find(page, words))
    covered |= {manual.find(*example) for example in test_docs_examples.CLAIMED}
    left = [str(block) for block in manual.examples() if block not in covered]
    assert left == [], "run these in test_docs_examples.py, or mark mere output as ```text"


def test_make_has_the_targets_that_the_manual_names(lab):
    makefiles = [lab.source / "Makefile", *lab.source.glob("[pt]*/**/*.mk")]
    rules = re.findall(r"(?m)^([a-z][\w -]*):", "".join(path.read_text() for path in makefiles))
    code = re.findall(r"`([^`]+)`", "".join(map(manual.prose, [*manual.PAGES, *FOR_MAINTAINERS])))
    code += [block.text for block in manual.examples()]
    named = set(re.findall(r"(?m)^make ([a-z][a-z0-9-]*)(?=\s)", "\n".join(code)))
    assert "demo" in named and named - set(" ".join(rules).split()) == set()


def links(page):
    return re.findall(r"\]\(([^)\s#]*)#?([^)\s]*)\)", manual.prose(page))


def test_links_resolve():
    broken = []
    for page in manual.PAGES + FOR_MAINTAINERS:
        for path, anchor in links(page):
            target = page.parent / (path or page.name)
            if "://" in path:
                continue
            if not target.exists() or (anchor and anchor not in manual.anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


def test_the_readme_lists_every_page():
    readme, *pages = manual.PAGES
    assert {f"docs/{page.name}" for page in pages} - {path for path, _ in links(readme)} == set()


def table_terms(text, column=0):
    """What is in code type in one column of the tables."""
    rows = [row.split(" | ") for row in text.splitlines() if row.startswith("| ")]
    return {term for row in rows for term in re.findall(r"`([^`]+)`", row[column])}


def section(lab, page, title):
    text = (lab.source / f"docs/{page}.md").read_text()
    return re.split(r"\n##+ ", text.partition(f"# {title}\n")[2])[0]


@pytest.fixture(scope="module")
def tables(lab):
    """The policy's keys and the schema, as the build has them."""
    return json.loads(subprocess.check_output([lab.build / "tests/describe"]))


def test_the_policy_page_has_every_key(lab, tables):
    assert {"policy", "network", "service", "monitor"} <= set(tables["sections"])
    for name, keys in tables["sections"].items():
        title = "[service NAME]" if name == "service" else f"[{name}]"
        assert keys and set(keys) - table_terms(section(lab, "policy", title)) == set()


def test_the_formats_page_has_every_event(lab, tables):
    table = section(lab, "formats", "audit.jsonl").partition("| `event` | When")[2]
    assert set(tables["events"]) == table_terms(table)


def test_the_formats_page_has_every_field_of_the_results_schema(lab, tables):
    table = section(lab, "formats", "result.json").partition("| `outcome` | When")[0]
    assert set(tables["result"]) == table_terms(table)


def test_the_formats_page_has_every_field_of_a_result_and_file_of_a_run(lab, user):
    r = user.run("--record", "--", "true", status=0)
    fields = json.loads((r.run_dir / "result.json").read_text())
    assert set(fields) - table_terms(section(lab, "formats", "result.json")) == set()
    listed = {
        term.rstrip("/") for term in table_terms(section(lab, "formats", "The state directory"))
    }
    assert {f"runs/ID/{path.name}" for path in r.run_dir.iterdir()} - listed == set()


def test_the_formats_page_has_every_fixture(lab):
    listed = table_terms(section(lab, "formats", "Stored formats"), column=-1) - {"tests/fixtures/"}
    assert listed == {path.name for path in (lab.source / "tests/fixtures").iterdir()}
