"""Dense regression's maps."""

import numpy as np
from matplotlib.figure import Figure

from tailwise._data.media import images
from tailwise._data.media.items import located
from tailwise._data.validation import has_map
from tailwise._evaluation.evaluation import Evaluation
from tailwise._utils.errors import InputError
from tailwise.plots._style import blank, target_of


def maps(evaluation: Evaluation) -> Figure:
    """A few images with their true maps, the predictions, and their standard deviations. Invalid pixels are blank."""
    target_of(evaluation)
    schema = evaluation._model.schema
    root = evaluation._predictor.root
    if not schema.dense:
        raise InputError("maps are for dense regression, and this model predicts one value for each row.")
    frame, given = evaluation._first
    labelled = np.flatnonzero(has_map(given))
    picked = labelled[np.unique(np.linspace(0, len(labelled) - 1, 3).astype(int))]
    sources = schema.read(frame.iloc[picked], root).values[schema.image]
    answers = list(evaluation._predictor.answers(frame.iloc[picked]))
    truths = [images.target_map(item, schema.invalid) for item in located(given.iloc[picked], root)]
    low, high = evaluation._rows.y.quantile([0.01, 0.99])
    deviations = [np.sqrt(one.output.uncertainty.total) for one in answers]
    figure = blank(1.0 + 1.2 * len(picked) * min(answers[0].shape[0] / answers[0].shape[1], 2))
    panels = figure.subplots(len(picked), 4, squeeze=False, subplot_kw={"xticks": [], "yticks": []})
    for row, source, truth, answer, deviation in zip(panels, sources, truths, answers, deviations, strict=True):
        height, width = (max(1, round(side * min(1, 256 / max(answer.shape)))) for side in answer.shape)
        row[0].imshow(images.pixels(source, height, width).transpose(1, 2, 0))
        for axes, values in ((row[1], truth), (row[2], answer.point().reshape(answer.shape))):
            value = axes.imshow(values, vmin=low, vmax=high)
        doubt = row[3].imshow(
            deviation.reshape(answer.shape), cmap="magma", vmin=0, vmax=np.quantile(np.concatenate(deviations), 0.99)
        )
    for axes, title in zip(panels[0], ("image", "true", "predicted", "deviation"), strict=True):
        axes.set_title(title, fontsize=10)
    figure.colorbar(value, ax=panels[:, 1:3], location="bottom", aspect=24)
    figure.colorbar(doubt, ax=panels[:, 3], location="bottom", aspect=12)
    return figure
