"""The throughput table as a bar chart, with one linear scale for each store."""

from __future__ import annotations

from collections.abc import Iterator
from html import escape

from benchmarks.report import STORES, Results, rates

TITLE = "Turns per second of each runtime and peer"
WIDTH, LABELS, BARS, ROW = 760, 230, 450, 22
OURS, PEERS = "#1f6feb", "#8c959f"


def svg(results: Results) -> str:
    shapes: list[str] = []
    top = 0
    for store, heading in STORES.items():
        bars = {title: row[store] for title, row in rates(results).items() if store in row}
        shapes += _panel(f"{heading}, turns per second", bars, top)
        top += ROW * (len(bars) + 2)
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{top}" role="img" '
            'font-family="sans-serif" font-size="13" fill="#1f2328">',
            f"<title>{TITLE}</title>",
            '<rect width="100%" height="100%" fill="#fff"/>',
            *shapes,
            "</svg>\n",
        ]
    )


def _panel(heading: str, bars: dict[str, float], top: int) -> Iterator[str]:
    yield f'<text x="{LABELS}" y="{top + ROW}" font-weight="bold">{heading}</text>'
    for position, (title, rate) in enumerate(sorted(bars.items(), key=lambda bar: -bar[1]), 2):
        y, length = top + position * ROW, max(1.0, BARS * rate / max(bars.values()))
        colour = OURS if title.startswith("`") else PEERS
        yield f'<text x="{LABELS - 8}" y="{y}" text-anchor="end">{escape(title.replace("`", ""))}</text>'
        yield f'<rect x="{LABELS}" y="{y - 13}" width="{length:.1f}" height="16" fill="{colour}"/>'
        yield f'<text x="{LABELS + length + 6:.1f}" y="{y}">{rate:,.0f}</text>'
