"""A controller without gains, for actuators that are moved by something else."""

import numpy as np

from pidnn_kernel.controller import Controller
from pidnn_kernel.signals import Signals


def manual_station(signals: Signals, sample_time: float, source: str) -> Controller:
    """In manual it still keeps the ranges, the rate limits and the safe values."""
    zeros = np.zeros((len(signals.actuators), len(signals.sensors)))
    return Controller(Controller.from_gains(zeros, zeros, zeros, sample_time, signals=signals).law, source=source)
