import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, cast

import typer

import pidnn
from pidnn.cli.options import Json, check_files
from pidnn.cli.output import console, finish, print_checks, print_json, print_table

if TYPE_CHECKING:
    from pidnn_tuner.identification.result import Identification


def identify(
    logs: Annotated[list[Path], typer.Argument(metavar="LOG...", help="CSV, TSV, space-separated or xlsx files.")],
    actuators: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="Columns: names, numbers from 1, or NAME=COLUMN.")
    ] = None,
    sensors: Annotated[list[str] | None, typer.Option(metavar="C,D", help="Columns, as for --actuators.")] = None,
    disturbances: Annotated[list[str] | None, typer.Option(metavar="E,F", help="Other logged inputs.")] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write the plant file here.")] = None,
    time: Annotated[str | None, typer.Option(help="The time column, if it is not found by itself.")] = None,
    sample_time: Annotated[float | None, typer.Option(help="The time between rows, in place of --time.")] = None,
    time_unit: Annotated[str | None, typer.Option(help="Of bare times: ms, s, min, h or d.")] = None,
    validate: Annotated[Path | None, typer.Option(help="A log that is used only to score the model.")] = None,
    signals: Annotated[
        str | None, typer.Option(metavar="PLANT", help="Take limits, units and safe values from it.")
    ] = None,
    report: Annotated[Path | None, typer.Option(help="Write an HTML report here, also for a refused model.")] = None,
    min_fit: Annotated[float, typer.Option(help="The lowest held-out fit to accept, in percent.")] = 50.0,
    fault_codes: Annotated[list[str] | None, typer.Option(metavar="X,Y", help="Numbers for a bad reading.")] = None,
    decimal: Annotated[Literal[".", ","] | None, typer.Option(help="The decimal mark, if ambiguous.")] = None,
    dates: Annotated[Literal["day-first", "month-first"] | None, typer.Option(help="If dates are ambiguous.")] = None,
    sheet: Annotated[str | None, typer.Option(help="Of a workbook. By default the first with data.")] = None,
    json: Json = False,
) -> None:
    """Fit a model to logged data, and write it as a plant file unless it cannot be trusted."""
    check_files([*logs, validate, signals], toml=output, html=report)
    moved, read, others, faults = (",".join(given or ()) for given in (actuators, sensors, disturbances, fault_codes))
    try:
        codes = [float(code) for code in faults.split(",") if code.strip()]
    except ValueError:
        raise pidnn.InputError(f"--fault-codes: '{faults}' is not a list of numbers like -9999,888.8.") from None
    result = pidnn.identify(
        logs, moved, read, disturbances=others, time=time, sample_time=sample_time,
        time_unit=cast(Any, time_unit), validate=validate, signals=signals, min_fit=min_fit,
        name=output.stem if output and not signals else "", fault_codes=codes,
        decimal=decimal, dates=dates, sheet=sheet,
    )  # fmt: skip
    written = output if result.passed else None
    earlier = result.save(written) if written else None
    if report:
        result.save_report(report)
    if json:
        print_json({**result.summary(), "plant": written, "earlier": earlier, "report": report})
    else:
        _show(result, written, earlier, report)
    finish(result.passed)


def _show(result: "Identification", plant: Path | None, earlier: Path | None, report: Path | None) -> None:
    out = console()
    for line in (*result.repairs, *result.notes):
        out.print(f"{line}.")
    rows = [
        (sensor, name, f"{e.gain:.4g} ± {e.margin:.2g}", e.lag, e.delay, result.families[sensor])
        for sensor, row in result.elements.items()
        for name, e in row.items()
    ]
    unit = result.signals.time_unit
    print_table(("sensor", "input", "gain", f"lag [{unit}]", f"delay [{unit}]", "model"), rows)
    print_checks(result.checks)
    if not result.passed:
        out.print(f"\nThe model is refused, so no plant file was written. {result.next_test}")
    elif plant:
        guessed = any(signal.guessed for signal in result.signals.all)
        confirm = " Its limits are guessed from the data: confirm them there, as its comment says." * guessed
        kept = f" The earlier one is now {earlier}, with any edits of yours." * bool(earlier)
        out.print(f"\nWrote {plant}.{kept}{confirm}")
    else:
        out.print("\nThe model is accepted. Give -o to write it as a plant file.")
    if report:
        out.print(f"Wrote {report}.")
    if plant:
        print(f"Next: pidnn tune {shlex.quote(str(plant))} -o controller.json")
