"""Where candidates are evaluated never changes the result."""

import os
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import needs
import pidnn
from pidnn_tuner.optimizers.driver import search
from pidnn_tuner.optimizers.executors import cluster, open_pool, spread

RUN = {"bounds": [(-2, 2)] * 3, "population": 11, "generations": 8}


@pytest.mark.parametrize("vectorized", [False, True])
def test_threads_processes_and_maps_match_one_process(vectorized):
    def history(workers):
        return pidnn.minimize(lambda x: x[0] * x[1] - x[2], vectorized=vectorized, workers=workers, **RUN).history

    with ThreadPoolExecutor(3) as threads:
        for workers in (2, threads, map):
            assert np.array_equal(history(workers), history(1))
        assert threads.submit(int).result() == 0  # the caller's executor stays open


@pytest.mark.parametrize("pieces", [1, 3, 50])
def test_rows_come_back_in_order_for_any_split(pieces):
    rows = np.arange(14.0).reshape(7, 2)
    assert np.array_equal(spread(np.negative, map, pieces)(rows), -rows)


def test_a_worker_keeps_its_copy_between_batches():
    calls = []

    def evaluate(rows):
        calls.append(1)
        return np.full(len(rows), len(calls))

    with open_pool(2) as pool:
        remote = spread(evaluate, pool)
        assert max(remote(np.eye(2)).max() for _ in range(5)) >= 5
    assert not calls


def test_failures_in_workers_reach_the_caller():
    with pytest.raises(ZeroDivisionError):
        pidnn.minimize(lambda x: 1 / 0, workers=2, **RUN)
    with pytest.raises(pidnn.LinkError, match="lost the workers"):
        pidnn.minimize(lambda x: os._exit(1), workers=2, **RUN)
    with pytest.raises(pidnn.InputError, match="cannot send"):
        pidnn.minimize(lambda x, lock: 0, args=threading.Lock(), workers=2, **RUN)


def test_a_dask_cluster_matches_one_process_though_a_worker_dies(tmp_path):
    distributed = needs.package("distributed")
    fuse = tmp_path / "fuse"

    def evaluate(rows):
        try:
            fuse.unlink()
        except FileNotFoundError:
            return ((rows - 0.3) ** 2).sum(axis=1)
        os._exit(1)

    def run(pool, on_generation=None):
        return search(spread(evaluate, pool), [-1] * 3, [1] * 3, generations=8, on_generation=on_generation)

    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            local_directory=tmp_path,
        ) as local,
        cluster(local.scheduler_address) as pool,
    ):
        result = run(pool, lambda now: fuse.touch() if now.generation == 3 else None)
    assert not fuse.exists()
    assert result.history == run(None).history


def test_a_scheduler_that_does_not_answer_is_a_link_error():
    needs.package("distributed")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(pidnn.LinkError, match="no Dask scheduler"), cluster(address, timeout=0.2):
            pass
    with pytest.raises(pidnn.InputError, match="tcp://HOST"), cluster("tcp://127.0.0.1:port", timeout=0.2):
        pass
