"""The rule benchmarks still run, and still refuse a wrong result. Nothing here judges a time."""

import pytest

from benchmarks import rules, rules_engine, rules_memory
from benchmarks.measuring import WrongResult
from benchmarks.rules_workload import MIXES, Workload


@pytest.mark.slow
def test_both_programs_fire_the_right_rules(capsys):
    rules.main(rules.TINY)
    assert "From Kafka with state in sqlite" in capsys.readouterr().out


def test_the_memory_run_holds_what_it_should():
    rules_memory.main(rules_memory.TINY)


@pytest.mark.parametrize("mix", MIXES)
def test_a_rule_that_stays_silent_fails_the_run(mix, tmp_path):
    workload = Workload(mix, rules=3, events=1000)
    rules_engine.matching(workload, tmp_path, 1000)
    workload.kinds[0] = workload.kinds[0]._replace(condition='event.body.reason == "Never"')
    with pytest.raises(WrongResult):
        rules_engine.matching(workload, tmp_path, 1000)
