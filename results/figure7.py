"""Draw the paper's Figure 7 from the sweep `figure7`: `python results/figure7.py OUT.png`."""

import sys
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

SHAPES = "ring", "crossed_ring", "clique_path"


def draw(runs: pd.DataFrame) -> Figure:
    """A panel per shape, with the mean test accuracy against the distance for each model."""
    figure = Figure((9, 2.8), dpi=110, layout="constrained")
    panels = figure.subplots(1, len(SHAPES), sharey=True)
    for axes, shape in zip(panels, SHAPES):
        table = runs[runs["data.shape"] == shape].pivot_table(
            "test", index="data.distance", columns="model.scales"
        )
        for scales, accuracy in table.items():
            label = f"IM-GCN, scales={scales}" if scales else "GCN"
            axes.plot(100 * accuracy, "o-", ms=10 - 2 * scales, label=label)
        axes.axhline(20, color="0.6", linestyle=":", zorder=0)
        axes.set(title=shape.replace("_", " "), xlabel="distance = layers", xticks=table.index)
    panels[0].set(ylabel="test accuracy (%)", ylim=(0, 105))
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center")
    return figure


if __name__ == "__main__":
    draw(pd.read_csv(Path(__file__).with_suffix(".csv"))).savefig(sys.argv[1])
