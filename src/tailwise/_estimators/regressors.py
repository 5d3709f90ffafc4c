"""The two estimators."""

import inspect

from tailwise._data.target.stats import Kind
from tailwise._estimators.base import Estimator


class CountRegressor(Estimator):
    """Predict the distribution of a count: 0, 1, 2 and so on.

    {parameters}

    Examples
    --------
    >>> import numpy as np
    >>> from tailwise import CountRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(size=(500, 1))
    >>> model = CountRegressor(effort="low", random_state=0).fit(X, rng.poisson(1 + 9 * X[:, 0]))
    >>> bool(5 < model.predict([[0.5]])[0] < 6)
    True
    >>> model.predict_interval(X, coverage=0.9).shape
    (500, 2)
    """

    _kind = "count"


class Regressor(Estimator):
    """Predict the distribution of a continuous value, however long its tail.

    {parameters}

    Examples
    --------
    >>> import numpy as np
    >>> from tailwise import Regressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(size=(500, 1))
    >>> model = Regressor(effort="low", random_state=0).fit(X, rng.lognormal(2 * X[:, 0], 0.5))
    >>> model.predict_quantiles(X, [0.05, 0.5, 0.95]).shape
    (500, 3)
    >>> low, high = model.predict_dist([[0.1], [0.9]]).sf(5)  # P(y > 5)
    >>> bool(low < 0.1 and high > 0.5)
    True
    """

    _kind = "continuous"


ESTIMATORS: dict[Kind, type[CountRegressor | Regressor]] = {"count": CountRegressor, "continuous": Regressor}
for _estimator in ESTIMATORS.values():
    _estimator.__doc__ = (inspect.getdoc(_estimator) or "").format(parameters=inspect.getdoc(Estimator))
