"""The ingest benchmark still runs, and judges its results. Nothing here judges a time."""

from benchmarks import ingest


def test_a_tiny_run_fills_both_databases_and_shares_the_hubs(clean_kafka, postgres, capsys):
    ingest.measure(clean_kafka, postgres, ingest.options_of(ingest.TINY))
    shown = capsys.readouterr().out
    assert shown.count("Ingest of a") == 4
    assert shown.count(" 1 hubs") == 2
