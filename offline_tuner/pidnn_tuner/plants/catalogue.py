"""The built-in plants: every plant file in the `builtin` folder."""

import tomllib
from pathlib import Path
from typing import NamedTuple

from pidnn_kernel.files.schema import find_name


class BuiltinPlant(NamedTuple):
    name: str
    description: str
    actuators: tuple[str, ...]
    sensors: tuple[str, ...]


def builtin_paths() -> dict[str, Path]:
    return dict(sorted((path.stem, path) for path in (Path(__file__).parent / "builtin").glob("*.toml")))


def builtin_plants() -> list[BuiltinPlant]:
    """List the built-in plants.

    Examples
    --------
    >>> "wood-berry" in [plant.name for plant in pidnn.builtin_plants()]
    True
    """
    files = {name: tomllib.loads(path.read_text("utf-8")) for name, path in builtin_paths().items()}
    return [
        BuiltinPlant(name, file.get("description", ""), tuple(file["actuators"]), tuple(file["sensors"]))
        for name, file in files.items()
    ]


def builtin_text(name: str) -> str:
    """The plant file of a built-in plant, to save and edit.

    Examples
    --------
    >>> size = Path("column.toml").write_text(pidnn.builtin_text("wood-berry"))
    """
    paths = builtin_paths()
    return paths[find_name(name, paths, "plants", "built-in plant")].read_text("utf-8")
