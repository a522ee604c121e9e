"""streetveil demo"""

from pathlib import Path
from typing import Annotated

import typer

from streetveil.cli.redact import redact

SAMPLE = Path(__file__).parents[1] / "sample" / "astronaut.jpg"


def demo(
    context: typer.Context,
    output: Annotated[str, typer.Option("--output", "-o", metavar="OUT", help="Where to.")] = "streetveil-demo",
) -> None:
    """Redact a bundled public-domain photo, and say where the result is."""
    redact(context, [str(SAMPLE)], output)
    print(f"Before: {SAMPLE}\nAfter:  {Path(output, SAMPLE.name).absolute() if Path(output).is_dir() else output}")
