"""The `tilebridge` command."""

import contextlib
import functools
import inspect
import json
from collections.abc import Callable, Iterator
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

import tilebridge
from tilebridge.cases.array_files import FORMATS
from tilebridge.cases.case import DEFAULT_PLATFORM
from tilebridge.commands import comparison
from tilebridge.families import ALIASES, OPERATORS
from tilebridge.judging.verdicts import TOLERANCES
from tilebridge.presenting import printing, spelling

app = typer.Typer(
    help="Says which backend is wrong, where, and on which Ascend AI core.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


_OP_HELP = f"One of {', '.join(OPERATORS)}."
Op = Annotated[str, typer.Argument(help=_OP_HELP)]
OptionalOp = Annotated[str | None, typer.Argument(help=_OP_HELP, show_default=False)]
PlatformName = Annotated[
    str | None, typer.Option(help=f"An Ascend part ({DEFAULT_PLATFORM} by default), or the four fields of one.")
]
Seed = Annotated[int, typer.Option(min=0, help="Of the random operand.")]
ToleranceName = Annotated[str, typer.Option(help="strict, or rounding to allow one at every addition.")]
Rtol = Annotated[float, typer.Option(help="Allow this relative error as well.")]
Atol = Annotated[float, typer.Option(help="Allow this absolute error as well.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]

_PROBLEM_OPTIONS: dict[str, tuple[type, str]] = {
    "shape": (str, "Of the forward input, in PyTorch's order: 2,3,8,8 or 2x3x8x8."),
    "dtype": (str, "float32 (the default), float16, bfloat16, ..."),
    "layout": (str, "contiguous (the default), channels_last or nc1hwc0."),
}
for _name, (_kind, _help) in dict.fromkeys(item for family in OPERATORS.values() for item in family.options.items()):
    _PROBLEM_OPTIONS[_name] = _kind, f"{_PROBLEM_OPTIONS[_name][1]} {_help}" if _name in _PROBLEM_OPTIONS else _help


@app.callback(invoke_without_command=True)
def _show_version(version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False) -> None:
    if version:
        typer.echo(f"tilebridge {tilebridge.__version__}")
        raise typer.Exit


def _with_problem_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds them to the signature that typer reads. The command finds them in its context."""
    own = inspect.signature(command).parameters
    parameters = list(own.values())
    for name, (kind, help) in _PROBLEM_OPTIONS.items():
        option = typer.Option(None, spelling.flag(name), help=help, rich_help_panel="Problem", show_default=False)
        parameters.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=option, annotation=kind))
    wrapper: Any = functools.wraps(command)(lambda **given: command(**{name: given[name] for name in own}))
    wrapper.__signature__ = inspect.Signature(parameters)
    return wrapper


@contextlib.contextmanager
def _usage_errors() -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, OSError, MemoryError) as error:
        typer.echo(f"error: {spelling.printable(str(error)) or 'out of memory'}", err=True)
        raise typer.Exit(2) from None


def _stated(context: typer.Context) -> dict[str, Any]:
    """The operator, platform and problem that the shared options state, as keywords of a command's function."""
    given = context.params
    options = {name: given.get(name) for name in _PROBLEM_OPTIONS}
    keywords = {"platform": spelling.platform(given["platform"])} if given["platform"] is not None else {}
    if given["op"] is None:
        if any(value is not None for value in options.values()):
            raise ValueError(f"the options of a problem need an operator, and no --case: one of {', '.join(OPERATORS)}")
        return keywords
    op = spelling.name("operator", given["op"], {op: op for op in OPERATORS} | ALIASES)
    return {"op": op, **keywords, **(spelling.problem(op, OPERATORS[op], **options) if "shape" in given else {})}


def _show(context: typer.Context, report: dict[str, Any], as_text: Callable[[dict[str, Any]], None]) -> None:
    if context.params["as_json"]:
        typer.echo(json.dumps(report, allow_nan=False))
    else:
        as_text({"platform_assumed": context.params["platform"] is None} | report)


@contextlib.contextmanager
def _progress() -> Iterator[comparison.Progress]:
    """A bar on a terminal. Elsewhere, a line for each stage once the run has proved long."""
    console = Console(stderr=True)
    columns = TextColumn("{task.description}"), BarColumn(), TimeElapsedColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task, told = bar.add_task("starting"), set()

        def advance(label: str, share: float) -> None:
            bar.update(task, description=label, completed=99 * share)
            if not console.is_terminal and (bar.tasks[0].elapsed or 0) > 5 and (label, int(4 * share)) not in told:
                told.add((label, int(4 * share)))
                typer.echo(f"{label} {share:.0%}", err=True)

        yield advance


@app.command(epilog="Example: tilebridge explain unfold_grad --shape 64,16000 --dim 1 --size 400 --step 160")
@_with_problem_options
def explain(
    context: typer.Context,
    op: Op,
    platform: PlatformName = None,
    plot: Annotated[str | None, typer.Option(metavar="FILE", help="Draw which block owns what.")] = None,
    as_json: Json = False,
) -> None:
    """Show the key that a problem takes on Ascend and why, its blocks, and the GPU's launch."""
    with _usage_errors():
        report = tilebridge.explain(**_stated(context), plot=plot)
    _show(context, report, printing.explanation)
    if plot is not None and "refused" in report:
        typer.echo("no plot: a refused problem has no blocks", err=True)


@app.command(epilog="Example: tilebridge keys circular_pad_grad --platform ascend910b2")
def keys(context: typer.Context, op: OptionalOp = None, platform: PlatformName = None, as_json: Json = False) -> None:
    """List every key with a small problem that reaches it, and the problems around each threshold."""
    with _usage_errors():
        report = tilebridge.keys(**_stated(context))
    _show(context, report, printing.keys)


@app.command(epilog="Example: tilebridge export circular_pad_grad --shape 4,24,16,16 --pad 1,1,1,1 --to case")
@_with_problem_options
def export(
    context: typer.Context,
    op: Op,
    to: Annotated[str, typer.Option(metavar="DIR", help="The folder to write.")],
    platform: PlatformName = None,
    seed: Seed = 0,
    force: Annotated[bool, typer.Option("--force", help="Replace the files of an earlier export.")] = False,
    as_json: Json = False,
) -> None:
    """Write a seeded operand and the reference's result, to run on another host."""
    with _usage_errors():
        report = tilebridge.export(**_stated(context), to=to, seed=seed, force=force)
    _show(context, report, lambda report: printing.exported(report, to))


@app.command(epilog="Example: tilebridge compare --case case --dump npu_output.bin")
@_with_problem_options
def compare(
    context: typer.Context,
    op: OptionalOp = None,
    platform: PlatformName = None,
    case: Annotated[str | None, typer.Option(metavar="DIR", help="A folder that export wrote.")] = None,
    input: Annotated[list[str] | None, typer.Option(metavar="FILE", help=f"The operand: {FORMATS}.")] = None,
    dump: Annotated[list[str] | None, typer.Option(metavar="FILE", help="A result to judge. May be repeated.")] = None,
    channels: Annotated[int | None, typer.Option(help="For nc1hwc0: later lanes are not judged.")] = None,
    seed: Seed = 0,
    backends: Annotated[
        list[str] | None, typer.Option(help=f"none, or some of {', '.join(comparison.BACKENDS)}.")
    ] = None,
    tolerance: ToleranceName = "strict",
    rtol: Rtol = 0.0,
    atol: Atol = 0.0,
    plot: Annotated[str | None, typer.Option(metavar="FILE", help="Draw the errors over the blocks.")] = None,
    as_json: Json = False,
) -> None:
    """Judge each backend, and each dump, against the reference. With no arguments, on five small model workloads.

    Exits 0 if our kernels and the dumps pass, 1 if one fails, and 2 for bad usage, an unreadable file or no verdict.
    """
    with _usage_errors(), _progress() as progress:
        stated, names = _stated(context), None
        if backends is not None:
            valid = {name: name for name in (*comparison.BACKENDS, "none")}
            names = [spelling.name("backend", name, valid) for name in " ".join(backends).replace(",", " ").split()]
            names = [name for name in names if name != "none"]
        if names != []:
            from tilebridge.running.backends import interpret_without_a_gpu

            interpret_without_a_gpu()
        tolerance = spelling.name("tolerance", tolerance, {name: name for name in TOLERANCES})
        if input and len(input) > 1:
            raise ValueError("--input can be given only once: every dump is judged on the same operand")
        files: Any = {"case": case, "input": input and input[0], "dump": dump, "plot": plot, "channels": channels}
        report = tilebridge.compare(
            **stated, **files, seed=seed, backends=names, tolerance=tolerance, rtol=rtol, atol=atol, progress=progress
        )
    _show(context, report, printing.comparison)
    raise typer.Exit(0 if report["passed"] else 1)


@app.command(epilog="Example: tilebridge scan dump_path --platform 910B3")
def scan(
    context: typer.Context,
    folder: Annotated[str, typer.Argument(help="A dump of msprobe, or one step or rank of it.")],
    platform: PlatformName = None,
    layout: Annotated[str, typer.Option(help="The model's, which msprobe does not record.")] = "contiguous",
    profile: Annotated[str | None, typer.Option(metavar="CSV", help="Look for each call's kernel in it.")] = None,
    tolerance: ToleranceName = "rounding",
    rtol: Rtol = 0.0,
    atol: Atol = 0.0,
    as_json: Json = False,
) -> None:
    """Judge every resize, pad and unfold that msprobe recorded, each from its own input.

    Exits 0 if all that could be judged pass, 1 if one fails, and 2 if none could be judged or for bad usage.
    """
    with _usage_errors(), _progress() as progress:
        part = None if platform is None else spelling.platform(platform)
        layout = spelling.name("layout", layout, spelling.LAYOUTS)
        tolerance = spelling.name("tolerance", tolerance, {name: name for name in TOLERANCES})
        report = tilebridge.scan(
            folder, part, layout=layout, tolerance=tolerance, rtol=rtol, atol=atol, profile=profile, progress=progress
        )
    _show(context, report, printing.scan)
    if not report["counts"]["pass"] and not report["counts"]["fail"]:
        why = report["calls"][0]["reason"] if report["calls"] else "it records no resize, pad or unfold of ours"
        typer.echo(f"error: nothing was judged: {spelling.printable(why)}", err=True)
        raise typer.Exit(2)
    raise typer.Exit(0 if report["passed"] else 1)


def main() -> None:
    app(prog_name="tilebridge")
