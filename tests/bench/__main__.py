"""The command: picks a device and its table, measures each row, and reports."""

from __future__ import annotations

import argparse
import ctypes
import dataclasses
import gc
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import cubek
import numpy as np
import torch

from . import report
from .rig import Rig, Settings, open_rig, shapes_of
from .rows import Contest, Failure, NeedsGpu, Outcome, Row
from .tables import HEADLINES, TABLES
from .timing import busy_cores, hold_contest

_ROOT = Path(__file__).resolve().parents[2]
_PAGE = _ROOT / "docs" / "performance.md"
_QUIET_CORES = 0.25
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def _parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("tests/bench/run", description="Times cubekd beside PyTorch and NumPy.")
    parser.add_argument("--daemon", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--device", help="cpu, cuda:N or sim:TARGET; the first GPU by default, else the CPU")
    parser.add_argument(
        "-k", dest="words", metavar="TEXT", default="", help="only rows with this in their names"
    )
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--write-docs", action="store_true", help="put the figures into the docs and README")
    mode.add_argument("--dry-run", action="store_true", help="only check the answers, at small sizes")
    mode.add_argument("--compile", metavar="TARGET", help="only compile the GPU rows, and print the reports")
    options = parser.parse_args()
    options.device = options.device or ("cuda:0" if torch.cuda.is_available() else "cpu")
    if options.device.startswith("sim:") and not options.dry_run:
        parser.error("a simulator has no speed to measure: add --dry-run")
    if options.device.startswith("cuda") and not torch.cuda.is_available():
        parser.error("this PyTorch sees no GPU, so there are no peers")
    if options.write_docs and options.words:
        parser.error("the docs hold the whole table: leave out -k")
    return options


def _set_up_peers(settings: Settings) -> None:
    # Left alone, malloc would map new pages for each large output, and the peers would be charged for that.
    library = ctypes.CDLL(None)
    library.mallopt(_M_MMAP_MAX, 0)
    library.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(settings.folder / "inductor")
    os.environ["TRITON_CACHE_DIR"] = str(settings.folder / "triton")
    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True
    if settings.torch_device.startswith("cuda"):
        torch.cuda.set_device(settings.torch_device)


def _measure(rig: Rig, row: Row) -> Outcome:
    target = None if row.group else row.target
    torch.manual_seed(0)
    try:
        made = row.measure(rig)
        figures = hold_contest(rig, made) if isinstance(made, Contest) else made
    except NeedsGpu:
        return Outcome(row.name, target)
    except (Failure, cubek.Error, RuntimeError, subprocess.CalledProcessError) as error:
        return Outcome(row.name, target, failure=str(error))
    if rig.settings.is_dry_run:
        return Outcome(row.name, target)
    return Outcome(row.name, target, figures.ratio, figures)


def _measure_all(rig: Rig, rows: Sequence[Row]) -> Iterator[Outcome]:
    ratios = []
    for at, row in enumerate(rows):
        outcome = _measure(rig, row)
        gc.collect()
        torch.cuda.empty_cache()
        yield outcome
        if row.group:
            ratios.append(outcome.ratio or 0)
            if at + 1 == len(rows) or rows[at + 1].group != row.group:
                mean = statistics.geometric_mean(ratios) if all(ratios) else None
                yield Outcome(f"geometric mean of {len(ratios)} {row.group}", row.target, mean)
                ratios = []


def _describe_machine(rig: Rig) -> tuple[str, str]:
    """The device, and the software."""
    info = rig.connection.info()
    device = next((it for it in info["devices"] if it["id"] == rig.settings.device), None)
    if device is None:
        raise Failure(f"cubekd has no device {rig.settings.device}; `cubek-client doctor` says why")
    software = f"cubekd {info['version']}, PyTorch {torch.__version__}"
    if rig.has_gpu:
        return device[
            "name"
        ], f"{software}, CUDA {torch.version.cuda}, cuDNN {torch.backends.cudnn.version()}"
    blas = np.show_config("dicts")["Build Dependencies"]["blas"]
    compiler = subprocess.run(["cc", "--version"], capture_output=True, text=True, check=True).stdout
    numpy = f"NumPy {np.__version__} with {blas['name']} {blas['version']}"
    return (
        f"{device['name']}, {device['cores']} cores, {torch.backends.cpu.get_cpu_capability()}",
        f"{software}, {numpy}, {compiler.splitlines()[0]}",
    )


def _caveat(settings: Settings) -> str:
    if settings.is_dry_run:
        return " This is a dry run at small sizes: it only checks answers."
    # OpenMP's threads wait for each other by spinning, so sharing a core costs the peers most.
    busy = busy_cores()
    return f" Other work took {busy:.1f} cores, which distorts the figures." if busy > _QUIET_CORES else ""


def _table_text(outcomes: Sequence[Outcome]) -> str:
    return "\n".join([report.HEADER, *map(report.table_line, outcomes)])


def _write_docs(table: str, heading: str, outcomes: Sequence[Outcome], chart: Path) -> None:
    parts = [heading, _table_text(outcomes), f"![The table's ratios]({chart.name})"]
    report.write_section(_PAGE, table, parts)
    if headlines := [outcome for outcome in outcomes if outcome.name in HEADLINES]:
        report.write_section(_ROOT / "README.md", table, [_table_text(headlines)])


def _run_table(settings: Settings, table: str, rows: Sequence[Row], writes_docs: bool) -> bool:
    start = time.monotonic()
    outcomes = []
    with open_rig(settings) as rig:
        hardware, software = _describe_machine(rig)
        heading = f"{hardware}; {software}.{_caveat(settings)}"
        print(f"{heading}\n\n{report.HEADER}")
        for outcome in _measure_all(rig, rows):
            print(report.table_line(outcome), flush=True)
            outcomes.append(outcome)

    print(f"\nThat took {time.monotonic() - start:.0f} s.")
    if any(outcome.ratio for outcome in outcomes):
        chart = (_PAGE.parent if writes_docs else settings.program.parent) / f"performance-{table}.svg"
        report.draw_chart(outcomes, f"cubekd on {hardware}", chart)
        print(f"The chart is {chart}")
        if writes_docs:
            _write_docs(table, heading, outcomes, chart)
    return not any(outcome.failure for outcome in outcomes)


def _compile_rows(settings: Settings, rows: Sequence[Row], target: str) -> bool:
    """At full size, on tensors with no contents."""
    has_failed = False
    with open_rig(dataclasses.replace(settings, torch_device="meta")) as rig:
        for row in rows:
            if not row.is_contest:
                continue
            contest = row.measure(rig)
            assert isinstance(contest, Contest)
            try:
                result = rig.connection.kernel(contest.kernel).compile(target, **shapes_of(contest.arguments))
                print(f"{row.name}\n    {result['report']}", flush=True)
            except cubek.Error as error:
                print(f"{row.name}\n    failed: {error}", flush=True)
                has_failed = True
    return not has_failed


def main() -> int:
    options = _parse_options()
    table = "cpu" if options.device == "cpu" and not options.compile else "gpu"
    rows = [row for row in TABLES[table]() if options.words in row.name]
    if not rows:
        sys.exit(f"no row of the {table} table has '{options.words}' in its name")
    with tempfile.TemporaryDirectory(prefix="cubek-bench-") as folder:
        torch_device = options.device if options.device.startswith("cuda") else "cpu"
        settings = Settings(
            options.daemon.resolve(), Path(folder), options.device, torch_device, options.dry_run
        )
        _set_up_peers(settings)
        try:
            if options.compile:
                return not _compile_rows(settings, rows, options.compile)
            return not _run_table(settings, table, rows, options.write_docs)
        except Failure as failure:
            sys.exit(str(failure))


if __name__ == "__main__":
    sys.exit(int(main()))
