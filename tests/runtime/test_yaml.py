"""Each kind of file is read as its own tool reads it. The expected values are kubectl 1.32's."""

import json
from pathlib import Path

import pytest
import yaml

from fleetwire.cli.output import OutputFormat, show
from fleetwire_consumers.rules.rulebook.document import Document
from fleetwire_consumers.toolkit.tasks.manifests import documents_in, read_manifests
from fleetwire_exporter.explain.manifests import load_manifests
from fleetwire_exporter.kinds.definitions.reader import read_definitions
from fleetwire_runtime.errors import Failure
from fleetwire_runtime.files import parse_yaml, read_text, read_yaml

CASES = Path(__file__).with_name("cases")
TEXT_TO_ALL = ["12:30", "1:30.5", "=", "<<", "2026-03-01", "2026-13-45", "2026-03-01T10:00:00.50Z"]
TEXT_TO_ALL += ["0x_", "1e999", "._5", "yEs", "1,000", "1.2.3", "\u0661\u0662"]
TEXT_TO_ANSIBLE = {"y": True, "N": False, "1e3": 1000, "0o17": 15, "08": 8, "0X1f": 31, "-.5": -0.5}
ALIKE = {"on": True, "No": False, "017": 15, "0x1F": 31, "0b11": 3, "1_000": 1000, "4.10": 4.1}


def manifest(path):
    [found] = read_manifests(documents_in(read_text(path), str(path)))
    return found.body


def rulebook(path):
    return Document.read(path).data


READERS = [manifest, rulebook, read_yaml, read_definitions, lambda path: list(load_manifests(path))]


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "f").write_text(text)
        return tmp_path / "f"

    return save


def test_a_mac_address_and_a_bare_equals_sign_stay_text():
    host = manifest(CASES / "task-sexagesimal.yaml")
    assert host["spec"]["bootMACAddress"] == "52:54:00:12:34:56"
    assert manifest(CASES / "yaml-equals.yaml")["spec"]["route"]["matchers"][0]["matchType"] == "="


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        *((each, each) for each in TEXT_TO_ALL),
        *(TEXT_TO_ANSIBLE | ALIKE).items(),
        ("[1.0, .5_5, 0b-1, 99999999999999999999, ~]", [1, 0.55, -1, 1e20, None]),
        ("{y: a, 010: b, 4.10: c, 1e6: d}", {"true": "a", "8": "b", "4.1": "c", "1e+06": "d"}),
        ("{1: a, true: b, 3.14159265358979: c}", {"1": "a", "true": "b", "3.1415927": "c"}),
        ("{a: 1, <<: [{a: 2, b: 3}, {a: 5}], b: 4}", {"a": 2, "b": 4}),
        ("[&a 1, &a 2, *a]", [1, 2, 2]),
        ("[!x 1, !!str 1, !!int '1', !!binary aGk=, !!set {a}]", ["1", "1", 1, "hi", {"a": None}]),
    ],
)
def test_manifests_and_patches_are_read_as_kubectl_reads_them(text, meaning):
    assert json.dumps(parse_yaml(f"v: {text}", "f")) == json.dumps([{"v": meaning}])


def test_files_are_joined_and_ended_as_kubectl_does():
    found = documents_in("a: 1\n---\n\ufeffb: |\n  text", "f")
    assert [each for _, each in found] == [{"a": 1}, {"b": "text\n"}]
    text = '\t{"a": 1e3,\n\t"b": "\\ud83d\\ude00\\ud83d"}\n{"c": 1}'
    assert parse_yaml(text, "f") == [{"a": 1000, "b": "\U0001f600\ufffd"}, {"c": 1}]


def test_rulebooks_and_variables_are_read_as_ansible_reads_them_but_for_its_misreads(saved):
    meanings = {each: each for each in [*TEXT_TO_ALL, *TEXT_TO_ANSIBLE]} | ALIKE
    assert rulebook(saved("".join(f"- {each}\n" for each in meanings))) == [*meanings.values()]
    assert rulebook(saved("n: 1\n<<: {n: 2, y: 3}")) == {"n": 1, "y": 3}


@pytest.mark.parametrize("text", ["a: hunter2\nb: 1\na: 2", '{"a": "hunter2", "a": 2}'])
def test_a_key_given_twice_never_loses_a_value_silently(text, saved, caplog):
    with pytest.raises(Failure, match="'a' is given twice") as refusal:
        rulebook(saved(text))
    assert read_yaml(saved(text))["a"] == 2
    assert "'a' is given twice" in caplog.text
    assert "hunter2" not in f"{refusal.value}{caplog.text}"
    assert rulebook(saved("a: 1\na: 1")) == {"a": 1}


@pytest.mark.parametrize("read", READERS)
@pytest.mark.parametrize(
    ("text", "said"),
    [
        (read_text(CASES / "tab-indent.yaml"), "f:4:1: .*a tab"),
        (read_text(CASES / "pasted-nbsp.yml"), "f:2:9: .*a no-break space"),
        ("a:\n\xa0\xa0b: hunter2", "f:2:1: .*a no-break space"),
        ("a:\n  b:\xa0hunter2", "f:2:5: .*a no-break space"),
        ("a:\n  -\xa0hunter2", "f:2:4: .*a no-break space"),
        ("a: 1\nb\u200b: hunter2", "f:2:2: .*a zero width space"),
        ("a: 'hunter2'\xa0\n", "f:1:13: .*a no-break space"),
        ("a: 1\nb: hunter2\x1b", r"f:2:11: .*a control character \(U\+001B\)"),
    ],
    ids=range(8),
)
def test_an_invisible_character_is_named_with_its_place(read, text, said, saved):
    with pytest.raises(Failure, match=said) as refusal:
        read(saved(text))
    assert "hunter2" not in str(refusal.value)


def test_a_fence_that_was_pasted_along_is_named():
    with pytest.raises(Failure, match=r"f:1:1: .*Markdown fence"):
        parse_yaml("```yaml\na: 1\n```", "f")


def test_a_no_break_space_may_be_meant(saved, caplog):
    meant = {"a": "10\xa0km", "b": "\xa0", "c": "\xa0x\n"}
    assert rulebook(saved("a: 10\xa0km\nb: '\xa0'\nc: |\n  \xa0x\n")) == meant
    with pytest.raises(Failure, match=r"f:1:5: .*no-break space"):
        rulebook(saved("a: 3\xa0"))
    assert read_yaml(saved("a: 3\xa0")) == {"a": "3\xa0"}
    assert "no-break space" in caplog.text


@pytest.mark.parametrize("value", ["!hunter2", "*hunter2", "!!int hunter2", "!!bool hunter2"])
def test_a_password_that_looks_like_yaml_is_refused_and_not_shown(value, saved):
    with pytest.raises(Failure, match="f:1:11: ") as refusal:
        rulebook(saved(f"password: {value}"))
    assert "hunter2" not in str(refusal.value)


def test_aliases_cannot_nest_past_the_limit():
    text = "a0: &a0 []\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 900))
    with pytest.raises(Failure, match="nested deeper than 100"):
        parse_yaml(text, "f")


def test_the_yaml_that_we_print_reads_back_the_same(capsys, saved):
    row = {each: each for each in [*TEXT_TO_ALL, *TEXT_TO_ANSIBLE, *ALIKE, "\xa0a", "", "a\nb"]}
    show([row], OutputFormat.YAML, [])
    printed = capsys.readouterr().out
    assert "'1e3': '1e3'" in printed
    assert read_yaml(saved(printed)) == rulebook(saved(printed)) == yaml.safe_load(printed) == [row]
