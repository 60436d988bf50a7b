"""`gather_facts`: gives every ruleset a fact for each host, before any event."""

import threading
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from fleetwire_consumers.rules.actions import ActionError, Environment, host_facts
from fleetwire_consumers.rules.actions.redaction import CallRedactor, masked_by_name
from fleetwire_consumers.rules.state import RunnerState
from fleetwire_consumers.rules.templating.templates import plain
from fleetwire_consumers.rules.templating.variables import masked
from fleetwire_runtime.errors import Failure
from fleetwire_runtime.logs import get_logger

log = get_logger(__name__)

_SOURCE = "gather_facts"


class HostFacts:
    """They are gathered in a thread, so that the runner keeps its lease and heeds a signal."""

    def __init__(self, state: RunnerState, environment: Environment) -> None:
        self._state = state
        self._environment = environment
        self._closing = threading.Event()
        self._thread = ThreadPoolExecutor(1, _SOURCE)
        self._gathering: Future[dict[str, dict[str, Any]]] | None = None
        self._given_to: set[str] | None = None

    def are_in(self) -> bool:
        """Raises `Failure` if there are none at the start. After an edit, it only logs that."""
        engine = self._state.engine
        rulesets = set(engine.rulebook.rulesets) if engine.rulebook.gathers_facts else set()
        if rulesets == self._given_to:
            return True
        if rulesets and self._environment.inventory:
            if not self._gather():
                return False
        else:
            if rulesets:
                log.warning("gather_facts is passed over, as there is no inventory: -i FILE")
            if engine.has_facts_from(_SOURCE):
                self._replace({})
        self._given_to = rulesets
        return True

    def close(self) -> None:
        self._closing.set()
        self._thread.shutdown()

    def _gather(self) -> bool:
        if self._gathering is None:
            redactor = CallRedactor((), self._state.engine.redact)
            arguments = self._environment, self._closing, redactor
            self._gathering = self._thread.submit(host_facts.gather, *arguments)
        if not self._gathering.done():
            return False
        try:
            self._replace(by_host := self._gathering.result())
            log.info("the hosts' facts are gathered", hosts=len(by_host))
        except ActionError as error:
            if self._given_to is None:
                raise Failure(f"cannot gather facts: {error}") from None
            log.error("cannot gather facts; the earlier ones stay", cause=str(error))
        self._gathering = None
        return True

    def _replace(self, by_host: dict[str, dict[str, Any]]) -> None:
        engine, facts = self._state.engine, []
        for host, its in by_host.items():
            fact = engine.rulebook.conceal(plain(its)) | {"meta": {"hosts": host}}
            if "ansible_env" in fact:  # facts are stored, and localhost's has our own secrets
                fact["ansible_env"] = engine.redact(masked_by_name(masked(fact["ansible_env"])))
            facts.append(fact)
        with self._state.transaction():
            engine.replace_facts(_SOURCE, facts)
        self._state.announce()
