"""One model of many series."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, fields
from numbers import Integral
from pathlib import Path
from typing import Any, Self, get_args

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from tailwise._data.columns.frame import as_frame, find
from tailwise._data.columns.label_roles import one_column
from tailwise._data.columns.roles import named
from tailwise._data.constraints import read_constraints
from tailwise._data.target.stats import Bounds, Kind
from tailwise._data.validation import check_kind, infer_kind
from tailwise._forecasting.exports import refuse_wide
from tailwise._forecasting.forecast import Forecast
from tailwise._forecasting.origins import live_series
from tailwise._forecasting.predicting import Resources, check_series_labels, filled_ahead, make_forecast
from tailwise._model.config import Columns, Effort, FitConfig, Location, draw_seed
from tailwise._persistence import model_file
from tailwise._series.features import MAX_SEASON
from tailwise._series.layout import Gaps, Layout
from tailwise._series.model import SeriesModel
from tailwise._utils import InputError, choices, progress_bar

MAX_HORIZON = 2000
_NOT_WITH_ENCODER = ("increasing", "decreasing", "time_limit")


@dataclass(eq=False, repr=False)
class Forecaster(BaseEstimator):
    """Forecast the distribution of a count or a value at each coming step, for one series or many.

    The table is long: one row for each series and time. A column with no role is static if it is constant within each
    series, and is otherwise known only up to a forecast's origin.

    Parameters
    ----------
    time : str
        The column of dates, or of numbered periods.
    horizon : int
        How many steps to forecast.
    series : str or list of str, default=None
        The columns that tell series apart. None is for one series.
    known : str or list of str, default=None
        Columns that are given for the future too, such as prices. None takes those that are filled in for a whole
        horizon after the last label.
    freq : str, default=None
        One of pandas' frequencies, such as "D" or "W-MON". None finds it from the times.
    seasons : list of int, default=None
        The lengths of the seasons, in steps. None takes the calendar's, and one more if the history shows it.
    holidays : str, default=None
        A country such as "GB", a subdivision such as "DE-BY", or a static column of those. The model learns the effect
        of their public holidays, and of the days before and after.
    gaps : {"missing", "zero"}, default="missing"
        What an absent row means. Under "zero", a series runs from its first row to the table's last time.
    kind : {"count", "continuous"}, default=None
        None infers it from the target.
    method : str, default="auto"
        As for the estimators.
    n_members : int, default=5
        The size of the ensemble.
    effort : {"low", "medium", "high"}, default="medium"
        Trades time for quality.
    bounds : (float or None, float or None), default=None
        The least and the greatest value of the target.
    exposure : str, default=None
        A column to which the mean is proportional, such as opening hours. The future must give it.
    censored : str, default=None
        A column that is true where the real value is at least the label. The forecast is then of demand, not sales.
    category : str or list of str, default=None
        Columns to read as categories although they hold numbers.
    increasing : str or list of str, default=None
        Known columns with whose future value the mean and every quantile never fall.
    decreasing : str or list of str, default=None
        Known columns with whose future value they never rise.
    encoder : str or path, default=None
        "amazon/chronos-2", or a folder with such a model. Validation windows decide how far its forecasts count.
    time_limit : float, default=None
        The seconds that `fit` may take.
    device : str, default="auto"
        A PyTorch device. "auto" takes a CUDA device if there is one.
    n_threads : int, default=None
        None leaves the choice to PyTorch.
    random_state : int or numpy.random.RandomState, default=None
        On a CPU, one seed and one number of threads give one fit.
    verbose : bool, default=False
        Whether to show progress on stderr.

    Attributes
    ----------
    freq_ : str
        The frequency that was stated or found.
    seasons_ : list of int
        The lengths of the seasons that were stated or found, in steps.
    encoder_weight_ : float
        From 0 to 1: how far the forecasts move towards the encoder's.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> from tailwise import Forecaster
    >>> history = pd.DataFrame({"date": pd.date_range("2024-01-01", periods=140)})
    >>> history["units"] = np.random.default_rng(0).poisson(np.where(history["date"].dt.day_of_week == 5, 30, 10))
    >>> model = Forecaster(time="date", horizon=7, effort="low", random_state=0).fit(history, "units")
    >>> forecast = model.forecast(history)
    >>> int(forecast.dist.mean().argmax())  # Saturday
    5
    >>> bool(95 < forecast.total().ppf(0.95) < 125)  # the stock that covers the week, 19 times in 20
    True
    """

    time: str
    horizon: int
    _: KW_ONLY
    series: Columns = None
    known: Columns = None
    freq: str | None = None
    seasons: Sequence[int] | None = None
    holidays: str | None = None
    gaps: Gaps = "missing"
    kind: Kind | None = None
    method: str = "auto"
    n_members: int = 5
    effort: Effort = "medium"
    bounds: Bounds | None = None
    exposure: str | None = None
    censored: str | None = None
    category: Columns = None
    increasing: Columns = None
    decreasing: Columns = None
    encoder: Location | None = None
    time_limit: float | None = None
    device: str = "auto"
    n_threads: int | None = None
    random_state: int | np.random.RandomState | None = None
    verbose: bool = False

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted")

    def fit(self, history: Any, target: str) -> Self:
        """Train on past forecasts of every series, and calibrate each step and the paths on validation periods.

        Parameters
        ----------
        history : table
            A pandas, Polars or Arrow table, with its rows in any order.
        target : str
            The column to forecast. A blank is a value that is not known.

        Returns
        -------
        self
            The fitted forecaster.
        """
        return self._fit(history, target, None, checks_future=False)

    def _fit(self, history: Any, target: str, future: pd.DataFrame | None, checks_future: bool) -> Self:
        """With `checks_future`, an incomplete future is refused before training."""
        from tailwise._forecasting.training import SeriesTrainer  # forecasting needs no part of training
        from tailwise._utils.devices import find_device, threads

        config = self._config("continuous")
        frame = as_frame(history)
        layout = self._layout(frame, target)
        table = layout.table(frame)
        if self.known is None and future is None and (filled := filled_ahead(table, layout, self.horizon)):
            layout = self._layout(frame, target, filled)
        config.kind = self.kind or infer_kind(table.y)[0]
        check_series_labels(table.y, layout.target, config.kind, config.limits)
        signs = self._signs(frame, layout)
        seasons = self._seasons()
        reading = layout.read(table, future, self.horizon)
        panel = reading.panel
        if checks_future:
            live_series(reading, layout, self.horizon)
        rng = np.random.default_rng(draw_seed(self.random_state))
        config.random_state = int(rng.integers(2**31))
        with threads(self.n_threads), progress_bar(bool(self.verbose)) as on_progress:
            trainer = SeriesTrainer(panel, layout, config, find_device(self.device), rng, on_progress)
            fitted = trainer.fit(int(self.horizon), signs, seasons, None if self.encoder is None else str(self.encoder))
        settings = {one.name: getattr(self, one.name) for one in fields(self) if one.name not in Resources._fields}
        return self._adopt(fitted, settings)

    def forecast(self, history: Any, future: Any = None, horizon: int | None = None) -> Forecast:
        """Forecast the steps after the history's last label. The history may be newer than the model, or of new series.

        Parameters
        ----------
        history : table
            The series so far, with the training table's columns.
        future : table, default=None
            The known columns, for every series and step. By default they come from the history's rows after its last
            label.
        horizon : int, default=None
            How many steps, up to the fitted horizon, which is the default.

        Returns
        -------
        Forecast
            Call its `to_frame`, `total` or `sample`, or use its `dist`.
        """
        check_is_fitted(self)
        return make_forecast(self._fitted, history, future, horizon, self._resources)

    def save(self, path: Location) -> None:
        """Write the model, for `tailwise.load`. It holds no history.

        Parameters
        ----------
        path : str or path
            The file to write. A failure leaves any earlier file whole.
        """
        check_is_fitted(self)
        model_file.write(Path(path), self._settings, self._fitted)

    def _adopt(self, fitted: SeriesModel, settings: dict[str, Any]) -> Self:
        self._fitted = fitted
        self._settings = settings
        self.freq_ = str(fitted.layout.clock)
        self.seasons_ = list(fitted.plan.seasons)
        self.encoder_weight_ = 0.0 if fitted.guide is None else fitted.guide.weight
        return self

    @property
    def _resources(self) -> Resources:
        return Resources(self.device, self.n_threads, self.verbose)

    def _config(self, kind: Kind) -> FitConfig:
        if not isinstance(self.horizon, Integral) or not 1 <= self.horizon <= MAX_HORIZON:
            raise InputError(f"horizon must be a whole number from 1 to {MAX_HORIZON:,}, but it is {self.horizon!r}.")
        if self.gaps not in get_args(Gaps):
            raise InputError(f"gaps cannot be {self.gaps!r}. {choices(self.gaps, get_args(Gaps))}")
        check_kind(self.kind or kind)
        if self.encoder is not None and (given := [name for name in _NOT_WITH_ENCODER if getattr(self, name)]):
            raise InputError(f"a pretrained forecaster cannot keep to {given[0]}. Leave out one of the two.")
        shared = ("method", "n_members", "effort", "bounds", "time_limit", "device")
        return FitConfig(kind=kind, **{name: getattr(self, name) for name in shared})

    def _seasons(self) -> list[int] | None:
        if self.seasons is None:
            return None
        seasons = np.ravel(self.seasons).tolist()
        if not all(isinstance(season, int) and 2 <= season <= MAX_SEASON for season in seasons):
            raise InputError(f"seasons must be whole numbers of steps from 2 to {MAX_SEASON}, but is {self.seasons!r}.")
        return sorted(set(seasons))

    def _layout(self, frame: pd.DataFrame, target: str, known: list[str] | None = None) -> Layout:
        if not isinstance(target, str):
            raise InputError(
                f"target must be the name of a column of the history, but it is a {type(target).__name__}."
            )
        refuse_wide(frame, self.time)
        return Layout.fit(
            frame,
            time=find(frame, [self.time], "the time")[0],
            series=named(frame, self.series, "the series"),
            target=find(frame, [target], "the target")[0],
            censored=one_column(frame, self.censored, "censored"),
            gaps=self.gaps,
            freq=self.freq,
            known=known or named(frame, self.known, "known"),
            exposure=one_column(frame, self.exposure, "the exposure"),
            categories=named(frame, self.category, "a category"),
            holidays=None if self.holidays is None else str(self.holidays),
        )

    def _signs(self, frame: pd.DataFrame, layout: Layout) -> dict[str, int]:
        for name in named(frame, self.increasing, "increasing") + named(frame, self.decreasing, "decreasing"):
            if name not in named(frame, self.known, "known") or (name in layout.known and layout.n_levels(name)):
                raise InputError(
                    f"only a known column of numbers can be increasing or decreasing, and {name!r} is none."
                )
        return {
            one.name: one.sign for one in read_constraints(frame, layout.schema, self.increasing, self.decreasing)[1]
        }
