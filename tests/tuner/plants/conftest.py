import pytest

import pidnn


@pytest.fixture
def plant_from(tmp_path):
    """Load a plant with the given model text. Signals are name=(min, max) or (min, max, nominal)."""

    def load(model, actuators=None, sensors=None, top="sample_time = 0.1", disturbances=None, **options):
        text = top + "\n"
        groups = {"actuators": actuators or {"u": (-1, 1, 0)}, "sensors": sensors or {"y": (-1, 1, 0)}}
        for group, signals in (groups | {"disturbances": disturbances or {}}).items():
            for name, values in signals.items():
                keys = zip(("min", "max", "nominal"), values, strict=False)
                text += f'[{group}."{name}"]\n' + "".join(f"{key} = {value}\n" for key, value in keys)
        (tmp_path / "plant.toml").write_text(text + model, encoding="utf-8")
        return pidnn.load_plant(tmp_path / "plant.toml", **options)

    return load
