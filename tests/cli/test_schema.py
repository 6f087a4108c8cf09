import json
import tomllib

import pytest

import needs
import pidnn
from pidnn_runtime.links.link_file import default_link_text


def mistakes(kind, data):
    validator = needs.package("jsonschema").Draft7Validator
    schema = json.loads(json.dumps(pidnn.schema(kind)))
    validator.check_schema(schema)
    return [error.json_path for error in validator(schema).iter_errors(data)]


def test_the_built_in_plants_the_examples_and_their_scenarios_are_valid():
    texts = [pidnn.builtin_text(plant.name) for plant in pidnn.builtin_plants()]
    texts.append((needs.ROOT / "examples/embedded_engineer/maglev.toml").read_text("utf-8"))
    plants = [tomllib.loads(text) for text in texts]
    scenarios = [scenario for plant in plants for scenario in plant.get("scenarios", {}).values()]
    assert scenarios
    assert not any(mistakes("plant", plant) for plant in plants)
    assert not any(mistakes("scenario", scenario) for scenario in scenarios)


def test_the_files_that_pidnn_writes_are_valid():
    assert not mistakes("controller", json.loads((needs.ROOT / "tests/kernel/format_1.json").read_bytes()))
    link = default_link_text(pidnn.load_signals("wood-berry").signals, "modbus-tcp://127.0.0.1:5020")
    assert not mistakes("link", tomllib.loads(link))


@pytest.mark.parametrize(
    ("line", "where"),
    [
        ("goals.max_sensitivty = 1.4", "$.goals"),
        ("model_error.gain = 20", "$.model_error.gain"),
        ("structure.biases.y = [1, 2, 3]", "$.structure.biases.y"),
        ("time_unit = 'hours'", "$.time_unit"),
    ],
)
def test_a_mistake_is_marked_where_it_is(line, where):
    text = f"sensors.y = {{ min = 0, max = 1 }}\nactuators.u = {{ min = 0, max = 1 }}\n{line}"
    assert set(mistakes("plant", tomllib.loads(text))) == {where}


def test_the_command_prints_a_schema_whose_keys_are_explained():
    schema = json.loads(needs.cli("schema", "plant").stdout)
    assert "Standard deviation" in schema["definitions"]["SensorKeys"]["properties"]["noise"]["description"]
