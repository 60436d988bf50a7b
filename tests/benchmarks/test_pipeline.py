"""Tiny runs of the benchmarks between a hub and the database. They check results, never time."""

import pytest

from benchmarks import exporter, growth, ingest, live, pipeline
from benchmarks.measuring import Samples, WrongResult
from benchmarks.tap import check_transitions


@pytest.mark.slow
@pytest.mark.parametrize(
    ("benchmark", "says"),
    [
        (exporter, "as 24 policies flip"),
        (live, "From sending an API write to a consumer"),
        (pipeline, "Flip of 24 policies, into sqlite"),
        (growth, "From 6 policies to 12, in postgres"),
    ],
    ids=["exporter", "live", "pipeline", "growth"],
)
def test_a_tiny_run_has_the_right_results(benchmark, says, capsys):
    benchmark.main(benchmark.TINY)
    assert says in capsys.readouterr().out


@pytest.mark.slow
def test_a_tiny_ingest_fills_both_databases_and_shares_the_hubs(capsys):
    ingest.main(ingest.TINY)
    shown = capsys.readouterr().out
    assert shown.count("Ingest of a") == 4
    assert shown.count(" 1 hubs") == 2


@pytest.mark.parametrize(("times", "says"), [(0, "1 transitions were lost"), (2, "and 1 invented")])
def test_a_wrong_run_fails(times, says):
    body = {"clusterName": "edge", "policyName": "p", "transition": "Compliant"}
    with pytest.raises(WrongResult, match=says):
        check_transitions([(0, body)] * times, [("edge", "p", "Compliant")])


def test_a_ratio_is_taken_run_by_run():
    ratio = Samples([1, 6, 30]) / Samples([1, 2, 3])
    assert str(ratio) == "3 (1 to 10)"


def test_a_peer_that_used_no_whole_tick_of_cpu_breaks_no_report():
    assert str(Samples([1]) / Samples([0])) == "inf"
