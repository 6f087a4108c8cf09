"""How a given controller does on a plant: trials, scores, simulation and the verdict."""
