"""`inspect` and `export`."""

from pathlib import Path

from tailwise._persistence import archive
from tailwise._utils import check_writable, progress_bar


def inspect(path: Path, as_json: bool) -> None:
    with archive.opened(path) as (document, _):
        text = document.get("description", {}).get("json" if as_json else "text")
        text = None if text is None else "".join(x if x.isprintable() or x == "\n" else " " for x in text)
    if text is None:  # format 1 holds none
        from tailwise._persistence import description, model_file

        text = description.describe(*model_file.read(path, None, checks=False))["json" if as_json else "text"]
    print(text)


def export(path: Path, out: Path) -> None:
    from tailwise._export.writing import write_onnx
    from tailwise._persistence import model_file

    check_writable(out, [path])
    with progress_bar(verbose=True) as on_progress:
        described = write_onnx(model_file.of_one_fit(model_file.read(path, None)[1], path, "export"), out, on_progress)
    print(described, f"Wrote {out}.", sep="\n")
