"""Results as Markdown, and the machine that they came from."""

import os
import platform
import statistics
from contextlib import suppress
from pathlib import Path

from benchmarks import peers

COLUMNS = ("case", "shape", "fastest peer", "peer", "schuss", "ratio", "goal", "schuss's gap", "notes")


def machine():
    processor = platform.processor() or platform.machine()
    with suppress(OSError, StopIteration):
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        processor = next(line for line in lines if line.startswith("model name")).partition(":")[2].strip()
    return {
        "processor": processor,
        "cores": os.cpu_count(),
        "memory_gb": round(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 1e9),
        "system": platform.system(),
        "python": platform.python_version(),
        "versions": {name: peers.version(name) for name in ("schuss", "numpy", "scipy", "numba", *peers.MODULES)},
    }


def introduction(machine):
    versions = machine["versions"]
    text = "{processor}, {cores} cores, {memory_gb} GB, {system}, Python {python}.\n".format(**machine)
    text += ", ".join(f"{name} {version}" for name, version in versions.items() if version) + "."
    missing = [name for name, version in versions.items() if not version]
    return text + (f"\nNot installed, so not raced: {', '.join(missing)}." if missing else "")


def duration(seconds):
    for unit, size in (("s", 1), ("ms", 1e-3)):
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}" if seconds / size < 999 else f"{seconds / size:.0f} {unit}"
    return f"{seconds * 1e6:.3g} µs"


def misses_gap(row, whose=""):
    gap, target = row.get(f"{whose}gap"), row.get(f"{whose}target")
    return gap is not None and target is not None and not gap <= target


def ratio(row):
    """The peer's time over schuss's; none for a fit that stopped short of the gap."""
    if "seconds" in row and "peer_seconds" in row and not misses_gap(row):
        return row["peer_seconds"] / row["seconds"]
    return None


def notes(row):
    found = [row.get("note")] + [f"{kind}: {row[kind]}" for kind in ("skipped", "failed") if kind in row]
    if misses_gap(row):
        found.append("schuss stopped short of the gap")
    if misses_gap(row, "peer_"):
        found.append(f"the peer stopped at gap {row['peer_gap']:.0e}")
    if row.get("target") and row.get("gap", 0) < -0.1 * row["target"]:
        found.append(f"schuss is {-row['gap']:.0e} below the best tight run, so the peers had an easier gap")
    return "; ".join(filter(None, found))


def line(cells):
    return "| " + " | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in cells) + " |"


def header(suite):
    return f"\n### {suite}\n\n{line(COLUMNS)}\n|---|---|---|--:|--:|--:|--:|--:|---|"


def table_row(row):
    times, goal = ratio(row), row.get("goal")
    return line(
        [
            row["case"],
            row.get("shape", ""),
            row.get("peer", ""),
            duration(row["peer_seconds"]) + " (cached)" * row.get("peer_cached", 0) if "peer" in row else "",
            duration(row["seconds"]) if "seconds" in row else "",
            f"{times:.{1 if times >= 5 else 2}f}" if times else "",
            f"{goal:.2g}" + (" missed" if times and times < goal else "") if goal else "",
            f"{max(row['gap'], 0):.0e}".replace("0e+00", "0") if "gap" in row else "",
            notes(row),
        ]
    )


def summary(rows):
    ratios = [times for times in map(ratio, rows) if times]
    if not ratios:
        return ""
    mean = statistics.geometric_mean(ratios)
    return f"\nGeometric mean of {len(ratios)} of {len(rows)} cases: **{mean:.1f}**."
