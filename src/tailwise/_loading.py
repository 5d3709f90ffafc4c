"""Opening a saved model of any kind."""

from pathlib import Path
from typing import Any

from tailwise._estimators.compound import Compound
from tailwise._estimators.regressors import ESTIMATORS
from tailwise._forecasting.forecaster import Forecaster
from tailwise._model.compound import CompoundModel
from tailwise._model.config import Backbone, Location
from tailwise._persistence import model_file
from tailwise._series.model import SeriesModel


def load(path: Location, *, encoder: Backbone | dict[str, Backbone] = None, files: Location | None = None) -> Any:
    """Open a model that `save` or `tailwise fit` wrote, in this release or an earlier one. No code in it is run.

    Parameters
    ----------
    path : str or path
        The model file.
    encoder : str, path, torch.nn.Module or dict of them by column, default=None
        Needed for a module of your own, which then gets the saved weights, or for a folder that has moved.
    files : str or path, default=None
        The folder or zip that holds the images or clouds to predict from. None is the current folder.

    Returns
    -------
    CountRegressor, Regressor, Compound or Forecaster
        The fitted model.

    Examples
    --------
    >>> import tailwise
    >>> tailwise.CountRegressor(effort="low").fit([[0], [1]] * 20, [1, 5] * 20).save("visits.tailwise")
    >>> tailwise.load("visits.tailwise").predict([[0], [1]], point="median").tolist()
    [1.0, 5.0]
    """
    settings, model, _ = model_file.read(Path(path), encoder)
    if isinstance(model, SeriesModel):
        return Forecaster(**settings)._adopt(model, settings)
    if isinstance(model, CompoundModel):
        pairs = (model.frequency, settings["frequency"]), (model.severity, settings["severity"])
        compound = Compound(*(ESTIMATORS[part.target.kind](**own)._adopt(part, own) for part, own in pairs))
        compound._model = model
        return compound
    return ESTIMATORS[model.target.kind](**settings, files=files)._adopt(model, settings)
