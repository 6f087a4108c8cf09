import sys
from pathlib import Path
from typing import Annotated

import typer

import pidnn
from pidnn.cli.options import Json, PlantArgument, check_files
from pidnn.cli.output import console, print_json, print_table
from pidnn_kernel.figures import figure


def serve(
    plant: PlantArgument,
    link: Annotated[
        str, typer.Option(metavar="FILE", help="A link file, or a URL for the default registers.")
    ] = "modbus-tcp://127.0.0.1:5020",
    save_link: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the link file for a URL.")] = None,
    pty: Annotated[bool, typer.Option("--pty", help="Make a virtual serial port at the URL's path.")] = False,
    speed: Annotated[float, typer.Option(help="Run this many times faster than real time.")] = 1.0,
    lock_step: Annotated[bool, typer.Option("--lock-step", help="One sample for each write of all actuators.")] = False,
    scenario: Annotated[str | None, typer.Option(help="A scenario of the plant file, or a scenario file.")] = None,
    watchdog: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="Go to the safe values when the heartbeat stops.")
    ] = None,
    duration: Annotated[float | None, typer.Option(metavar="SECONDS", help="Stop after this time.")] = None,
    log: Annotated[Path | None, typer.Option(metavar="TRACE", help="Write every sample to this CSV file.")] = None,
    seed: Annotated[int, typer.Option(help="Of the noise and the faults.")] = 0,
    json: Json = False,
) -> None:
    """Serve a plant as a Modbus TCP, Modbus RTU, serial or TCLab device, until Ctrl-C."""
    check_files([plant, link, scenario], toml=save_link, csv=log)
    with pidnn.serve(
        plant, link, scenario=scenario, speed=speed, lock_step=lock_step, pty=pty, watchdog=watchdog, log=log, seed=seed
    ) as device:
        if save_link:
            device.save_link(save_link)
        if device.link.registers and not json:
            registers = device.link.registers.items()
            rows = ((".".join(filter(None, key)), str(r), r.type, r.order, f"{r.scale:.12g}") for key, r in registers)
            print_table(("signal", "address", "type", "order", "scale"), rows)
        pace = "in lock step" if lock_step else "in real time" if speed == 1 else f"at {speed:g} times real time"
        banner = f"Serving {device.plant.name} on {device.url}, {pace}. Ctrl-C stops it."
        state = device.wait(duration, lambda: print(banner, file=sys.stderr, flush=True))
    if json:
        print_json(state)
        return
    now = ", ".join(f"{name} = {figure(value, 5)}" for name, value in (state.readings | state.outputs).items())
    console().print(
        f"Stopped after {state.samples:,} samples and {state.requests:,} requests, at {now}.", soft_wrap=True
    )
    if state.behind > 0.1:
        console().print(f"The plant ran {state.behind:.3g} s behind the clock. Lower --speed.")
    if state.watchdog_trips:
        console().print(f"Times that the watchdog set the safe values: {state.watchdog_trips}.")
