"""Dense regression's maps."""

import numpy as np
from matplotlib.figure import Figure

from tailwise._data.media import images
from tailwise._data.media.items import located
from tailwise._evaluation.evaluation import Evaluation
from tailwise._utils import InputError
from tailwise.plots._style import blank, unwrap


def maps(evaluation: Evaluation) -> Figure:
    """A few images with their true maps, the predictions, and their standard deviations. Invalid pixels are blank.

    Parameters
    ----------
    evaluation : Evaluation
        What `tailwise.evaluate` returns, for dense regression.

    Returns
    -------
    matplotlib.figure.Figure
        A new figure, which pyplot does not manage.
    """
    result = unwrap(evaluation)
    schema = result.model.schema
    if not schema.dense:
        raise InputError("maps are for dense regression, and this model predicts one value for each row.")
    sources = schema.read(result.examples.frame, result.predictor.root).values[schema.image]
    truths = located(result.examples.observations.y, result.predictor.root)
    batches = list(result.predictor.batches([result.examples.frame]))
    low, high = result.sample.y.quantile([0.01, 0.99])
    deviations = np.concatenate([batch.output.uncertainty.total for batch in batches]) ** 0.5
    finite = deviations[np.isfinite(deviations)]
    widest = np.quantile(finite, 0.99) if len(finite) else 1.0
    figure = blank(1.0 + 1.2 * len(batches) * min(batches[0].shape[0] / batches[0].shape[1], 2))
    panels = figure.subplots(len(batches), 4, squeeze=False, subplot_kw={"xticks": [], "yticks": []})
    for row, source, truth, batch in zip(panels, sources, truths, batches, strict=True):
        height, width = (max(1, round(side * min(1, 256 / max(batch.shape)))) for side in batch.shape)
        row[0].imshow(images.pixels(source, height, width).transpose(1, 2, 0))
        row[1].imshow(images.target_map(truth, schema.invalid), vmin=low, vmax=high)
        value = row[2].imshow(batch.point().reshape(batch.shape), vmin=low, vmax=high)
        deviation = np.sqrt(batch.output.uncertainty.total).clip(max=widest)  # an infinite pixel would be blank
        sd = row[3].imshow(deviation.reshape(batch.shape), "magma", vmin=0, vmax=widest)
    for axes, title in zip(panels[0], ("image", "true", "predicted", "deviation"), strict=True):
        axes.set_title(title, fontsize=10)
    figure.colorbar(value, ax=panels[:, 1:3], location="bottom", aspect=24)
    figure.colorbar(sd, ax=panels[:, 3], location="bottom", aspect=12)
    return figure
