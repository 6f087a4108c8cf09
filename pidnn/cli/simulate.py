from pathlib import Path
from typing import Annotated

import typer

import pidnn
from pidnn.cli.options import Json, PlantArgument, check_files
from pidnn.cli.output import console, print_json, print_table


def simulate(
    plant: PlantArgument,
    controller: Annotated[Path, typer.Argument(metavar="CONTROLLER", help="A controller file.")],
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write the trace to this CSV file.")] = None,
    plot: Annotated[Path | None, typer.Option(help="Draw the responses in this PNG, SVG or PDF file.")] = None,
    scenario: Annotated[str | None, typer.Option(help="A scenario of the plant file, or a scenario file.")] = None,
    disturbances: Annotated[Path | None, typer.Option(help="A table of disturbances over time.")] = None,
    seed: Annotated[int, typer.Option(help="Of the noise.")] = 0,
    json: Json = False,
) -> None:
    """Run a controller against a plant, on the kernel that gets deployed."""
    check_files([plant, controller, scenario, disturbances], plot, csv=output)
    trace = pidnn.simulate(plant, controller, scenario, disturbances=disturbances, seed=seed)
    if output:
        trace.save(output)
    if plot:
        pidnn.plot_trace(trace, plot)
    summary = trace.summary()
    if json:
        print_json({**summary, "trace": output, "plot": plot})
        return
    print_table(
        ("sensor", "IAE", "largest error", "final error"), ((n, *v.values()) for n, v in summary["sensors"].items())
    )
    print_table(("actuator", "min", "max", "travel"), ((n, *v.values()) for n, v in summary["actuators"].items()))
    tripped = " The controller tripped on bad samples." if summary["tripped"] else ""
    written = "".join(f" Wrote {path}." for path in (output, plot) if path)
    console().print(f"\n{summary['samples']:,} samples.{tripped}{written}")
