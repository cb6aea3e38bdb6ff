#!/usr/bin/env python3
"""Draws docs/benchmark.svg from the benchmark's latest figures, and prints their table."""

import json

import benchmark
import suites

COLUMNS = {
    "plain": ("plain",),
    "xdist": benchmark.XDIST,
    "rstest": ("rstest",),
    "zygote": ("zygote",),
    "bare forks": ("bare forks",),
    "warden spawn": ("warden spawn",),
    "warden": ("warden",),
}
DRAWN = ("xdist", "rstest", "zygote", "warden")
CHARTED = ("click", "networkx", "pandas", "tiny", "startup", "skew", "fixtures", "imports")
WIDTH, HEIGHT, ROW, LONGEST = 380, 118, 19, 210
STYLE = """
text { font: 12px system-ui, sans-serif; fill: #59636e } .name { font-weight: 600; font-size: 13px }
rect { fill: #b4bcc9 } .ours { fill: #3d6fe0; font-weight: 600 }
@media (prefers-color-scheme: dark) {
  text { fill: #97a1b2 } rect { fill: #525b6b } .ours { fill: #7aa2ff }
}
"""


def best(runs: dict[str, dict], column: str) -> dict | None:
    tried = [runs[runner] for runner in COLUMNS[column] if runner in runs]
    return min(tried, key=lambda result: result["seconds"] or float("inf"), default=None)


def cell(result: dict | None) -> str:
    if result is None or result["seconds"] is None:
        return result["verdict"] if result else ""
    memory = f", {result['bytes'] / 1e6:,.0f} MB" if "bytes" in result else ""
    wrong = ", wrong" * (result["verdict"] == "wrong")
    return f"{result['seconds']:.{2 if result['seconds'] < 10 else 1}f}{memory}{wrong}"


def panel(name: str, runs: dict[str, dict], x: int, y: int) -> str:
    bars = {column: result for column in DRAWN if (result := best(runs, column))}
    most = max(result["seconds"] for result in bars.values())
    parts = [f'<text class="name" x="{x}" y="{y + 14}">{name}</text>']
    for row, (column, result) in enumerate(bars.items()):
        top, length = y + 24 + row * ROW, LONGEST * result["seconds"] / most
        kind = ' class="ours"' * (column == "warden")
        label = f"{result['seconds']:.2f} s" + ", wrong" * (result["verdict"] == "wrong")
        parts += [
            f'<text{kind} x="{x}" y="{top + 11}">{column}</text>',
            f'<rect{kind} x="{x + 58}" y="{top}" width="{length:.1f}" height="14" rx="2"/>',
            f'<text{kind} x="{x + 64 + length:.1f}" y="{top + 11}">{label}</text>',
        ]
    return "\n".join(parts)


def main() -> None:
    results = json.loads(benchmark.RESULTS.read_bytes())
    panels = [
        panel(name, results[name], at % 2 * WIDTH, at // 2 * HEIGHT)
        for at, name in enumerate(CHARTED)
    ]
    size = f'width="{2 * WIDTH}" height="{len(CHARTED) // 2 * HEIGHT}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size}>\n<style>{STYLE}</style>'
    (suites.ROOT / "docs/benchmark.svg").write_text("\n".join([opening, *panels, "</svg>\n"]))
    print(f"| Suite | {' | '.join(COLUMNS)} |\n|{'---|' * (len(COLUMNS) + 1)}")
    for name, runs in results.items():
        print(f"| {name} | {' | '.join(cell(best(runs, column)) for column in COLUMNS)} |")
    for text, figure, most in benchmark.targets(results):
        print(f"| {text} | {figure:.2f} | {most} | {'met' if figure <= most else 'missed'} |")


if __name__ == "__main__":
    main()
