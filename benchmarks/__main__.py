"""python -m benchmarks NAME [DATA_FOLDER]"""

import argparse
import importlib
import warnings
from pathlib import Path

import torch
from threadpoolctl import threadpool_limits

from benchmarks.common import hardware
from tailwise import TailwiseWarning

NAMES = (
    "breadth",
    "peers",
    "speed",
    "answers",
    "forecasts",
    "competitions",
    "constraints",
    "papers",
    "trust",
    "coverage",
    "linear",
    "tails",
    "pricing",
    "upkeep",
    "censored",
    "media",
    "trained",
    "scale",
    "gpu",
)

parser = argparse.ArgumentParser(prog="python -m benchmarks", description="Measure the figures in the docs.")
parser.add_argument("name", choices=NAMES)
parser.add_argument("data", nargs="?", type=Path, help="a folder of data sets, laid out as docs/benchmarks.md says")
parser.add_argument("--only", nargs="+", metavar="PART", help="run only these data sets or parts")
parser.add_argument("--without", nargs="+", default=[], metavar="PEER", help="peers not to run")
parser.add_argument("--seeds", type=int, default=10, help="the fits of each simulated table")
parser.add_argument("--rows", type=int, default=3000, help="the most training rows of a table in breadth")
parser.add_argument("--seed", type=int, default=0, help="the seed of the fits in breadth and competitions")
parser.add_argument("--encoder", help="a pretrained forecaster to score too")
parser.add_argument("--threads", type=int, default=1)
parser.add_argument("--pictures", type=Path, default=Path("docs/pictures"), metavar="FOLDER")
arguments = parser.parse_args()

benchmark = importlib.import_module(f"benchmarks.{arguments.name}")
if benchmark.NEEDS_DATA and (arguments.data is None or not any(arguments.data.glob("*/about.json"))):
    parser.error(f"{arguments.name} needs a folder of data sets")
print(f"{hardware()}, {arguments.threads} thread(s)")
warnings.simplefilter("ignore", TailwiseWarning)
with threadpool_limits(arguments.threads):
    torch.set_num_threads(arguments.threads)
    benchmark.run(arguments)
