"""Follows a guide as its reader would, by the guide's fenced blocks.

`sh` is typed into one shell. `text` holds lines that the terminal must then show, where `…` stands
for anything, and times and spacing may differ. `yaml` is saved under the name in its first line.
"""

import re
import shlex
from dataclasses import dataclass

from tests.guides.terminal import Terminal
from tests.servers.waiting import eventually
from tests.support import ROOT

_BLOCK = re.compile(r"(?ms)^```(\w+)\n(.*?)^```$")
_ADDRESS = re.compile(r"(?m)^export (\w+)=([^$\s]+)")
_TIME = re.compile(r"(\d{4}-\d\d-\d\dT)?\d\d:\d\d:\d\d")
# Such a command only asks, so a reader who came too early would type it again.
_QUESTION = re.compile(r"(?m)^(fleetwire (get|rules replay)|curl) |--dry-run|--once")


@dataclass
class Step:
    language: str
    text: str
    shown: str = ""


def steps_in(markdown):
    steps = []
    for language, text in _BLOCK.findall(markdown):
        if language == "text":
            steps[-1].shown += text
        else:
            assert language in ("sh", "yaml"), f"nothing would check this block:\n{text}"
            steps.append(Step(language, text))
    return steps


def missing_lines(shown, output):
    """In any order, since background commands share the terminal."""

    def plain(text):
        return [" ".join(line.split()) for line in _TIME.sub("TIME", text).splitlines()]

    def is_printed(line):
        pattern = ".*".join(map(re.escape, line.split("…")))
        return any(re.fullmatch(pattern, each) for each in printed)

    printed = plain(output)
    return [line for line in plain(shown) if not is_printed(line)]


class Reader:
    """`addresses` replace the values that the guide exports, and nothing else is changed."""

    def __init__(self, guide, terminal: Terminal, **addresses):
        self.markdown = (ROOT / "docs/guides" / guide).read_text()
        self._terminal = terminal
        self._steps = steps_in(self.markdown)
        self._addresses = {name: str(value) for name, value in addresses.items()}
        examples = dict(_ADDRESS.findall(self.markdown))
        # An example's address must never be called.
        assert examples.keys() == addresses.keys()
        self._ours = {examples[name]: value for name, value in self._addresses.items()}

    def follow_to(self, command):
        """Takes every step before the next one that begins with `command`."""
        ahead = [step.text.startswith(command) for step in self._steps]
        assert any(ahead), f"the guide has no further `{command}`"
        for _ in range(ahead.index(True)):
            self._take(self._steps.pop(0))

    def skip(self, command, *, because, instead=lambda: ""):
        """What `instead` returns must have the lines that the guide shows. Returns the commands."""
        self.follow_to(command)
        step = self._steps.pop(0)
        print(f"not run, because {because}:\n{step.text}")
        self._expect(step, instead())
        return step.text

    def finish(self):
        while self._steps:
            self._take(self._steps.pop(0))

    def _take(self, step):
        if step.language == "yaml":
            name = re.match(r"# (\S+)\n", step.text)[1]
            (self._terminal.folder / name).write_text(step.text)
            return
        commands = _ADDRESS.sub(
            lambda line: f"export {line[1]}={shlex.quote(self._addresses[line[1]])}", step.text
        )
        start = len(self._terminal.output)
        self._terminal.run(commands)

        def shows_it():
            try:
                self._expect(step, self._terminal.output[start:])
            except AssertionError:
                if _QUESTION.search(commands):
                    self._terminal.run(commands)
                raise

        eventually(shows_it, 60, interval=0.2)

    def _expect(self, step, output):
        examples = "|".join(map(re.escape, self._ours))
        shown = re.sub(examples, lambda example: self._ours[example[0]], step.shown)
        missing = missing_lines(shown, output)
        assert not missing, f"after\n{step.text}\nthese lines did not come:\n" + "\n".join(missing)
