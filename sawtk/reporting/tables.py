"""A sweep's results as Markdown, CSV and LaTeX tables, and as a plot."""

import re
import statistics
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass, fields
from pathlib import Path
from typing import Any, NamedTuple

from sawtk.files.atomic import write_file
from sawtk.files.table import write_table
from sawtk.reporting.plots import encode_png, plot_bar_chart
from sawtk.reporting.text import describe_protocol

_LATEX_ESCAPES = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "[": "{[}",
        "*": "{*}",
    }
)


class RunResult(NamedTuple):
    """A run of a sweep. It is finished if it has a record, failed if it has only an error, and otherwise pending."""

    method: str
    distribution: str
    seed: int
    record: dict[str, Any] | None
    error: str | None


@dataclass
class ResultRow:
    """The mean and sample standard deviation over the seeds of one method and distribution.

    The field names are the columns of `results.csv`. `runs`, `failed` and `pending` are counts of runs.
    """

    method: str
    distribution: str
    bacc: float | None
    bacc_std: float | None
    gm: float | None
    gm_std: float | None
    runs: int
    failed: int
    pending: int
    protocol: str
    commit: str

    def format_entry(self, plus_minus: str = " ± ") -> str:
        """Return the row's table entry, such as `81.2 ± 0.4 / 79.0 ± 0.6 (n=3, 1 failed)`."""
        if not self.runs:
            return "failed" if self.failed else "pending"
        scores = " / ".join(
            f"{mean:.1f}" + ("" if std is None else f"{plus_minus}{std:.1f}")
            for mean, std in ((self.bacc, self.bacc_std), (self.gm, self.gm_std))
        )
        notes = [f"{count} {status}" for count, status in ((self.failed, "failed"), (self.pending, "pending")) if count]
        return f"{scores} ({', '.join([f'n={self.runs}', *notes])})"


def aggregate_results(results: Sequence[RunResult]) -> list[ResultRow]:
    """Return a row per method and distribution, in the order of their first results."""
    groups = defaultdict(list)
    for result in results:
        groups[result.method, result.distribution].append(result)
    rows = []
    for (method, distribution), group in groups.items():
        records = [result.record for result in group if result.record and "headline" in result.record]
        pending_count = sum(not result.record and not result.error for result in group)
        protocols = {f"{describe_protocol(record)}, {record['steps']} steps" for record in records}
        commits = {record["commit"] or f"sawtk {record['sawtk']}" for record in records}
        row = ResultRow(
            method,
            distribution,
            *_compute_mean_and_std([record["headline"]["bacc"] for record in records]),
            *_compute_mean_and_std([record["headline"]["gm"] for record in records]),
            runs=len(records),
            failed=len(group) - len(records) - pending_count,
            pending=pending_count,
            protocol=_join_texts(protocols),
            commit=_join_texts(commits),
        )
        rows.append(row)
    return rows


def format_markdown(rows: Sequence[ResultRow]) -> str:
    header, *body = _build_pivot_table(rows, _escape_markdown, " ± ")
    lines = [f"| {' | '.join(entries)} |" for entries in (header, ["---"] * len(header), *body)]
    return "\n".join([*lines, "", _format_caption(rows), ""])


def format_latex(rows: Sequence[ResultRow]) -> str:
    header, *body = (" & ".join(entries) + r" \\" for entries in _build_pivot_table(rows, _escape_latex, r" $\pm$ "))
    alignment = "l" + "c" * len({row.distribution for row in rows})
    caption = rf"\caption{{{_escape_latex(_format_caption(rows))}}}"
    tabular = [rf"\begin{{tabular}}{{{alignment}}}", r"\hline", header, r"\hline", *body, r"\hline", r"\end{tabular}"]
    return "\n".join([r"\begin{table}", r"\centering", caption, *tabular, r"\end{table}", ""])


def write_tables(rows: Sequence[ResultRow], output_directory: Path) -> None:
    """Write `results.md`, `.tex`, `.csv` and `.png`."""
    series = defaultdict(list)
    for row in rows:
        series[row.distribution].append((row.bacc, row.bacc_std))
    figure = plot_bar_chart(list(dict.fromkeys(row.method for row in rows)), series, "balanced accuracy (%)")
    for suffix, content in (("md", format_markdown(rows)), ("tex", format_latex(rows)), ("png", encode_png(figure))):
        write_file(output_directory / f"results.{suffix}", content)
    write_table(output_directory / "results.csv", [column.name for column in fields(ResultRow)], map(astuple, rows))


def _compute_mean_and_std(values: list[float]) -> tuple[float | None, float | None]:
    return statistics.fmean(values) if values else None, statistics.stdev(values) if len(values) > 1 else None


def _join_texts(texts: set[str]) -> str:
    return "; ".join(sorted(filter(None, texts)))


def _format_caption(rows: Sequence[ResultRow]) -> str:
    protocols = _join_texts({row.protocol for row in rows})
    commits = _join_texts({row.commit for row in rows})
    return (
        "Balanced accuracy / geometric mean of the recalls, in percent: mean and standard deviation of n runs. "
        f"Protocol: {protocols}. Commit: {commits}."
    )


def _build_pivot_table(rows: Sequence[ResultRow], escape_fn: Callable[[str], str], plus_minus: str) -> list[list[str]]:
    """Return a header, and then a row per method with a column per distribution."""
    methods = dict.fromkeys(row.method for row in rows)
    distributions = dict.fromkeys(row.distribution for row in rows)
    entries = {(row.method, row.distribution): row.format_entry(plus_minus) for row in rows}
    body = [[escape_fn(method), *(entries[method, name] for name in distributions)] for method in methods]
    return [["Method", *map(escape_fn, distributions)], *body]


def _escape_markdown(text: str) -> str:
    return re.sub(r"[\\`*_|<>\[\]&$~]", r"\\\g<0>", " ".join(text.split()))


def _escape_latex(text: str) -> str:
    return text.translate(_LATEX_ESCAPES)
