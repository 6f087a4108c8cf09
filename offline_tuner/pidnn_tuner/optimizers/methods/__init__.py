"""The optimizers, one a file. Each proposes a generation with `ask` and learns its costs with `tell`."""

from pidnn_tuner.optimizers.methods.cma_es import CmaEs
from pidnn_tuner.optimizers.methods.de import De
from pidnn_tuner.optimizers.methods.evomlpnn import EvoMlpnn
from pidnn_tuner.optimizers.methods.interface import Optimizer
from pidnn_tuner.optimizers.methods.iqpso import Iqpso
from pidnn_tuner.optimizers.methods.pso import Pso
from pidnn_tuner.optimizers.methods.pso_de import PsoDe
from pidnn_tuner.optimizers.methods.qpso import Qpso

OPTIMIZERS: dict[str, type[Optimizer]] = {
    "pso": Pso,
    "de": De,
    "pso-de": PsoDe,
    "qpso": Qpso,
    "iqpso": Iqpso,
    "evomlpnn": EvoMlpnn,
    "cma-es": CmaEs,
}
