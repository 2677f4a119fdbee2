"""`python -m agentrun prepare PATH...`: pull and build all that these tasks need."""

from __future__ import annotations

import argparse
import asyncio
import json
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from ._images import Image
from ._inspect_task import default_services, is_compose_file, read_services
from ._operator import resolve
from ._results import Error, Facts
from ._service import Service

HARBOR_TASK = "task.toml"
COMPOSE_NAME = re.compile(r"(.*[-.])?compose([-.].*)?\.ya?ml")
BARE_DOCKER = re.compile(rb"""sandbox\s*=\s*["']docker["']""")


def _is_dockerfile(path: Path) -> bool:
    return path.stem == "Dockerfile" or path.suffix == ".Dockerfile"


def _is_bare_docker_task(path: Path) -> bool:
    """The task's code is not run, so this finds only the usual spelling."""
    return path.suffix == ".py" and path.is_file() and bool(BARE_DOCKER.search(path.read_bytes()))


def find_tasks(top: Path) -> Iterator[Path]:
    """Harbor's task folders, and the files that describe the sandboxes of Inspect's tasks.

    Below a Compose file or a Dockerfile, a Dockerfile is taken to be a part of that task.
    """
    if not top.is_dir():
        is_beside = top.name == HARBOR_TASK or top.suffix == ".py" and top.exists()
        yield from find_tasks(top.parent) if is_beside else [top]
        return
    claimed: set[Path] = set()
    for name, folders, names in os.walk(top):
        folder, files = Path(name), [Path(name, file) for file in sorted(names)]
        folders[:] = sorted(f for f in folders if not f.startswith(".") and f != "node_modules")
        if HARBOR_TASK in names and (folder / "environment").is_dir():
            folders.clear()
            yield folder
            continue
        found = [file for file in files if COMPOSE_NAME.fullmatch(file.name)]
        if not found and "Dockerfile" in names and claimed.isdisjoint(folder.parents):
            found = [folder / "Dockerfile"]
        if found:
            claimed.add(folder)
        yield from found or filter(_is_bare_docker_task, files)


def _services(task: Path) -> list[Service]:
    if task.is_dir():
        from ._harbor_task import all_services  # Harbor is installed only where it is used

        return list(all_services(task))
    if not task.exists():
        raise Error("there is no such file or folder")
    if task.suffix == ".py":
        return default_services()
    if not is_compose_file(task) and not _is_dockerfile(task):
        raise Error("expected a folder, a Compose file or a Dockerfile")
    return read_services(task.absolute(), task.absolute().parent, os.environ)


async def _prepare(task: Path, turns: asyncio.Semaphore, dry_run: bool) -> Facts:
    report: Facts = {"task": str(task), "images": [], "warnings": [], "error": None}
    try:
        services = _services(task)
        report["warnings"] = [f"service {s.name}: {w}" for s in services for w in s.warnings]
        for service in services:
            if devices := service.settings.get("sandbox.devices"):
                report["warnings"].append(f"service {service.name}: it needs the devices {devices}")
        images: dict[Image, None] = dict.fromkeys(s.image for s in services if s.image)
        report["images"] = [str(image) for image in images]
        async with turns:
            for service in services:
                if service.policies:
                    await resolve(service.policies)
            for image in [] if dry_run else images:
                await image.require()
    except ModuleNotFoundError as error:
        report["error"] = f"{error}: run pip install 'agentrun[harbor]'"
    except (Error, OSError, ValueError) as error:
        report["error"] = str(error)
    return report


def _printable(text: str) -> str:
    """Tasks and their builds wrote this text, and it goes to a terminal."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


async def _prepare_all(tasks: list[Path], options: argparse.Namespace) -> int:
    """Report each task as it ends, and return how many cannot run."""
    turns = asyncio.Semaphore(options.jobs)
    work = [asyncio.create_task(_prepare(task, turns, options.dry_run)) for task in tasks]
    refused = 0
    for pending in asyncio.as_completed(work):
        report = await pending
        refused += report["error"] is not None
        verdict = "cannot run" if report["error"] else "accepted" if options.dry_run else "ready"
        notes = filter(None, [report["error"], *report["warnings"]])
        text = "\n".join([f"{verdict}: {report['task']}", *notes]).replace("\n", "\n  ")
        print(json.dumps(report) if options.json else _printable(text), flush=True)
    return refused


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="python -m agentrun prepare",
        description="Pull and build the images of the Inspect and Harbor tasks under each PATH, "
        "and list each task that cannot run. The status is 1 if there is one.",
    )
    parser.add_argument("paths", metavar="PATH", nargs="+", type=Path)
    parser.add_argument("-n", "--dry-run", action="store_true", help="only read the tasks")
    parser.add_argument("-j", "--jobs", type=int, default=4, help="tasks at once (default: 4)")
    parser.add_argument("--json", action="store_true", help="print one object for each task")
    options = parser.parse_args(arguments)
    if options.jobs < 1:
        parser.error("--jobs must be at least 1")
    tasks: dict[Path, None] = {}
    for path in options.paths:
        if not (found := dict.fromkeys(find_tasks(path))):
            parser.error(f"{path} holds no {HARBOR_TASK}, Compose file or Dockerfile")
        tasks |= found
    try:
        refused = asyncio.run(_prepare_all(list(tasks), options))
    except KeyboardInterrupt:
        return 130
    print(f"agentrun: {len(tasks) - refused} of {len(tasks)} tasks can run", file=sys.stderr)
    return 1 if refused else 0
