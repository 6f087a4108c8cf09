"""The midpoint rule, made for large models whose stiffness lies in a few states, and for few instructions."""

import math
from collections import Counter
from collections.abc import Sequence

import casadi as ca

_GAMMA = 1 - math.sqrt(0.5)


def damped_midpoint(rates: ca.Function, arguments: list[ca.SX], h: ca.SX, stiff: Sequence[int]) -> ca.SX:
    """One step from `arguments[0]`, linearly implicit in each `stiff` state's own decay.

    Such a state is, say, a trace of oxygen that is used up at once. As a W-method the rule stays of second order.
    """
    x, exponentials = arguments[0], dict[int, tuple[ca.SX, ca.SX]]()
    first = _evaluate(rates, arguments, exponentials)
    decays = {k: _GAMMA * h * ca.fmax(-ca.jacobian(first[k], x[k], {"allow_reverse": False}), 0) for k in stiff}
    dampings = {k: 1 / (1 + decay) for k, decay in decays.items()}
    first = [dampings.get(k, 1) * rate for k, rate in enumerate(first)]
    second = _evaluate(rates, [x + _scaled(first, h / 2), *arguments[1:]], exponentials)
    for k in stiff:
        second[k] = dampings[k] * (second[k] + decays[k] * first[k])
    return x + _scaled(second, h)


def _evaluate(rates: ca.Function, arguments: list[ca.SX], exponentials: dict[int, tuple[ca.SX, ca.SX]]) -> list[ca.SX]:
    """The rates. An exponential that an earlier stage left in `exponentials` is carried on by a short series.

    That takes 5 instructions in place of 30, and its error is of a higher order than the rule's own.
    """
    inputs = [ca.vertsplit(argument) for argument in arguments]
    results, work = [ca.SX(0)] * rates.nnz_out(0), dict[int, ca.SX]()
    for k in range(rates.n_instructions()):
        operation, reads, writes = rates.instruction_id(k), rates.instruction_input(k), rates.instruction_output(k)
        if operation == ca.OP_OUTPUT:
            results[writes[1]] = work[reads[0]]
        elif operation == ca.OP_INPUT:
            work[writes[0]] = inputs[reads[0]][reads[1]]
        elif operation == ca.OP_CONST:
            work[writes[0]] = ca.SX(rates.instruction_constant(k))
        elif k in exponentials:
            change = work[reads[0]] - exponentials[k][0]
            work[writes[0]] = exponentials[k][1] * (1 + change * (1 + 0.5 * change))
        else:
            operands = [work[read] for read in reads]
            work[writes[0]] = (ca.SX.unary if len(operands) == 1 else ca.SX.binary)(operation, *operands)
            if operation == ca.OP_EXP:
                exponentials[k] = (operands[0], work[writes[0]])
    return results


def _scaled(rates: list[ca.SX], h: ca.SX) -> ca.SX:
    """`h * rates`. Where rates share a factor, as layers share their flow, `h` multiplies that factor once."""
    factors = [(rate.dep(0), rate.dep(1)) if rate.is_op(ca.OP_MUL) else (ca.SX(1), rate) for rate in rates]
    uses = Counter(factor.element_hash() for pair in factors for factor in pair)
    ordered = (sorted(pair, key=lambda factor: -uses[factor.element_hash()]) for pair in factors)
    return ca.vertcat(*((h * shared) * own for shared, own in ordered))
