"""The only classes that a model file can build. A tag and its class's field names are part of the format."""

from tailwise._data.columns import column, label_roles, schema
from tailwise._data.constraints import Constraint
from tailwise._data.target import asinh, follow_up, histogram, stats
from tailwise._encoders import ridge
from tailwise._encoders.media import hub
from tailwise._encoders.table import deep_forest, embedding, forest, linear, scales
from tailwise._encoders.table.encoder import TableEncoder
from tailwise._methods.families.calibration import ParetoTail, Recalibration, WaringTail
from tailwise._model import (
    architecture,
    conformal,
    experts,
    fitted,
    held_out,
    history,
    novelty,
    pool,
    profile,
    rare_focus,
)
from tailwise._model.compound import CompoundModel
from tailwise._series import clock, dependence, features, layout, pretrained
from tailwise._series.model import SeriesModel

CLASSES: dict[str, type] = {
    "model": fitted.Model,
    "profile": profile.Profile,
    "bins": profile.Bins,
    "compound": CompoundModel,
    "architecture": architecture.Architecture,
    "schema": schema.Schema,
    "label_roles": label_roles.LabelRoles,
    "constraint": Constraint,
    "follow_up": follow_up.FollowUp,
    "column": column.Column,
    "target": stats.TargetStats,
    "standardiser": stats.Standardiser,
    "histogram": histogram.Histogram,
    "spread": Recalibration,
    "pareto_tail": ParetoTail,
    "waring_tail": WaringTail,
    "held_out": held_out.HeldOut,
    "history": history.History,
    "novelty": novelty.Novelty,
    "rarity": novelty.TailRank,
    "focus_rule": rare_focus.FocusRule,
    "conformal": conformal.Conformal,
    "anchors": conformal.Anchors,
    "table_encoder": TableEncoder,
    "linear_encoder": linear.LinearEncoder,
    "design": linear.Design,
    "linear_model": linear.LinearModel,
    "deep_forest": deep_forest.DeepForest,
    "embedding_sizes": embedding.EmbeddingSizes,
    "scale": scales.NumericScaler,
    "forest": forest.Forest,
    "ridge": ridge.Ridge,
    "asinh_scale": asinh.AsinhScale,
    "pool": pool.Pool,
    "linear_learner": pool.LinearLearner,
    "experts": experts.Experts,
    "pretrained": hub.Pretrained,
    "series_model": SeriesModel,
    "layout": layout.Layout,
    "clock": clock.Clock,
    "feature_plan": features.FeaturePlan,
    "dependence": dependence.Dependence,
    "guide": pretrained.Guide,
}
