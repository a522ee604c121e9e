"""release --inventory on a Camtrap DP package."""

import base64
import csv
import hashlib
import json

import frictionless
import pytest
from archives import IMAGES, TALL, edit, see_people, write_still
from samples import contents

MEDIA_HEADER = "mediaID,deploymentID,filePath,filePublic,exifData"


def read_rows(path):
    with path.open(encoding="utf-8", newline="") as stream:
        return list(csv.DictReader(stream))


def build_schema(header):
    return {"fields": [{"name": name, "type": "boolean" if name == "filePublic" else "string"} for name in header]}


def list_validation_errors(directory):
    return frictionless.validate(str(directory / "datapackage.json")).flatten(["type", "note"])


@pytest.fixture
def package(monkeypatch, inbox):
    see_people(monkeypatch)
    write_still(inbox / "media/deer.jpg")
    write_still(inbox / "media/excluded.jpg")
    thumbnail = base64.b64encode(write_still(inbox / "media/person.jpg", TALL).read_bytes()).decode()
    lines = [
        MEDIA_HEADER,
        "m1,d1,media/deer.jpg,true,",
        f'm2,d1,media/person.jpg,true,"{{""ThumbnailImage"": ""base64:{thumbnail}""}}"',
        "m3,d1,media/excluded.jpg,true,",
        "m4,d1,https://example.org/a.jpg,true,",
    ]
    (inbox / "media.csv").write_bytes(media := "\n".join(lines).encode())
    (inbox / "deployments.csv").write_text("deploymentID\nd1\n")
    (inbox / "schema.json").write_text(json.dumps(build_schema(["deploymentID"])))
    media_resource = {"name": "media", "path": "media.csv", "schema": build_schema(MEDIA_HEADER.split(","))}
    resources = [
        {"name": "deployments", "path": "deployments.csv", "schema": "schema.json"},
        media_resource | {"bytes": len(media), "hash": hashlib.md5(media).hexdigest()},
    ]
    (inbox / "datapackage.json").write_text(json.dumps({"name": "study", "resources": resources}))
    assert list_validation_errors(inbox) == []
    return inbox


@pytest.mark.parametrize("inventory", ["media.csv", "datapackage.json"])
def test_package_stays_valid_and_marks_withheld_files(cli, package, out, tmp_path, inventory):
    cli("screen", package, "-o", results := tmp_path / "results", "--exclude", "excluded.jpg")
    assert cli("release", results, "-o", out, "--inventory", package / inventory)[0] == 0
    assert list_validation_errors(out) == []
    media, evidence = read_rows(out / "media.csv"), read_rows(out / "privacy_screening.csv")
    assert ([row["filePublic"] for row in media], media[1]["exifData"]) == (["true", "false", "false", "true"], "")
    assert [row["privacyScreeningStatus"] for row in evidence] == ["released", "held", "not screened", "not screened"]
    assert contents(out)["deployments.csv"] == contents(package)["deployments.csv"]

    edit(results / IMAGES, {"media/person.jpg": {"decision": "release"}})
    assert cli("release", results, "-o", out, "--inventory", package / inventory)[0] == 0
    assert (read_rows(out / "media.csv")[1]["filePublic"], list_validation_errors(out)) == ("true", [])


def test_paths_resolve_when_only_the_media_directory_was_screened(cli, package, out, tmp_path):
    cli("screen", package / "media", "-o", tmp_path / "results")
    cli("release", tmp_path / "results", "-o", out, "--inventory", package / "media.csv")
    assert (out / read_rows(out / "media.csv")[0]["filePath"]).is_file()


@pytest.mark.parametrize(
    ("path", "cause"),
    [("media/person.jpg", "not a text table"), ("../private.csv", "outside the package"), ("gone.csv", "is missing")],
)
def test_resource_that_cannot_be_copied_stops_the_release(cli, package, out, tmp_path, path, cause):
    (tmp_path / "private.csv").write_text("private")
    descriptor = json.loads((package / "datapackage.json").read_text())
    descriptor["resources"].append({"name": "extra", "path": path})
    (package / "datapackage.json").write_text(json.dumps(descriptor))
    cli("screen", package, "-o", tmp_path / "results")
    status, printed = cli("release", tmp_path / "results", "-o", out, "--inventory", package / "media.csv")
    assert (status, cause in printed, out.exists()) == (2, True, False)


def test_published_example_keeps_every_table(cli, data, monkeypatch, out, tmp_path):
    see_people(monkeypatch)
    package = data / "real" / "traps" / "camtrap-dp"
    cli("screen", package, "-o", tmp_path / "results")
    cli("release", tmp_path / "results", "-o", out, "--inventory", package / "media.csv")
    for name in ("media.csv", "deployments.csv", "observations.csv"):
        assert read_rows(out / name) == read_rows(package / name)
    assert sum(row["privacyScreeningStatus"] == "released" for row in read_rows(out / "privacy_screening.csv")) == 10
