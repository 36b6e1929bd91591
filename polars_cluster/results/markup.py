"""HTML in which only what this module builds is markup; any other text is escaped."""

import html
from collections.abc import Iterable, Sequence


class Markup(str):
    """Trusted as it is."""


def tag(name: str, *content: object, **attributes: str) -> Markup:
    """An attribute may end in an underscore, as `class_` must."""
    settings = "".join(f' {key.rstrip("_")}="{html.escape(v)}"' for key, v in attributes.items())
    return Markup(f"<{name}{settings}>{joined(content)}</{name}>")


def joined(content: Iterable[object]) -> Markup:
    """None is left out."""
    return Markup(
        "".join(
            each if isinstance(each, Markup) else html.escape(str(each))
            for each in content
            if each is not None
        )
    )


def table(
    headings: Sequence[str], rows: Iterable[Sequence[object]], right: Sequence[int]
) -> Markup:
    """The columns at the places in `right` hold figures."""

    def line(kind: str, cells: Sequence[object]) -> Markup:
        sides = ("right;white-space:nowrap" if at in right else "left" for at in range(len(cells)))
        pairs = zip(cells, sides, strict=True)
        return tag("tr", *(tag(kind, cell, style=f"text-align:{side}") for cell, side in pairs))

    body = tag("tbody", *(line("td", row) for row in rows))
    return tag("table", tag("thead", line("th", headings)), body)
