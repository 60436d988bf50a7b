"""Durations, selectors, addresses and files, as people type them."""

import codecs

import pytest

from fleetwire_runtime.durations import parse_duration
from fleetwire_runtime.errors import Failure
from fleetwire_runtime.files import read_text, read_yaml, read_yaml_text
from fleetwire_runtime.probes import Address
from fleetwire_runtime.selectors import Selector


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90s", 90), ("1h30m", 5400), (" 7D ", 604800), ("1.5 h", 5400), ("250ms", 0.25)],
)
def test_durations(text, seconds):
    assert parse_duration(text).total_seconds() == seconds


@pytest.mark.parametrize("text", ["", "30", "-5s", "soon", "1h and 5m", "999999999w"])
def test_what_is_no_duration_is_refused(text):
    with pytest.raises(ValueError, match=r"duration|100 years"):
        parse_duration(text)


@pytest.mark.parametrize(
    ("text", "selected"),
    [
        ("", True),
        ("env=prod", True),
        ("env == prod , example.com/tier", True),
        ("env=Prod", False),
        ("env!=prod", False),
        ("absent!=x", True),
        ("env in (dev, prod),!absent", True),
        ("env notin (dev,prod)", False),
        ("absent notin (x)", True),
        ("example.com/tier=", True),
        ("!env", False),
    ],
)
def test_selectors_mean_what_they_do_in_kubernetes(text, selected):
    assert Selector.parse(text).matches({"env": "prod", "example.com/tier": ""}) is selected


@pytest.mark.parametrize("text", ["=x", "a=b=c", "a in b", "a in (b", "a,,b", "a='b'", "a" * 5000])
def test_what_is_no_selector_is_refused(text):
    with pytest.raises(ValueError, match="selector"):
        Selector.parse(text)


def test_an_address_with_no_host_is_loopback():
    assert Address.parse(":80") == Address.parse("80") == ("127.0.0.1", 80)
    assert str(Address.parse("[::1]:80")) == "[::1]:80"
    with pytest.raises(ValueError, match="not an address"):
        Address.parse("localhost")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_file_reads_the_same_however_it_was_saved(encoding, line_end, tmp_path):
    (tmp_path / "f").write_bytes("---\na: |\n  é\n\n---\n".replace("\n", line_end).encode(encoding))
    assert read_yaml(tmp_path / "f") == {"a": "é\n"}


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"a: 1\nb: caf\xe9", "f:2: this is not UTF-8"),
        (b"token: [hunter2\nb: 1", "f:2:2: not valid YAML"),
        (b"a: !!int hunter2", "f:1:4: not valid YAML"),
        (b"a: 1\n---\nb: 2", "holds 2 YAML documents"),
        (b"[" * 101 + b"]" * 101, "nested deeper than 100"),
        (b"a: &a [*a]", "aliases expand past"),
        (BOMB.encode(), "aliases expand past"),
    ],
    ids=range(7),
)
def test_a_bad_file_is_refused_by_place_and_never_quoted(content, complaint, tmp_path):
    (tmp_path / "f").write_bytes(content)
    with pytest.raises(Failure, match=complaint) as refusal:
        read_yaml(tmp_path / "f")
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("read", [read_text, read_yaml_text])
@pytest.mark.parametrize("mark", [b"", codecs.BOM_UTF8])
def test_text_loses_only_its_mark_and_a_bad_byte_has_its_line(read, mark, tmp_path):
    for text in ("", "a", "a\0", "\x7f é\n"):
        (tmp_path / "f").write_bytes(mark + text.encode())
        assert read(tmp_path / "f") == text
    (tmp_path / "f").write_bytes(mark + b"a\n\n\xe9 ")
    with pytest.raises(Failure, match="f:3: this is not UTF-8"):
        read(tmp_path / "f")


def test_a_file_past_its_limit_is_refused(tmp_path):
    (tmp_path / "f").write_text("12345")
    with pytest.raises(Failure, match="larger than the limit of 4 bytes"):
        read_text(tmp_path / "f", limit=4)
