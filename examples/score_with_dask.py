"""Score a folder of Parquet files on a Dask cluster: score_with_dask.py MODEL IN_FOLDER OUT_FOLDER [SCHEDULER]"""

import sys

import dask.dataframe
import pandas as pd
from dask.distributed import Client, Worker, WorkerPlugin, get_worker

import tailwise

COLUMNS = dict.fromkeys(["prediction", "lower", "upper"], float)


class OpenModel(WorkerPlugin):
    """Runs once in each worker, and in any that joins later."""

    name = "tailwise"

    def __init__(self, path: str) -> None:
        self.path = path

    def setup(self, worker: Worker) -> None:
        self.model = tailwise.load(self.path).set_params(n_threads=1)
        print(f"{worker.name} opened {self.path}", flush=True)


def score(rows: pd.DataFrame) -> pd.DataFrame:
    if rows.empty:
        return pd.DataFrame(columns=list(COLUMNS), dtype=float)
    model = get_worker().plugins["tailwise"].model
    lower, upper = model.predict_interval(rows, coverage=0.9).T
    return pd.DataFrame({"prediction": model.predict(rows), "lower": lower, "upper": upper}, rows.index)


if __name__ == "__main__":
    model_file, source, destination, *scheduler = sys.argv[1:]
    local = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
    with Client(*scheduler) if scheduler else Client(**local) as client:
        client.register_plugin(OpenModel(model_file))
        dask.dataframe.read_parquet(source).map_partitions(score, meta=COLUMNS).to_parquet(destination)
