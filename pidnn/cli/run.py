from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import pidnn
from pidnn.cli.options import Json, Unchecked, by_name, check_files
from pidnn.cli.output import print_json, unless_unread

if TYPE_CHECKING:
    from pidnn_runtime.loop.run import RunResult


def run(
    controller: Annotated[Path, typer.Argument(metavar="CONTROLLER", help="A controller file.")],
    link: Annotated[Path, typer.Option(metavar="FILE", help="The link file.")],
    arm: Annotated[bool, typer.Option("--arm", help="Write to the device. Without this it only reads.")] = False,
    setpoint: Annotated[list[str] | None, typer.Option(metavar="NAME=VALUE", help="May be repeated.")] = None,
    duration: Annotated[float | None, typer.Option(metavar="SECONDS", help="Stop after this time.")] = None,
    log: Annotated[Path | None, typer.Option(metavar="TRACE", help="Write every sample to this CSV file.")] = None,
    control: Annotated[Path | None, typer.Option(metavar="SOCKET", help="Take commands from `pidnn tell`.")] = None,
    unchecked: Unchecked = False,
    json: Json = False,
) -> None:
    """Run a controller on a device. Ctrl-C writes the safe values and stops."""
    check_files([controller, link], csv=log)
    result = pidnn.run(
        controller, link, arm=arm, setpoints=by_name(setpoint, "--setpoint NAME=VALUE", float), duration=duration,
        log=log, unchecked=unchecked, control=control, live=True,
    )  # fmt: skip
    with unless_unread():
        print_json(result) if json else print(*_summary(result), sep="\n")
    if not result.ok:
        raise typer.Exit(pidnn.LinkError.exit_status)


def _summary(result: "RunResult") -> list[str]:
    def listed(values: dict[str, float]) -> str:
        return ", ".join(f"{name} = {value:.6g}" for name, value in values.items())

    advice = f" --arm would be refused: {result.refusal}" if result.refusal else " Add --arm to control the plant."
    endings = {
        True: "The safe values were written and read back.",
        False: f"The safe values are NOT confirmed: {result.link_error}",
        None: "Nothing was written." + ("" if result.armed else advice),
    }
    lines = [
        f"Stopped by {result.stopped_by} after {result.ticks} ticks. Missed: {result.missed}, "
        f"link faults: {result.link_faults}, bad samples: {result.bad_samples}, trips: {result.trips}.",
        f"At most {1e3 * result.max_late:.2f} ms late, {'with' if result.real_time else 'without'} real-time priority.",
        f"Found at:     {listed(result.found)}",
        f"Set points:   {listed(result.setpoints)}",
        f"Last read:    {listed(result.measurements)}",
        f"{'Last outputs:' if result.armed else 'Would write: '} {listed(result.outputs)}",
        result.tripped and f"Still tripped: {result.tripped}.",
        result.unchecked and "The controller's verdict was waived with --unchecked.",
        result.lost_rows and f"{result.lost_rows} rows of the trace were lost.",
        endings[result.safe],
    ]
    return [str(line) for line in lines if line]
