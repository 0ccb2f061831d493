"""A text report that notebooks show as HTML."""

from collections.abc import Collection, Sequence

from cvkernel.data.wording import literal


class Report(str):
    """A string, which prints as it is at a prompt and renders as a table in a notebook.

    It keeps its table and its notes, for the HTML report.
    """

    html: str
    table: Sequence[Sequence[str]]
    notes: Sequence[str]

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self.html


def report(
    title: str,
    lines: Sequence[str],
    table: Sequence[Sequence[str]],
    notes: Sequence[str],
    left: Collection[int] = (0,),
) -> Report:
    """Lay out a title, some lines, a table whose first row is its header, and notes.

    The columns at the positions in `left` are aligned to the left.
    """
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    rows = [
        "  ".join(
            cell.ljust(widths[i]) if i in left else cell.rjust(widths[i])
            for i, cell in enumerate(row)
        ).rstrip()
        for row in table
    ]
    text = Report(
        "\n".join([title, *lines, "", *rows, *[""] * bool(notes), *(f"- {n}" for n in notes)])
    )
    text.table, text.notes = table, notes

    def cells(row: Sequence[str], tag: str) -> str:
        return "".join(
            f'<{tag} style="text-align:{"left" if i in left else "right"};padding:2px 10px">'
            f"{literal(cell)}</{tag}>"
            for i, cell in enumerate(row)
        )

    lead = "".join(f"<br>{literal(line)}" for line in lines)
    body = "".join(f"<tr>{cells(row, 'td')}</tr>" for row in table[1:])
    items = "".join(f"<li>{literal(note)}</li>" for note in notes)
    # No colours of our own, so that light and dark themes both work.
    text.html = (
        '<div class="tex2jax_ignore mathjax_ignore">'
        f"<p><b>{literal(title)}</b>{lead}</p>"
        '<table style="border-collapse:collapse;font-variant-numeric:tabular-nums">'
        f'<thead><tr style="border-bottom:1px solid #888">{cells(table[0], "th")}</tr></thead>'
        f"<tbody>{body}</tbody></table><ul>{items}</ul></div>"
    )
    return text


def number(value: float) -> str:
    """Format a score with four significant digits, or all of a large one's whole digits."""
    if value != value:
        return "NaN"
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:#.4g}".rstrip(".")


def name_folds(folds: Sequence[int]) -> str:
    """List a few folds, or count many."""
    if len(folds) > 10:
        return f"{len(folds):,} folds"
    return f"fold{'s' * (len(folds) > 1)} {', '.join(map(str, folds))}"
