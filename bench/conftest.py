"""Print the benchmarks as Markdown tables of ratios. Each side's time is its best."""

from collections import defaultdict
from statistics import geometric_mean, median

from bench.harness import DEFAULT, FIGURES, NAMES, OURS, PARALLEL


def pytest_addoption(parser):
    parser.addoption("--worst-first", action="store_true", help="rank the table by ratio")


def duration(seconds):
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= size or unit == "µs":
            return f"{seconds / size:.3g} {unit}"
    return None


def times(ratio):
    return f"{ratio:,.0f}×" if ratio >= 100 else f"{ratio:.3g}×"


def _row(work, seconds, goals):
    ours = seconds.pop(OURS)
    fastest = min(seconds, key=seconds.get)
    cells = []
    for peer, goal in (goals or {"fastest": None}).items():
        name = fastest if peer == "fastest" else peer
        if name in seconds:
            ratio = seconds[name] / ours
            verdict = (
                "" if goal is None else f" (goal {goal:g}×{'' if ratio >= goal else ', missed'})"
            )
            cells.append(f"**{times(ratio)}** {name}{verdict}")
    return seconds[fastest] / ours, f"| {work} | {duration(ours)} | {'; '.join(cells)} |"


def _everyday(seconds, goals):
    """Yield the table of the runs that go through both of our interfaces, with their means."""
    yield "\n| Work | cvkernel | Against the default | Against the best | By its names | Goal |"
    yield "|---|---|---|---|---|---|"
    columns = []
    for work, sides in seconds.items():
        best, goal = min(sides[DEFAULT], sides[PARALLEL]), goals[work]["fastest"]
        ratios = sides[DEFAULT] / sides[OURS], best / sides[OURS], best / sides[NAMES]
        verdict = f"{goal:g}×{'' if min(ratios) >= goal else ', missed'}"
        yield f"| {work} | {duration(sides[OURS])} | {' | '.join(map(times, ratios))} | {verdict} |"
        columns.append(ratios)
    means = (times(geometric_mean(column)) for column in zip(*columns, strict=True))
    yield f"| Geometric mean of {len(columns)} | | {' | '.join(means)} | |"


def pytest_terminal_summary(terminalreporter, config):
    seconds, goals = defaultdict(dict), {}
    for bench in config._benchmarksession.benchmarks:
        info = bench.extra_info
        if bench and "side" in info:
            seconds[bench.group][info["side"]] = min(bench.stats.min, info["first"])
            goals[bench.group] = info["goals"]
    write = terminalreporter.write_line
    if both := {work: seconds.pop(work) for work in list(seconds) if NAMES in seconds[work]}:
        for line in _everyday(both, goals):
            write(line)
    rows = [_row(w, s, goals[w]) for w, s in seconds.items() if OURS in s and len(s) > 1]
    if rows:
        write("\n| Work | cvkernel | Speed-up over the peer |\n|---|---|---|")
        for _, row in sorted(rows) if config.getoption("worst_first") else rows:
            write(row)
        ratios = [ratio for ratio, _ in rows]
        lost = sum(ratio < 1 for ratio in ratios)
        means = f"median {times(median(ratios))}, geometric mean {times(geometric_mean(ratios))}"
        write(f"\n{len(rows)} races, {lost} lost, {means}")
    if FIGURES:
        write("\n| Work | Measured | Goal |\n|---|---|---|")
        for work, measured, goal, met in FIGURES:
            write(f"| {work} | {measured} | {goal}{'' if met else ', missed'} |")
