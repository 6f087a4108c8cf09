"""The search for a controller: its space, starts, objective, swarm and polish."""
