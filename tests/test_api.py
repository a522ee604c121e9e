import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from samples import FACE, astronaut, contents, is_black, write_photos

import streetveil
from streetveil.cli.demo import SAMPLE


def test_a_path_bytes_and_the_job_give_the_same_file(tmp_path):
    summary = streetveil.redact(SAMPLE, tmp_path / "out", style="blocks")
    assert (summary.ok, summary.done) == (True, 1)
    published = contents(tmp_path / "out")[SAMPLE.name]
    assert (
        streetveil.redact(str(SAMPLE), style="blocks")
        == streetveil.redact(SAMPLE.read_bytes(), style="blocks")
        == published
    )


@pytest.mark.parametrize(
    "convert",
    [
        lambda rgb: rgb,
        lambda rgb: rgb[..., 1],
        np.asfortranarray,
        lambda rgb: rgb / 255,
        lambda rgb: rgb.astype(np.uint16) * 257,
        lambda rgb: rgb.astype(np.int64),
    ],
)
def test_an_array_comes_back_new_and_alike(convert):
    before = convert(astronaut())
    after = streetveil.redact(before, style="solid")
    assert (after.shape, after.dtype) == (before.shape, before.dtype)
    assert is_black((np.atleast_3d(after) > 0) * 255, FACE)
    assert np.array_equal(after[300:], before[300:])
    assert np.array_equal(before, convert(astronaut()))


def test_errors_name_the_file(tmp_path):
    with pytest.raises(streetveil.MediaError, match=r"gone\.jpg: cannot read it"):
        streetveil.detect(tmp_path / "gone.jpg")
    for wrong in (tmp_path, 5, np.zeros((3, 64, 64))):
        with pytest.raises(streetveil.UsageError):
            streetveil.redact(wrong)


def test_the_documented_examples_run(tmp_path, monkeypatch, capsys):
    page = (Path(__file__).parents[1] / "docs" / "python.md").read_text()
    monkeypatch.chdir(tmp_path)
    shutil.copy(SAMPLE, "street.jpg")
    write_photos(tmp_path / "photos", 2)
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), {})
    assert "face 0." in capsys.readouterr().out
    assert len(contents(tmp_path / "published")) == 2
