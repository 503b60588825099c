"""The pieces of a page. Text becomes HTML only here, and is escaped unless it is already `Html`."""

import base64
import html
import io
import warnings
from collections.abc import Callable, Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
lazy import pandas as pd

from ..errors import DataError, extra

MOST_ROWS = 1000
_SHORT = 20  # rows that need no scrolling
_COUNTS = {"n", "df", "score"}
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1d232a; background: #fff; max-width: 66rem; margin: 0 auto;
  padding: 1rem 1.25rem 4rem; overflow-wrap: anywhere }
h1 { font-size: 1.6rem; margin: .6rem 0 0 }
h2 { font-size: 1.25rem; margin: 2.2rem 0 .5rem; border-bottom: 1px solid #ccd2d9 }
h3 { font-size: 1rem; margin: 1.4rem 0 .2rem }
p { margin: .4rem 0 } a { color: #14549c } img { max-width: 100%; display: block; margin: .6rem 0 }
nav { margin-top: 1.2rem } nav a { margin-right: 1.1rem; display: inline-block } summary { cursor: pointer }
.aside { color: #55606c } .refused { background: #f1f3f5; padding: .4rem .7rem }
ul { list-style: none; padding: 0; margin: .5rem 0 }
li { border-left: 5px solid #8793a0; background: #f5f6f8; padding: .35rem .7rem; margin: .35rem 0 }
li.serious { border-color: #b3261e; background: #fdf0ef } li.moderate { border-color: #c98200; background: #fff8e8 }
li small { text-transform: uppercase; letter-spacing: .04em; margin-right: .6rem; color: #444d57 }
.table { overflow: auto; width: fit-content; max-width: 100%; margin: .6rem 0; border: 1px solid #ccd2d9 }
.long .table { max-height: 26rem; margin-bottom: 0 } .long p { font-size: .85rem; margin-top: .1rem }
table { border-spacing: 0; font-size: .88rem; font-variant-numeric: tabular-nums }
th, td { padding: .15rem .7rem; text-align: right; white-space: nowrap; border-bottom: 1px solid #e8ebee }
th { position: sticky; top: 0; background: #e9edf1 }
.text { text-align: left; white-space: normal; overflow-wrap: break-word; max-width: 24rem }
tr.marked { background: #fff1d6 }
@media print { .long .table { max-height: none } nav { display: none } li, img { break-inside: avoid } }
"""


class Html(str):
    """Text that is already markup."""


def joined(*parts: object) -> Html:
    return Html("".join(part if isinstance(part, Html) else html.escape(str(part)) for part in parts))


def tag(name: str, /, *parts: object, **attributes: object) -> Html:
    """An element. Write `class_` for `class`; an empty attribute is left out."""
    own = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{html.escape(str(value))}"'
        for key, value in attributes.items()
        if value
    )
    return Html(f"<{name}{own}>" + ("" if name in ("img", "meta") else f"{joined(*parts)}</{name}>"))


def document(title: str, *body: Html) -> str:
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", title),
        tag("style", Html(_STYLE)),
    )
    page = f"<!doctype html>\n{tag('html', head, tag('body', *body), lang='en')}\n"
    return page.encode(errors="replace").decode()  # a file's name may hold bytes that are no text


def table(frame: pd.DataFrame, marked: Collection[bool] | None = None) -> Html:
    """Rows that are `marked` are shaded, and are the last to be left out of a long table."""
    marks = np.zeros(len(frame), bool) if marked is None else np.asarray(marked, bool)
    rows = np.sort(np.argsort(~marks, kind="stable")[:MOST_ROWS])
    names = list(map(str, frame.columns))
    kinds = ["" if dtype.kind in "iuf" or " (se)" in name else "text" for name, dtype in frame.dtypes.items()]  # type: ignore[operator]
    head = tag("tr", *(tag("th", name, class_=kind) for name, kind in zip(names, kinds, strict=True)))
    body = [
        tag(
            "tr",
            *(tag("td", cell(value, name), class_=kind) for value, name, kind in zip(line, names, kinds, strict=True)),
            class_="marked" * bool(mark),
        )
        for line, mark in zip(frame.iloc[rows].itertuples(index=False, name=None), marks[rows], strict=True)
    ]
    whole = tag("div", tag("table", tag("thead", head), tag("tbody", *body)), class_="table")
    if len(rows) <= _SHORT:
        return whole
    count = f"{len(rows):,} of " * (len(rows) < len(frame)) + f"{len(frame):,} rows; scroll for more."
    return tag("div", whole, tag("p", count, class_="aside"), class_="long")


def cell(value: object, column: str = "") -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, bool | np.bool_):
        return "yes" * bool(value)
    if value is None or value is pd.NA or value != value:
        return ""
    if not isinstance(value, Real):
        return str(value)
    if isinstance(value, Integral) or column in _COUNTS:
        return f"{float(value):,.0f}"
    if column.startswith("p_") and value < 0.001:
        return "< 0.001"
    return f"{float(value):z,.{1 if column in ('s_x2', 'm2', 'chi2') else 3}f}"


def picture(draw: Callable[[], Any], description: str) -> Html:
    """As SVG inside the page. Its text is set by the browser, whose fonts cover more scripts than matplotlib's."""
    try:
        pyplot = extra("matplotlib.pyplot", "plot")
    except ModuleNotFoundError as error:
        raise DataError(str(error)) from None
    style = ["default", {"svg.fonttype": "none", "svg.hashsalt": "jaxirt"}]
    with pyplot.style.context(style), pyplot.ioff(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = draw()
        try:
            figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None})
        finally:
            pyplot.close(figure)
    return tag("img", src=f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}", alt=description)
