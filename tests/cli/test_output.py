import csv
import io
import os
import sys

import pytest

from fleetwire.cli.output import OutputFormat, show


@pytest.mark.parametrize(
    ("output", "printed"), [("json", "[]\n"), ("yaml", "[]\n"), ("csv", "a,b\r\n"), ("table", "")]
)
def test_no_rows(capsys, output, printed):
    show([], OutputFormat(output), ["a", "b"])
    assert capsys.readouterr().out == printed


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1", "\r=1"])
def test_csv_keeps_a_formula_text_and_a_number_a_number(capsys, text):
    show([{"a": text, "b": -1}], OutputFormat.CSV, ["a", "b"])
    assert list(csv.reader(io.StringIO(capsys.readouterr().out)))[1] == ["'" + text, "-1"]


def test_a_table_lines_up_wide_characters(capsys):
    rows = [{"name": "日本", "inSync": True}, {"name": "abcde", "inSync": None}]
    show(rows, OutputFormat.TABLE, ["name", "inSync"])
    assert capsys.readouterr().out == "NAME   IN-SYNC\n日本   true\nabcde  -\n"


@pytest.mark.parametrize(("terminal", "message"), [(False, "m" * 300), (True, "m" * 39 + "…")])
def test_only_a_terminal_cuts_and_only_the_last_column(capsys, monkeypatch, terminal, message):
    monkeypatch.setitem(os.environ, "COLUMNS", "80")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: terminal)
    show([{"name": "n" * 200, "message": "m" * 300}], OutputFormat.TABLE, ["name", "message"])
    assert capsys.readouterr().out.splitlines()[1].split() == ["n" * 200, message]
