from . import distributions as distributions
from . import metrics as metrics
from . import nn as nn
from . import plots as plots
from ._estimators.compound import Compound as Compound
from ._estimators.regressors import CountRegressor as CountRegressor
from ._estimators.regressors import Regressor as Regressor
from ._evaluation.compare import compare as compare
from ._evaluation.comparison import Comparison as Comparison
from ._evaluation.evaluation import Evaluation as Evaluation
from ._evaluation.evaluation import evaluate as evaluate
from ._explanation.effects import effect as effect
from ._explanation.explanation import Explanation as Explanation
from ._explanation.explanation import explain as explain
from ._explanation.relativities import relativities as relativities
from ._forecasting.backtest import Backtest as Backtest
from ._forecasting.backtest import backtest as backtest
from ._forecasting.forecast import Forecast as Forecast
from ._forecasting.forecaster import Forecaster as Forecaster
from ._loading import load as load
from ._methods.rarity_weights import rarity_weights as rarity_weights
from ._monitoring.monitor import Monitor as Monitor
from ._monitoring.monitor import monitor as monitor
from ._utils.errors import InputError as InputError
from ._utils.errors import TailwiseWarning as TailwiseWarning

__version__: str
