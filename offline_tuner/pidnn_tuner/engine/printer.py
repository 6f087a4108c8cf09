"""Print CasADi graphs as straight-line C over the `lane` type."""

import math
from pathlib import Path

import casadi as ca

from pidnn_kernel.errors import InputError
from pidnn_kernel.signals import Signals

_UNARY_CALLS = "log log1p expm1 sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh erf floor ceil"
_BINARY_CALLS = "pow fmod remainder atan2 hypot copysign"
_OPERATIONS = {
    ca.OP_ASSIGN: "{0}",
    ca.OP_ADD: "{0} + {1}",
    ca.OP_SUB: "{0} - {1}",
    ca.OP_MUL: "{0} * {1}",
    ca.OP_DIV: "{0} / {1}",
    ca.OP_NEG: "-{0}",
    ca.OP_SQ: "{0} * {0}",
    ca.OP_TWICE: "{0} + {0}",
    ca.OP_INV: "1 / {0}",
    ca.OP_SQRT: "v_sqrt({0})",
    ca.OP_EXP: "v_exp({0})",
    ca.OP_FABS: "v_abs({0})",
    ca.OP_FMIN: "v_min({0}, {1})",
    ca.OP_FMAX: "v_max({0}, {1})",
    ca.OP_LT: "V_TRUTH({0} < {1})",
    ca.OP_LE: "V_TRUTH({0} <= {1})",
    ca.OP_EQ: "V_TRUTH({0} == {1})",
    ca.OP_NE: "V_TRUTH({0} != {1})",
    ca.OP_NOT: "V_TRUTH({0} == 0)",
    ca.OP_AND: "V_TRUTH(({0} != 0) & ({1} != 0))",
    ca.OP_OR: "V_TRUTH(({0} != 0) | ({1} != 0))",
    ca.OP_SIGN: "V_TRUTH({0} > 0) - V_TRUTH({0} < 0)",
    ca.OP_IF_ELSE_ZERO: "v_pick(WHERE({0} != 0), {1}, v_all(0))",
    ca.OP_CONSTPOW: "V_CALL2(pow, {0}, {1})",
    **{getattr(ca, f"OP_{name.upper()}"): f"V_CALL1({name}, {{0}})" for name in _UNARY_CALLS.split()},
    **{getattr(ca, f"OP_{name.upper()}"): f"V_CALL2({name}, {{0}}, {{1}})" for name in _BINARY_CALLS.split()},
}
_INLINED = 400  # instructions


def print_function(name: str, inputs: list[ca.SX], output: ca.SX, source: str | Path = "") -> tuple[str, int]:
    """`void name(inputs..., out)`, and its number of instructions. `out` may be one of the inputs."""
    function = ca.Function(name, inputs, [ca.densify(output)], {"cse": True})
    count = function.n_instructions()
    lines = []
    for k in range(count):
        operation, reads = function.instruction_id(k), function.instruction_input(k)
        writes = function.instruction_output(k)
        if operation == ca.OP_OUTPUT:
            lines.append(f"result[{writes[1]}] = t{reads[0]};")
        elif operation == ca.OP_INPUT:
            lines.append(f"t{writes[0]} = in{reads[0]}[{reads[1]}];")
        elif operation == ca.OP_CONST:
            lines.append(f"t{writes[0]} = v_all({_literal(function.instruction_constant(k))});")
        elif operation in _OPERATIONS:
            lines.append(f"t{writes[0]} = {_OPERATIONS[operation].format(*(f't{i}' for i in reads))};")
        else:
            raise InputError(f"{source}: the model calls a function that cannot be compiled. Give it a step() instead.")
    parameters = "".join(f"const lane *in{i}, " for i in range(len(inputs)))
    temporaries = "".join(f", t{i}" for i in range(function.sz_w()))
    size = output.numel()
    text = "\n".join([
        f"{'INLINE' if count < _INLINED else 'static __attribute__((noinline))'} void {name}({parameters}lane *out) {{",
        f"lane result[{size + 1}]{temporaries};",
        *lines,
        f"for (int i = 0; i < {size}; i++) out[i] = result[i];\n}}\n",
    ])  # fmt: skip
    return text, count


def print_defines(**sizes: int) -> str:
    return "".join(f"#define {name} {size}\n" for name, size in sizes.items())


def print_sizes(signals: Signals) -> str:
    return print_defines(SENSORS=len(signals.sensors), ACTUATORS=len(signals.actuators), MEASURED=len(signals.measured))


def print_array(name: str, values: list[int]) -> str:
    return f"static const count {name}[] = {{{', '.join(map(str, [*values, 0]))}}};\n"


def print_delay_lines(taps: tuple[tuple[int, int], ...], inputs: int) -> str:
    """`read_taps`, which stores sample k of each delayed input in its ring and reads every tap."""
    longest = [max((delay for source, delay in taps if source == i), default=0) for i in range(inputs)]
    sizes = [1 << delay.bit_length() if delay else 0 for delay in longest]
    starts = [sum(sizes[:i]) for i in range(inputs + 1)]

    def cell(i: int, delay: int) -> str:
        return f"lines[{starts[i]} + ((k - {delay}) & {sizes[i] - 1})]"

    stores = [f"{cell(i, 0)} = inputs[{i}];" for i in range(inputs) if sizes[i]]
    reads = [f"taps[{n}] = {cell(i, delay) if delay else f'inputs[{i}]'};" for n, (i, delay) in enumerate(taps)]
    head = "INLINE void read_taps(lane *taps, const lane *inputs, lane *lines, count k) {"
    return print_array("LINE_START", starts) + "\n".join([head, *stores, *reads, "}\n"])


def _literal(value: float) -> str:
    if math.isfinite(value):
        return value.hex()
    return '__builtin_nan("")' if math.isnan(value) else f"{'-' if value < 0 else ''}__builtin_inf()"
