"""What a serial line's speed allows."""

from collections.abc import Sequence

from pidnn_kernel.errors import InputError
from pidnn_runtime.links.link_file import LinkFile

_ANSWER_TIME = 0.25


def frame_gap(link: LinkFile) -> float:
    return max(link.endpoint.frame_gap, link.keys.frame_gap)


def checked_timeout(link: LinkFile, exchanges: Sequence[int], period: float | None) -> float:
    """The deadline of one exchange. `exchanges` are a tick's, in bytes of request and reply.

    Refuses a period or a timeout that the line cannot meet.
    """
    endpoint = link.endpoint
    times = [size * endpoint.character_time + endpoint.frame_gap for size in exchanges]
    tick = sum(times) + len(times) * frame_gap(link)
    if period is not None and period < tick:
        raise InputError(
            f"{link.source}: one sample takes {1e3 * tick:.3g} ms on the line, but the controller runs every "
            f"{1e3 * period:.3g} ms. Raise the baud rate, put the registers side by side, or tune for a longer "
            "sample time."
        )
    timeout = link.keys.timeout or max(times) + _ANSWER_TIME
    if timeout < max(times):
        raise InputError(
            f"{link.source}: timeout: {1e3 * timeout:.3g} ms is less than the {1e3 * max(times):.3g} ms that a "
            f"request and its reply take at {endpoint.baud} baud. Raise it, or remove it."
        )
    return timeout
