"""Draws docs/images/ratios.png: usher-bench --json | python chart.py FILE. It needs Matplotlib."""

import json
import sys
from typing import Any

from matplotlib import pyplot


def draw(axes: Any, cases: list[dict[str, Any]], bound: str, title: str) -> None:
    chosen = [case for case in cases if bound in case]
    rows = range(len(chosen))
    colors = ["#3b75b5" if case["met"] else "#d98e32" for case in chosen]
    axes.barh(rows, [case["ratio"] for case in chosen], 0.6, color=colors)
    axes.scatter([case[bound] for case in chosen], rows, 200, "black", marker="|", label="target")
    for row, case in enumerate(chosen):
        axes.text(1.1 * max(case["ratio"], case[bound]), row, f"{case['ratio']:.3g}", va="center")
    axes.set_yticks(rows, [case["name"] for case in chosen])
    least = min(case["ratio"] for case in chosen) / 2
    axes.set(xscale="log", xlim=(least, 40), xlabel="usher / baseline; orange misses", title=title)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)


def main(path: str) -> None:
    cases = json.load(sys.stdin)["cases"]
    figure, (rates, times) = pyplot.subplots(1, 2, figsize=(11, 5.5), layout="constrained")
    draw(rates, cases, "at_least", "Rates: higher is better")
    draw(times, cases, "at_most", "Times: lower is better")
    rates.legend(frameon=False, loc="lower right")
    figure.savefig(path, dpi=90)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
