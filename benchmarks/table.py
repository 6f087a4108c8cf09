"""The one format in which every benchmark reports."""

import time


def row(what, ours, peer="", ratio=None, target=""):
    """Print one line of the Markdown table. `ratio` is the peer's cost over ours."""
    print(f"| {what} | {ours} | {peer} | {'' if ratio is None else f'{ratio:,.1f}x'} | {target} |", flush=True)


def best_time(function, repeats=5):
    """The shortest wall time of several calls, in seconds: the others measure the machine's other work."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)
