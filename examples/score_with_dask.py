"""Score a folder of Parquet files on a Dask cluster: score_with_dask.py MODEL IN_FOLDER OUT_FOLDER [SCHEDULER]"""

import sys

import dask
import dask.dataframe
import pandas as pd
from dask.distributed import Client

import tailwise

COLUMNS = dict.fromkeys(["prediction", "lower", "upper"], float)


def score(rows: pd.DataFrame, model: tailwise.Regressor) -> pd.DataFrame:
    if rows.empty:
        return pd.DataFrame(columns=list(COLUMNS), dtype=float)
    lower, upper = model.predict_interval(rows, coverage=0.9).T
    return pd.DataFrame({"prediction": model.predict(rows), "lower": lower, "upper": upper}, rows.index)


if __name__ == "__main__":
    model_file, source, destination, *scheduler = sys.argv[1:]
    local = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
    with Client(*scheduler) if scheduler else Client(**local):
        model = dask.delayed(tailwise.load(model_file).set_params(n_threads=1))  # sent to each worker once
        dask.dataframe.read_parquet(source).map_partitions(score, model, meta=COLUMNS).to_parquet(destination)
