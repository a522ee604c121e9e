"""Model directories for tests that supply their own scores, and so must not depend on the bundled calibration."""

import atexit
import functools
import shutil
import tempfile
from pathlib import Path

from streetveil.models.folder import BUNDLED, NETWORK_FILES, ModelFolder, write_description

ACT = {"face": 0.18, "plate": 0.46, "person": 0.16, "vehicle": 0.28}
FLOOR = {"face": 0.05, "plate": 0.05, "person": 0.15, "vehicle": 0.15}


@functools.cache
def get_uncalibrated_model():
    """Returns a format version 1 directory: the bundled detector, no verifier, and thresholds on its own scores."""
    directory = Path(tempfile.mkdtemp(prefix="streetveil-test-model-"))
    atexit.register(shutil.rmtree, directory)
    for file_name in NETWORK_FILES.values():
        (directory / file_name).symlink_to(BUNDLED / file_name)
    write_description(ModelFolder(directory, "street-3", ACT, FLOOR, dict.fromkeys(ACT, 0.5), 0.01))
    return directory


def use_uncalibrated_model(monkeypatch):
    """Makes that directory the default model."""
    monkeypatch.setattr("streetveil.jobs.settings.BUNDLED", get_uncalibrated_model())
