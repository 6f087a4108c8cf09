"""A plant linearised at an operating point: sampled, in scaled units, with exact dead times."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from pidnn_kernel.arrays import Complexes, Floats
from pidnn_tuner.plants.blocks import minimal
from pidnn_tuner.plants.blocks.block import Block, Response, join
from pidnn_tuner.plants.blocks.timescales import rates


class LinearPlant:
    """Signals are deviations divided by their span. Inputs are the actuators, then the disturbances."""

    def __init__(self, blocks: Sequence[Block], sample_time: float, delays: Floats) -> None:
        self.sample_time = sample_time
        self.delays = delays
        """[sensor][input], in time units."""
        self._blocks = blocks
        self._shape = (delays.shape[0], delays.shape[1])

    def __repr__(self) -> str:
        sizes = f"{self._shape[0]} sensor(s), {self._shape[1]} input(s), {len(self.poles)} pole(s)"
        return f"<LinearPlant of {sizes}, {'stable' if self.stable else 'not stable'}, every {self.sample_time:g}>"

    def response(self, z: Complexes) -> Complexes:
        """The transfer matrix at each `z`, as [len(z)][sensor][input]."""
        return self._response(np.asarray(z, dtype=np.complex128).ravel())

    @cached_property
    def poles(self) -> Complexes:
        """Discrete, without those of dead times. Unstable and integrating ones have their least multiplicity."""
        poles = np.concatenate([np.zeros(0), *(np.linalg.eigvals(block.a) for block in self._parts.all)])
        return np.where(np.abs(poles - 1) <= minimal.EDGE, 1, poles).astype(np.complex128)

    @property
    def unstable_poles(self) -> int:
        """How many poles are outside the unit circle."""
        return minimal.order(self._parts.unstable)

    @property
    def integrators(self) -> int:
        return int(np.count_nonzero(self.poles == 1))

    @property
    def stable(self) -> bool:
        """Whether every pole is inside the unit circle."""
        return not (self.unstable_poles or minimal.order(self._parts.marginal))

    @property
    def hides_unstable_mode(self) -> bool:
        """Whether the model has an unstable state that no input moves or no sensor sees."""
        return self.unstable_poles < minimal.order(self._separate.unstable)

    @cached_property
    def lags(self) -> Floats:
        """Time constants of the modes that matter to the sensors, slowest first, without integrators."""
        return np.sort(1 / np.abs(rates(self._blocks, self._shape, 0.01, self.sample_time)))[::-1]

    def state_space(self) -> tuple[Floats, Floats, Floats, Floats, tuple[tuple[int, int], ...]]:
        """A, B, C, D and taps, for x(k+1) = A x(k) + B v(k) and y(k) = C x(k) + D v(k).

        Tap (j, n) is v(k) = input j at sample k - n. D is zero on taps without delay.
        """
        whole = join(self._parts.all, np.arange(self._shape[0]))
        taps = tuple((int(j), int(n)) for j, n in zip(whole.inputs, whole.delays, strict=True))
        return whole.a, whole.b, whole.c, whole.d, taps

    def with_gains(self, gains: Floats) -> "LinearPlant":
        """With each element multiplied by its factor in [sensor][actuator].

        Elements that share an unstable or integrating mode cannot all change freely, or the mode would become
        two. Then the nearest product of a factor for each sensor and one for each actuator is used.
        """
        factors = np.ones(self._shape)
        factors[:, : gains.shape[1]] = gains
        changed = self._scaled(factors)
        if self.stable or changed._loose_order <= self._loose_order:
            return changed
        by_input = factors.mean(0)
        return self._scaled(np.outer(gains.mean(1) / gains.mean(), by_input))

    def _scaled(self, factors: Floats) -> "LinearPlant":
        blocks = []
        for block in self._blocks:
            own = factors[block.sensors][:, block.inputs]
            if len(own) == 1 or not own.size:
                blocks.append(block.scaled(np.ones(len(own)), own[0]))
            elif own[0, 0] and np.allclose(np.outer(own[:, 0], own[0]), own * own[0, 0], rtol=1e-12, atol=0):
                blocks.append(block.scaled(own[:, 0] / own[0, 0], own[0]))
            else:
                for k, row in enumerate(own):
                    alone = replace(block, c=block.c[[k]], d=block.d[[k]], sensors=block.sensors[[k]])
                    blocks.append(alone.scaled(np.ones(1), row))
        return LinearPlant(blocks, self.sample_time, self.delays)

    @property
    def _loose_order(self) -> int:
        return minimal.order([*self._parts.marginal, *self._parts.unstable])

    @cached_property
    def _response(self) -> Response:
        # An integrator that is out of the loop, as a totaliser or a conserved mass is, would give 0 / 0 at rest.
        hidden = minimal.order(self._separate.marginal) and not minimal.order(self._parts.marginal)
        return Response([block for block in (self._parts.all if hidden else self._blocks) if block.d.size], self._shape)

    @cached_property
    def _separate(self) -> minimal.Parts:
        return minimal.separate(self._blocks)

    @cached_property
    def _parts(self) -> minimal.Parts:
        stable, marginal, unstable = self._separate
        return minimal.Parts(stable, minimal.merge(marginal), minimal.merge(unstable))
