"""bsm2-python's BSM1, which we did not write, with the sensors and the oxygen loop that a controller needs."""

import numpy as np
from bsm2_python.bsm1_ol import BSM1OL

MINUTE = 1 / 1440
SO, SNO, SNH = 7, 8, 9
_PLACES = [1, 4, 3, 2, 9, 0, 10, 11, 14]
"""Of the disturbances of bsm1, among bsm2-python's components."""


class PeerPlant:
    """`step` has the signals of bsm1. The sensors are a dead time of 7 minutes and noise, unlike ours."""

    outputs = np.zeros(0)

    def __init__(self, days, seed=0):
        influent = np.zeros((2, 22))
        influent[1, 0] = days + 1
        influent[:, 1:17] = [30, 69.5, 51.2, 202.32, 28.17, 0, 0, 0, 0, 31.56, 6.95, 10.59, 7, 211.27, 18446, 15]
        self.model, self.minute = BSM1OL(data_in=influent, timestep=MINUTE), 0
        self.random, self.integral, self.kla, self.seen = np.random.default_rng(seed), 144.0, 144.0, []

    def reset(self):
        """It starts from its own initial state, and only once."""
        return np.array([1.73, 3.66])

    def advance(self, kla, recycle, disturbances):
        model = self.model
        model.y_in[0, _PLACES] = disturbances
        model.y_in[0, 13] = 0.75 * model.y_in[0, 2:7].sum()
        model.qintr = recycle
        model.step(self.minute, klas=np.array([0, 0, 240, 240, kla], dtype=float))
        self.minute += 1

    def step(self, actuators, disturbances):
        model, noise = self.model, self.random.normal(size=3)
        error = actuators[0] - model.y_out5[SO] - 0.25 * noise[0]
        wanted = self.integral + 25 * error
        asked = min(max(wanted, 0), 360)
        self.integral += (25 * error / 0.002 + (asked - wanted) / 0.001) * MINUTE
        self.kla += 0.4 * (asked - self.kla)
        self.advance(self.kla, actuators[1], disturbances)
        self.seen = [*self.seen[-7:], (model.y_out5[SNH], model.y_out2[SNO])]
        return np.clip(self.seen[0] + 0.5 * noise[1:], 0, 20)

    def scores(self, days):
        """Its own EQI, its energy in kWh/d, and the percentage of time with ammonia above 4, over the last days."""
        model, rows = self.model, slice(self.minute - round(days / MINUTE), self.minute)
        energy = model.perf_factors_all[rows].sum(1).mean()
        return model.eqi_all[rows].mean(), energy, 100 * (model.ys_eff_all[rows, SNH] > 4).mean()
