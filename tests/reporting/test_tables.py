import pytest

from sawtk.reporting.tables import RunResult, aggregate_results, format_latex, format_markdown


def make_result(status, bacc=80, method="SAW"):
    headline = dict(bacc=bacc, gm=bacc - 10, evaluations=1)
    record = dict(headline=headline, evaluated_on="test", steps=5, commit="abc") if status == "finished" else None
    return RunResult(method, "uniform", 0, record, "error" if status == "failed" else None)


@pytest.mark.parametrize(
    ("results", "expected"),
    [
        ([make_result("finished")], "80.0 / 70.0 (n=1)"),
        ([make_result("finished"), make_result("finished", 82)], "81.0 ± 1.4 / 71.0 ± 1.4 (n=2)"),
        (list(map(make_result, ["finished", "failed", "pending"])), "80.0 / 70.0 (n=1, 1 failed, 1 pending)"),
        ([make_result("failed"), make_result("pending")], "failed"),
        ([make_result("pending")], "pending"),
    ],
)
def test_table_entry_summarizes_the_seeds(results, expected):
    assert f"| SAW | {expected} |" in format_markdown(aggregate_results(results)).splitlines()


@pytest.mark.parametrize(
    ("format_fn", "expected"),
    [(format_markdown, r"a\_b\|\\\[%"), (format_latex, r"a\_b\textbar{}\textbackslash{}{[}\%")],
)
def test_method_name_is_escaped(format_fn, expected):
    assert expected in format_fn(aggregate_results([make_result("finished", method="a_b|\\[%")]))
