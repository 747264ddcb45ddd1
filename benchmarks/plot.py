"""Draws the README's plot from the tables of the manual: python benchmarks/plot.py. It needs matplotlib."""

from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).resolve().parents[1] / "docs"
COLOURS = {"forebay": "#0b62a4", "RMM's arena, sized beforehand": "#e8a33d", "cudaMallocAsync": "#9aa0a6"}
CUDF = ("cudf.md", (2, 5, 6))  # the page, and the columns of those allocators
JOB = ("performance.md", (2, 4, 5))
ROWS = {
    "cuDF, small batches": (CUDF, "| small | 16 |"),
    "cuDF, large batches": (CUDF, "| large | 16 |"),
    "cuDF, skewed batches": (CUDF, "| skewed | 16 |"),
    "2 MiB columns": (JOB, "| 8 GiB, 90%, 2 MiB,"),
    "16 MiB columns": (JOB, "| 8 GiB, 90%, 16 MiB,"),
    "128 MiB columns": (JOB, "| 8 GiB, 90%, 128 MiB,"),
    "512 MiB columns": (JOB, "| 32 GiB, 90%, 512 MiB,"),
}


def first_pass_ms(table: tuple[str, tuple[int, ...]], start: str) -> list[int]:
    page, columns = table
    (row,) = (line for line in (DOCS / page).read_text().splitlines() if line.startswith(start))
    cells = row.strip("|").split("|")
    return [int(cells[column].split("/")[0].strip(" *")) for column in columns]


def main() -> None:
    times = [first_pass_ms(*source) for source in ROWS.values()]
    figure = Figure(figsize=(8, 4.6), layout="constrained")
    axes = figure.subplots()
    for i, (name, colour) in enumerate(COLOURS.items()):
        places = [row + (i - 1) * 0.27 for row in range(len(ROWS))]
        bars = axes.barh(places, [row[i] for row in times], height=0.25, color=colour, label=name)
        axes.bar_label(bars, padding=3, fontsize=8)
    axes.set_yticks(range(len(ROWS)), list(ROWS))
    axes.invert_yaxis()
    axes.set_xlabel("ms for a job's first pass on an H200; shorter is better")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(DOCS / "jobs.png", dpi=110)


if __name__ == "__main__":
    main()
