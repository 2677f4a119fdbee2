"""Runs libFuzzer on the targets in this folder. tests/README.md describes it."""

import argparse
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
BUILD = ROOT / "build-fuzz"
INPUT_MAX = 8192
CORPUS_MAX = 48_000
NAMED = {b"\n": rb"\n", b"\r": rb"\r", b"\t": rb"\t", b"\0": rb"\0", b"\\": rb"\\"}


def encode(data: bytes) -> bytes:
    """One line, as replay.c describes it."""

    def spell(match: re.Match[bytes]) -> bytes:
        byte, more = match[0][:1], len(match[0]) - 1
        spelled = NAMED.get(byte, rb"\x%02x" % byte[0])
        return spelled + (rb"\{%d}" % more if more else b"")

    return re.sub(rb"(.)\1{7,}|\A#|[^ -~]|\\| \Z", spell, data, flags=re.DOTALL)


def decode(line: bytes) -> bytes:
    plain = {spelled: byte for byte, spelled in NAMED.items()}
    out = bytearray()
    for token in re.findall(rb"\\x..|\\\{\d+\}|\\.|[^\\]+", line):
        if token.startswith(rb"\{"):
            out += out[-1:] * int(token[2:-1])
        elif token.startswith(rb"\x"):
            out.append(int(token[2:], 16))
        else:
            out += plain.get(token, token)
    return bytes(out)


def lines_of(path: Path) -> list[bytes]:
    return path.read_bytes().splitlines() if path.exists() else []


def inputs_in(path: Path) -> list[bytes]:
    return [decode(line) for line in lines_of(path) if line and not line.startswith(b"#")]


def fill(folder: Path, inputs: Iterable[bytes]) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    for number, data in enumerate(inputs):
        (folder / str(number)).write_bytes(data)
    return folder


class Target:
    def __init__(self, name: str) -> None:
        self.name = name
        self.seeds, self.corpus = (HERE / kind / f"{name}.txt" for kind in ("seeds", "corpus"))
        self.work = BUILD / "work" / name
        self.found = self.work / "found"
        self.log = self.work / "log"
        self.found.mkdir(parents=True, exist_ok=True)
        known = inputs_in(self.seeds) + inputs_in(self.corpus)
        self.known = fill(self.work / "known", (data for data in known if len(data) <= INPUT_MAX))
        self.sources = [path for glob in self.noted(b"covers") for path in ROOT.glob(glob.decode())]

    def noted(self, what: bytes) -> list[bytes]:
        notes = (line.split() for line in lines_of(self.seeds))
        return [word for note in notes if note[:2] == [b"#", what + b":"] for word in note[2:]]

    def command(self, *args: object) -> list[str]:
        program = BUILD / "fuzz" / self.name
        common = [f"-artifact_prefix={self.work}/", f"-max_len={INPUT_MAX}", "-timeout=25"]
        return [str(arg) for arg in (program, *common, *args)]

    def dictionary(self) -> Path:
        """The words that the seeds name, and those in the strings of the covered code."""
        words = {decode(word) for word in self.noted(b"words")}
        for source in self.sources:
            code = re.sub(rb"#include.*", b"", source.read_bytes())
            for text in re.findall(rb'"((?:[^"\\\n]|\\.)*)"', code):
                words.update(re.findall(rb"[\w./:$*+-]{2,40}", text))
        path = self.work / "dictionary"
        spelled = ("".join(f"\\x{byte:02x}" for byte in word) for word in sorted(words))
        path.write_text("".join(f'"{word}"\n' for word in spelled))
        return path

    def fuzz(self, seconds: int) -> bool:
        flags = [f"-max_total_time={seconds}", f"-dict={self.dictionary()}", "-print_final_stats=1"]
        flags.append("-len_control=20")  # short inputs first: they run far quicker
        started = time.monotonic()
        with self.log.open("wb") as log:
            command = self.command(*flags, self.found, self.known)
            child = subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=log)
            _, status, usage = os.wait4(child.pid, 0)
        text = self.log.read_text(errors="replace")
        runs = re.findall(r"number_of_executed_units: (\d+)", text) or ["?"]
        edges = re.findall(r" cov: (\d+)", text) or ["?"]
        print(
            f"{self.name}: {'FAILED' if status else 'passed'}; {time.monotonic() - started:.0f} s, "
            f"{usage.ru_utime + usage.ru_stime:.0f} s of CPU, {runs[-1]} inputs, {edges[-1]} edges",
            flush=True,
        )
        for path in re.findall(r"Test unit written to (.*)", text):
            line = encode(Path(path).read_bytes()).decode()
            print(f"  See {self.log}. Once it is fixed, add to {self.seeds}:\n{line}", flush=True)
        return status == 0

    def keep(self) -> None:
        """Makes the corpus a small set of inputs that reach the edges which the seeds do not."""
        seeds = inputs_in(self.seeds)
        kept = fill(self.work / "kept", seeds)
        merge = self.command("-set_cover_merge=1", "-use_counters=0", kept, self.found, self.known)
        subprocess.run(merge, check=True, capture_output=True)
        inputs = {path.read_bytes() for path in kept.iterdir()} - {b"", *seeds}
        lines = sorted(
            (encode(data) + b"\n" for data in inputs), key=lambda line: (len(line), line)
        )
        while sum(map(len, lines)) > CORPUS_MAX:
            lines.pop()
        self.corpus.write_bytes(b"".join(sorted(lines)))

    def coverage(self) -> None:
        """Of the seeds and the corpus, as `make check` replays them."""
        command = self.command("-runs=0", "-print_coverage=1", self.known)
        text = subprocess.run(command, check=True, capture_output=True).stderr.decode()
        rows = re.findall(r"COVERED_FUNC: hits: \d+ edges: (\d+)/(\d+) (\S+) (\S+):", text)
        rows = [row for row in rows if (ROOT / row[3]).resolve() in self.sources]
        reached, edges = (sum(int(row[column]) for row in rows) for column in (0, 1))
        missed = " ".join(name for count, _, name, _ in rows if count == "0")
        print(f"{self.name}: {reached} of {edges} edges; never called: {missed or 'none'}")


def main() -> int:
    names = sorted(path.stem for path in (HERE / "seeds").iterdir())
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=600, help="for each target; 0: do not fuzz")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--keep", action="store_true", help="then rewrite the corpus")
    parser.add_argument("--coverage", action="store_true", help="then show what that reaches")
    parser.add_argument("targets", nargs="*", default=names, help=" ".join(names))
    args = parser.parse_args()
    # scratch.c needs the first. The others are for speed; rerun a failed input to get more detail.
    os.environ["ASAN_OPTIONS"] = "handle_abort=1:malloc_context_size=0:quarantine_size_mb=16"
    if unknown := set(args.targets) - set(names):
        parser.error(f"no target {min(unknown)}; there are: {' '.join(names)}")

    def run(name: str) -> bool:
        if args.seconds and not Target(name).fuzz(args.seconds):
            return False
        if args.keep:
            Target(name).keep()
        if args.coverage:
            Target(name).coverage()
        return True

    with ThreadPoolExecutor(args.jobs) as pool:
        return 0 if all(list(pool.map(run, args.targets))) else 1


if __name__ == "__main__":
    sys.exit(main())
