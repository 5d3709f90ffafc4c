"""A pretrained forecaster, whose forecasts move the model's own by a weight chosen on validation windows."""

import functools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tailwise._encoders.media.hub import Pretrained, quiet_library
from tailwise._series.layout import Layout
from tailwise._series.panel import Panel
from tailwise._series.requests import Requests
from tailwise._utils import InputError, ProgressCallback, require

DECILES = [level / 10 for level in range(1, 10)]
CONTEXT = 1024
_PATCH = 16
_TOKENS_PER_BATCH = 1500


@functools.lru_cache(maxsize=1)
def open_pipeline(source: Pretrained, device: Any) -> Any:
    """No code from the hub is run, and no pickle is opened."""
    from tailwise._utils.devices import find_device  # it imports PyTorch

    chronos = require("chronos.chronos2", "chronos", "a pretrained forecaster")
    if getattr(source.config(), "chronos_pipeline_class", None) != "Chronos2Pipeline":
        raise InputError(
            f"a forecaster's encoder must be a Chronos-2 model, such as amazon/chronos-2, not {source.name!r}."
        )
    with quiet_library(source.name):
        model = chronos.Chronos2Model.from_pretrained(source.name, use_safetensors=True, **source.where)
    return chronos.Chronos2Pipeline(model.float().to(find_device(device)).eval())


def tokens(panel: Panel, layout: Layout, requests: Requests, horizon: int) -> np.ndarray:
    """The cost of each window."""
    lengths = (requests.origins + 1 - panel.span[0][requests.series]).clip(max=CONTEXT)
    return ((lengths + horizon) // _PATCH + 2) * (1 + len(layout.known))


@dataclass(frozen=True)
class Guide:
    source: Pretrained
    weight: float
    """The share of the gap between the two forecasts that is closed."""
    factor: float = 1.0
    """Multiplies the spread, since the two together err less."""

    def moved(self, folder: str) -> "Guide":
        source = Pretrained.find(folder)
        if not self.source.is_copied_in(source):
            raise InputError(f"the model was fitted with {self.source}, and {folder} holds other weights.")
        return replace(self, source=source)

    def centres(
        self, panel: Panel, layout: Layout, requests: Requests, device: Any, on_progress: ProgressCallback
    ) -> np.ndarray:
        """The mean of its deciles, for each forecast. It reads one series at a time, up to the origin."""
        pipeline = open_pipeline(self.source, device)
        n_steps = int(requests.leads.max())
        exposure = panel.columns.get(layout.schema.exposure or "")
        rates = panel.y if exposure is None else panel.y / exposure
        rates = rates if panel.censored is None else np.where(panel.censored == 1, np.nan, rates)

        def known_at(name: str, series: np.ndarray, positions: np.ndarray) -> np.ndarray:
            """Chronos-2 takes text as a category."""
            values = panel.at(panel.columns[name], series, positions)
            return values.astype(str) if layout.n_levels(name) else values

        def task(window: int) -> dict[str, Any]:
            series = requests.series[window]
            origin = requests.origins[window]
            past = np.arange(max(panel.span[0][series], origin + 1 - CONTEXT), origin + 1)
            spans = {"past_covariates": past, "future_covariates": origin + 1 + np.arange(n_steps)}
            known = {key: {name: known_at(name, series, at) for name in layout.known} for key, at in spans.items()}
            return {"target": panel.at(rates, series, past)} | (known if layout.known else {})

        costs = tokens(panel, layout, requests, n_steps)
        order = np.argsort(costs, kind="stable")
        centres = np.empty((len(order), n_steps))
        n_done = 0
        for batch in np.split(order, np.flatnonzero(np.diff(costs[order].cumsum() // _TOKENS_PER_BATCH)) + 1):
            on_progress(f"Predicting with {self.source.name}", n_done / len(order))
            deciles = pipeline.predict_quantiles(
                list(map(task, batch)), n_steps, DECILES, batch_size=_TOKENS_PER_BATCH
            )[0]
            centres[batch] = [one[0].double().mean(1).cpu().numpy() for one in deciles]
            n_done += len(batch)
        return centres[requests.window, requests.leads - 1] * (
            1.0 if exposure is None else panel.at(exposure, *requests.targets)
        )
