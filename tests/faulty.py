"""The real loop and links against a device that spoils a third of its replies."""

import itertools
import random
from collections import Counter
from contextlib import closing

from devices import FramedDevice, TcpDevice, tank_controller
from pidnn_runtime.links.connect import connect
from pidnn_runtime.links.link_file import default_link
from pidnn_runtime.loop.events import recording
from pidnn_runtime.loop.loop import Loop


def soak(device, faults, seed=0):
    """Returns a count of each fault, of `fresh` and `stale` readings, and of writes `outside` the limits.

    The device's level names the tick in which the request came, so a reading from another tick is stale.
    """
    rng, counts, held = random.Random(seed), Counter(), []
    controller = tank_controller(kp=5)

    def stamp(tick):
        return tick % 1600 / 8

    def tamper(request, reply):
        counts["outside"] += not 0 <= device.pump <= 100
        before, held[:] = held[:], []
        if rng.random() > 1 / 3:
            return [*before, reply]
        counts["faults"] += 1
        kind = rng.choice(["lost", "late", "later", "cut", "corrupt", "noise"])
        counts[kind] += 1
        if kind in ("late", "later"):
            held[:] = [*before, reply] if kind == "later" else [reply]
            return [] if kind == "later" else before
        if isinstance(device, TcpDevice):  # TCP delivers a device's bytes intact, or breaks the connection.
            spoilt = {"cut": [reply[:-2], None], "corrupt": [reply[:7] + b"\x55" + reply[8:]], "noise": [None]}
        else:
            at = rng.randrange(len(reply))
            flipped = reply[:at] + bytes([reply[at] ^ 1 << rng.randrange(8)]) + reply[at + 1 :]
            spoilt = {"cut": [reply[:at]], "corrupt": [flipped], "noise": [rng.randbytes(5), reply]}
        return [*before, *spoilt.get(kind, [])]

    class Clock:
        late = 0.0

        def wait(self, tick):
            device.level = stamp(tick)
            if not isinstance(device, FramedDevice):
                device.set(device.inputs, 0, device.level)
            if tick == 0 or counts["faults"] >= faults:
                device.tamper, link.timeout = (lambda request, reply: [reply], 5) if tick else (tamper, 0.004)
            return tick if tick == 0 or counts["faults"] < faults else 2**62

    def schedule(loop):
        loop.setpoints[0] = next(setpoints)
        loop.resume()

    def sink(row):
        if row.measurements[0] == row.measurements[0]:
            counts["fresh" if row.measurements[0] == stamp(row.tick) else "stale"] += 1

    setpoints = itertools.cycle([0.0] * 20 + [200.0] * 20)
    with recording(), closing(connect(default_link(controller.signals, device.url))) as link:
        tally = Loop(controller, link, armed=True, clock=Clock(), schedule=schedule, sink=sink).run(2**62)
    return counts, tally
