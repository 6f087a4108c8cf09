"""Check the names that goals, structure and scenarios refer to, and put them in their declared case."""

from collections.abc import Iterable, Mapping
from typing import TypeVar

from msgspec.structs import replace

from pidnn_kernel.errors import InputError
from pidnn_kernel.files.schema import find_name
from pidnn_kernel.signals import Signal, Signals, names
from pidnn_tuner.brief.goals import Goals, ModelError, Structure
from pidnn_tuner.brief.scenarios import Scenario
from pidnn_tuner.plants.models.model import Model

T = TypeVar("T")


def rekey(table: Mapping[str, T], known: Iterable[str], where: str, what: str) -> dict[str, T]:
    known = tuple(known)
    found = {find_name(key, known, where, what): value for key, value in table.items()}
    if len(found) < len(table):
        raise InputError(f"{where}: one {what} is given twice, in different letter case. Keep one.")
    return found


def _check_ranges(table: Mapping[str, tuple[float, float]], where: str) -> None:
    for name, (low, high) in table.items():
        if low > high:
            raise InputError(f"{where}.{name}: must be [low, high], but {low:g} is above {high:g}")


def check_goals(goals: Goals, signals: Signals, scenarios: Iterable[str], source: str) -> Goals:
    return replace(
        goals,
        weights=rekey(goals.weights, names(signals.sensors), f"{source}: goals.weights", "sensor"),
        scenarios=tuple(
            find_name(name, scenarios, f"{source}: goals.scenarios", "scenario") for name in goals.scenarios
        ),
    )


def check_parameters(table: Mapping[str, T], model: Model, where: str) -> dict[str, T]:
    found = rekey(table, model.parameters, where, "parameter")
    for name in sorted(model.fixed_parameters & set(found)):
        raise InputError(f"{where}.{name}: it sets a dead time, so it cannot vary here. Use model_error.delay.")
    return found


def check_model_error(error: ModelError, model: Model) -> ModelError:
    where = f"{model.source}: model_error.parameters"
    _check_ranges(error.parameters, where)
    return replace(error, parameters=check_parameters(error.parameters, model, where))


def check_structure(structure: Structure, signals: Signals, source: str) -> Structure:
    sensors, actuators, where = names(signals.sensors), names(signals.actuators), f"{source}: structure"

    def sensor(name: str, key: str) -> str:
        return find_name(name, sensors, f"{where}.{key}", "sensor")

    mask = rekey(structure.mask, actuators, f"{where}.mask", "actuator")
    pairing = rekey(structure.pairing, actuators, f"{where}.pairing", "actuator")
    _check_ranges(structure.biases, f"{where}.biases")
    return replace(
        structure,
        mask={key: tuple(sensor(name, f"mask.{key}") for name in row) for key, row in mask.items()},
        pairing={key: sensor(name, f"pairing.{key}") for key, name in pairing.items()},
        exact=structure.exact and tuple(sensor(name, "exact") for name in structure.exact),
        biases=rekey(structure.biases, sensors, f"{where}.biases", "sensor"),
    )


def check_scenario(scenario: Scenario, signals: Signals, points: Iterable[str], where: str) -> Scenario:
    def values(table: Mapping[str, float], group: Iterable[Signal], key: str, what: str) -> dict[str, float]:
        return rekey(table, names(group), f"{where}.{key}", what)

    events = tuple(
        replace(
            event,
            setpoint=values(event.setpoint, signals.sensors, f"events[{k}].setpoint", "sensor"),
            load=values(event.load, signals.actuators, f"events[{k}].load", "actuator"),
            disturbance=values(event.disturbance, signals.disturbances, f"events[{k}].disturbance", "disturbance"),
        )
        for k, event in enumerate(scenario.events)
    )
    faults = tuple(
        replace(
            fault,
            signal=fault.signal
            and find_name(fault.signal, names(signals.all), f"{where}.faults[{k}].signal", "signal"),
        )
        for k, fault in enumerate(scenario.faults)
    )
    point = scenario.operating_point
    point = point and find_name(point, points, f"{where}.operating_point", "operating point")
    return replace(scenario, events=events, faults=faults, operating_point=point)
