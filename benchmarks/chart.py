"""Draws a result as a small SVG: throughput above, latency below."""

from collections.abc import Mapping
from typing import Any

_ENGINE_LABELS = {
    "tonrail_http": "tonrail, HTTP",
    "restate": "Restate, HTTP",
    "tonrail": "tonrail, Python",
    "dbos": "DBOS",
    "celery": "Celery chain",
}
_PANELS = [
    (
        "Five-step runs per second (higher is better)",
        "per_second",
        {f"{suite}.throughput": name for suite, name in _ENGINE_LABELS.items()}
        | {"tonrail.bulk": "tonrail, in bulk"},
    ),
    (
        "Milliseconds for one run when idle (lower is better)",
        "ms",
        {f"{suite}.latency": name for suite, name in _ENGINE_LABELS.items()},
    ),
]
_WIDTH, _MARGIN, _BARS_START, _MAX_BAR_WIDTH, _ROW_HEIGHT = 640, 16, 130, 440, 24


def render_svg(result: Mapping[str, Any]) -> str:
    shapes, y = [], 4
    for title, unit, labels in _PANELS:
        values = {name: result["medians"].get(name, {}).get(unit) for name in labels}
        max_value = max(filter(None, values.values()), default=1)
        y += _ROW_HEIGHT
        shapes.append(f'<text x="{_MARGIN}" y="{y}" font-weight="bold">{title}</text>')
        for name, value in values.items():
            y += _ROW_HEIGHT
            length = round(_MAX_BAR_WIDTH * (value or 0) / max_value)
            color = "#0877b9" if name.startswith("tonrail") else "#9aa5b1"
            value_label = "not measured" if value is None else f"{value:,.0f}"
            shapes += [
                f'<text x="{_BARS_START - 8}" y="{y}" text-anchor="end">{labels[name]}</text>',
                f'<rect x="{_BARS_START}" y="{y - 13}" width="{length}" height="17" '
                f'fill="{color}"/>',
                f'<text x="{_BARS_START + length + 6}" y="{y}">{value_label}</text>',
            ]
        y += _MARGIN
    caption = f"Median of {len(result['rounds'])}, on {result['machine']['cores']} cores"
    shapes.append(f'<text x="{_MARGIN}" y="{y + 12}" font-size="11">{caption}</text>')
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{y + _ROW_HEIGHT}" '
            'role="img" font-family="sans-serif" font-size="13" fill="#1f2933">',
            "<title>Throughput and latency of tonrail and its peers</title>",
            '<rect width="100%" height="100%" fill="white"/>',
            *shapes,
            "</svg>\n",
        ]
    )
