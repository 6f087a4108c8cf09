"""The protocol and the scores of the IWA Benchmark Simulation Model No. 1."""
