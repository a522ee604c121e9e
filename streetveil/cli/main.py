"""The `streetveil` command: its subcommands, and its exit status."""

import atexit
import gc
import logging
import os
import pkgutil
import sys
from typing import Annotated, cast

import typer
from typer.core import TyperGroup

from streetveil.allocator import enable_buffer_reuse, pause_garbage_collection
from streetveil.errors import StreetveilError, UsageError, cause_of, printable

# In the order of `--help`. Each value names a function or a Typer group in a module of this package.
_SUBCOMMANDS = {
    "redact": "redact:redact",
    "detect": "detect:detect",
    "demo": "demo:demo",
    "screen": "screen:screen",
    "release": "screen:release",
    "serve": "serve:serve",
    "review": "serve:review",
    "backfill": "fleet:backfill",
    "monitor": "fleet:monitor",
    "evaluate": "evaluate:evaluate",
    "calibrate": "calibrate:calibrate",
    "train": "train:train",
    "export": "train:export",
    "trim": "trim:app",
    "label": "label:app",
}


def build_command(first_argument: str = "") -> TyperGroup:
    """If `first_argument` names a subcommand, only that one is imported and gets its validators built."""
    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback()(_root)
    for name in [first_argument] if first_argument in _SUBCOMMANDS else _SUBCOMMANDS:
        subcommand = pkgutil.resolve_name(f"streetveil.cli.{_SUBCOMMANDS[name]}")
        if isinstance(subcommand, typer.Typer):
            app.add_typer(subcommand, name=name)
        else:
            app.command(name)(subcommand)
    return cast(TyperGroup, typer.main.get_command(app))


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"streetveil {version('streetveil')}")
        raise typer.Exit


def _root(
    context: typer.Context,
    _version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    """Finds every face and licence plate in street imagery and video and destroys it for good.

    Exit status: 0 all done, 1 some files failed, 2 wrong usage, 3 a gate, bound or leak check did not pass.
    """
    _reject_own_options_after_separator(context)


def _reject_own_options_after_separator(context: typer.Context) -> None:
    """Beam receives the arguments after `--`, and only warns about one that it does not know."""
    command = cast(TyperGroup, context.command).commands[context.invoked_subcommand or ""]
    own_options = {option for parameter in command.params for option in parameter.opts if option.startswith("-")}
    for argument in context.obj or ():
        if (option := argument.partition("=")[0]) in own_options:
            raise UsageError(f"{option} is an option of `{command.name}`, so it must come before `--`")


def main(arguments: list[str] | None = None) -> None:
    # Files already run side by side. Threads inside these libraries would only get in their way.
    for setting in ("OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"):
        os.environ.setdefault(setting, "1")
    enable_buffer_reuse()
    # The interpreter's shutdown would otherwise collect every module's objects, just before the process ends.
    atexit.register(gc.freeze)
    # Their remarks name no file, and whatever matters arrives as a failure that does.
    for library in ("imagecodecs", "tifffile"):
        logging.getLogger(library).setLevel(logging.CRITICAL)
    arguments = sys.argv[1:] if arguments is None else arguments
    own_count = arguments.index("--") if "--" in arguments else len(arguments)
    with pause_garbage_collection():
        command = build_command(*arguments[:1])
    try:
        command(arguments[:own_count], prog_name="streetveil", obj=arguments[own_count + 1 :])
    except (StreetveilError, OSError) as error:
        place = f"{error.filename}: " if isinstance(error, OSError) and error.filename else ""
        print(printable(f"Error: {place}{cause_of(error)}"), file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError) else 1)
