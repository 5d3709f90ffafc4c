"""Dense regression's maps, in one .npz file beside the table of predictions."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

import numpy as np

from tailwise._utils import replacing


class Maps:
    def __init__(self, path: Path, archive: zipfile.ZipFile) -> None:
        self.path = path
        self._archive = archive
        self._n_rows = 0

    @classmethod
    @contextmanager
    def beside(cls, table: Path) -> Iterator[Self]:
        path = table.with_name(Path(table.name.removesuffix(".gz")).stem + ".maps.npz")
        with replacing(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
            yield cls(path, archive)

    def add(self, columns: dict[str, np.ndarray], shape: tuple[int, ...]) -> dict[str, np.ndarray]:
        """Keep the next row's maps, under keys such as "0/prediction". The table gets each map's mean."""
        for name, values in columns.items():
            with self._archive.open(f"{self._n_rows}/{name}.npy", "w", force_zip64=True) as file:
                np.save(file, values.reshape(shape).astype(np.float32))
        self._n_rows += 1
        means = {name: values.mean(keepdims=True) for name, values in columns.items()}
        return means | {"maps": np.array([self._n_rows - 1])}
