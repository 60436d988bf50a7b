"""The files under schemas/ match the models, and no change breaks a user of earlier ones."""

import json
import runpy
import subprocess
from typing import Literal

import jsonschema
import pytest
from pydantic import create_model

from fleetwire_schemas.avro_schema import avro_schema
from fleetwire_schemas.compatibility import breaks
from fleetwire_schemas.events import Provision
from fleetwire_schemas.published import FOLDERS, documents, json_schema
from tests.support import ROOT

FOLDER = ROOT / "schemas"
SCRIPT = runpy.run_path(FOLDER / "generate.py")
generate, problems, read_published = map(SCRIPT.get, ["generate", "problems", "read_published"])

FIELDS = {"name": (str, ...), "count": (int, 0), "step": (Provision | None, None)}


def git(*arguments):
    return subprocess.run(["git", *arguments], cwd=FOLDER, capture_output=True, text=True).stdout


def model(**changes):
    return create_model("Sample", **{k: v for k, v in (FIELDS | changes).items() if v})


def test_the_published_schemas_are_up_to_date():
    assert read_published(FOLDER) == documents(), "run `make schemas`"


def test_no_reader_or_writer_of_a_committed_schema_is_broken():
    """History counts too, so deleting a file and making it again hides nothing."""
    new = documents()
    assert problems(read_published(FOLDER), new) == []
    for line in git("log", "--raw", "--no-renames", "--relative", "--format=", *FOLDERS).split(
        "\n"
    ):
        if line and (fields := line.split())[4] != "D":
            blob, name = fields[3], fields[5]
            assert problems({name: json.loads(git("cat-file", "blob", blob))}, new) == []


@pytest.mark.parametrize("schema_of", [json_schema, avro_schema])
@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"count": None}, "body.count is gone"),
        ({"owner": (str, ...)}, "body.owner is required, and old writers lack it"),
        ({"count": (int, ...)}, "body.count is now required"),
        ({"name": (str, "")}, "body.name is no longer required"),
        ({"name": (int, ...)}, "body.name"),
        ({"name": (str | None, ...)}, "body.name"),
        ({"count": (int, 1)}, "body.count was"),
        (
            {
                "step": (
                    create_model("Provision", __base__=Provision, attempt=(str, "")) | None,
                    None,
                )
            },
            ".attempt",
        ),
    ],
)
def test_the_check_names_a_breaking_change(schema_of, changes, words):
    assert words in "\n".join(breaks(schema_of(model()), schema_of(model(**changes))))


@pytest.mark.parametrize("schema_of", [json_schema, avro_schema])
def test_the_check_lets_optional_fields_in(schema_of):
    grown = create_model("Provision", __base__=Provision, zone=(str | None, None))
    part = create_model("Part", needed=(str, ...))
    later = model(step=(grown | None, None), part=(part | None, None), size=(int, 0))
    assert breaks(schema_of(model()), schema_of(later)) == []


def test_a_new_word_in_a_closed_set_breaks_readers():
    old, new = (
        json_schema(model(name=(words, ...))) for words in (Literal[1, 2], Literal[1, 2, 3])
    )
    assert breaks(old, new)


def test_a_renamed_topic_or_type_is_a_break():
    old = documents()["asyncapi/events.json"]
    for before, after in [("gh-status", "status"), ("event.resource", "event.thing")]:
        assert "is gone" in breaks(old, json.loads(json.dumps(old).replace(before, after)))[0]


def test_generating_refuses_to_overwrite_what_it_would_break(tmp_path):
    generate(tmp_path)
    assert read_published(tmp_path) == documents()
    file = tmp_path / "avro/ClusterEvent.avsc"
    file.write_text(earlier := file.read_text().replace('"cloud"', '"platform"'))
    (tmp_path / "json/Retired.json").write_text("{}")
    with pytest.raises(SystemExit, match=r"(?s)Retired.json: it is gone.*body.platform is gone"):
        generate(tmp_path)
    assert file.read_text() == earlier


def test_each_message_points_at_a_valid_json_schema():
    for file in FOLDER.glob("asyncapi/*"):
        [channel] = json.loads(file.read_text())["channels"].values()
        for message in channel["messages"].values():
            payload = json.loads((file.parent / message["payload"]["$ref"]).read_text())
            jsonschema.Draft7Validator.check_schema(payload)
            assert not jsonschema.Draft7Validator(payload).is_valid({})
