"""Maps four top-level directories into the streetveil package; all else is in pyproject.toml."""

from setuptools import find_packages, setup

MAPPED_DIRECTORIES = ("pipelines", "transforms", "models", "protos")
DATA_SUFFIXES = ("css", "html", "jpg", "js", "json", "md", "onnx", "proto", "pyi", "safetensors", "svg", "typed")

packages = find_packages(include=[f"{name}*" for name in ("streetveil", *MAPPED_DIRECTORIES)])

setup(
    packages=[name if name.startswith("streetveil") else f"streetveil.{name}" for name in packages],
    package_dir={"streetveil": "streetveil"} | {f"streetveil.{name}": name for name in MAPPED_DIRECTORIES},
    package_data={"": [f"**/*.{suffix}" for suffix in DATA_SUFFIXES]},
)
