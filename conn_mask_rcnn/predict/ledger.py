"""What an output folder of `connnet predict` knows: the photo and the model behind each result."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.files import folded
from conn_mask_rcnn.ownership import RECORD_FILE, WrittenFiles, digest_of
from conn_mask_rcnn.predict.outputs import OUTPUTS
from conn_mask_rcnn.problems import refuse_if_any

_COLUMNS = "id, name, target, digest, height, width"


class Source(NamedTuple):
    """A photo or a video. Its folder is not stored, as that may be private."""

    id: int | None
    name: str  # as images.json gives it
    target: str  # a file name that no other source has. Its results take the stem
    digest: str = ""  # of its content, once it has results
    height: int = 0  # of a photo that has results
    width: int = 0

    @property
    def stem(self) -> str:
        return self.target.rpartition(".")[0]

    def coco_image(self) -> dict[str, Any]:
        return {"id": self.id, "file_name": self.name, "height": self.height, "width": self.width}


class Result(NamedTuple):
    model: str  # with the thresholds that matter. Results of one model can be scored together
    recipe: str  # all that decides the content, or "" where it is out of date
    content: str = ""  # a line with the digests of its files, and one with the text that it keeps

    @property
    def text(self) -> str:
        return self.content.rpartition("\n")[2]


class Ledger(WrittenFiles):
    # Names are bytes, as a file's name need not be valid text.
    schema = f"""{WrittenFiles.schema}
    CREATE TABLE IF NOT EXISTS photos (
        id INTEGER PRIMARY KEY, name BLOB UNIQUE, target BLOB UNIQUE, digest, height, width
    );
    CREATE TABLE IF NOT EXISTS results (
        photo, kind, model, recipe, content, PRIMARY KEY (photo, kind)
    );
    CREATE TABLE IF NOT EXISTS confidences (photo, kind, confidence, PRIMARY KEY (photo, kind));
    CREATE TABLE IF NOT EXISTS targets (folded BLOB PRIMARY KEY) WITHOUT ROWID;
    """

    def upgrade(self) -> None:
        """Release 0.3 kept the digests of what it wrote only beside the results."""
        with self.transaction():
            if self.sql("SELECT 1 FROM sqlite_master WHERE name='lists'").fetchone():
                self.sql("UPDATE results SET content='' WHERE content='none'")
                pictures = "SELECT content FROM results WHERE kind != 'instances'"
                for (digests,) in self.sql(f"{pictures} UNION ALL SELECT digest FROM lists"):
                    self.add(digests.split())
                self.sql("DROP TABLE lists")

    def is_empty(self) -> bool:
        tables = "photos", "written", "reserved"
        return not any(self.sql(f"SELECT 1 FROM {table}").fetchone() for table in tables)

    def source(self, name: Path) -> Source:
        """One that is not stored yet has no id."""
        rows = self.sql(f"SELECT {_COLUMNS} FROM photos WHERE name=?", os.fsencode(name.as_posix()))
        return next(map(_source, rows), Source(None, name.as_posix(), ""))

    def photos(self) -> Iterator[Source]:
        """Those that have results."""
        return map(_source, self.sql(f"SELECT {_COLUMNS} FROM photos WHERE height ORDER BY id"))

    def has_target(self, name: str) -> bool:
        """Whether a file system might take this name for a source's target."""
        rows = self.sql("SELECT 1 FROM targets WHERE folded=?", os.fsencode(folded(name)))
        return bool(rows.fetchone())

    def put(self, source: Source) -> None:
        row = source.id, os.fsencode(source.name), os.fsencode(source.target), *source[3:]
        self.sql(f"REPLACE INTO photos ({_COLUMNS}) VALUES (?,?,?,?,?,?)", *row)
        self.sql("REPLACE INTO targets VALUES (?)", os.fsencode(folded(source.target)))

    def results(self, source: Source) -> dict[str, Result]:
        query = "SELECT kind, model, recipe, content FROM results WHERE photo=?"
        return {kind: Result(*row) for kind, *row in self.sql(query, source.id)}

    def put_result(self, source: Source, kind: str, result: Result) -> None:
        self.sql("REPLACE INTO results VALUES (?,?,?,?,?)", source.id, kind, *result)

    def put_confidence(self, source: Source, kind: str, confidence: float) -> None:
        self.sql("REPLACE INTO confidences VALUES (?,?,?)", source.id, kind, confidence)

    def confidences(self, source: Source) -> dict[str, float]:
        """By kind, with the latest last. The results of release 0.3 have none."""
        query = "SELECT kind, confidence FROM confidences WHERE photo=? ORDER BY rowid"
        return dict(self.sql(query, source.id))

    def of_kind(self, kind: str) -> Iterator[tuple[Source, Result]]:
        query = f"SELECT {_COLUMNS}, model, recipe, content FROM photos JOIN results ON photo=id"
        for row in self.sql(f"{query} WHERE kind=? ORDER BY id", kind):
            yield _source(row[:-3]), Result(*row[-3:])


def refuse_mixed_pictures(pictures: Iterable[Path], folder: Path) -> None:
    """Refuse pictures under `folder` that several models, or a run that broke off, left there."""
    real = folder.resolve()
    for kind_folder in (real, *real.parents[:-1]):
        inner = real.relative_to(kind_folder)
        if rows := _recorded(kind_folder.parent, kind_folder.name):
            names = {(inner / path.relative_to(folder)).as_posix() for path in pictures}
            results = [result for source, result in rows if source.target in names]
            if unfinished := sum(not result.recipe for result in results):
                raise UserError(
                    f"{folder}: {unfinished:,} of these pictures are out of date, as their photo "
                    "has changed or a run did not finish. Run `connnet predict` again with "
                    f"--save {kind_folder.name}"
                )
            refuse_mixed_models({result.model for result in results}, folder)
            return


def refuse_mixed_models(models: set[str], source: Path) -> None:
    if len(models) > 1:
        raise UserError(
            f"{source} mixes the results of {' and '.join(sorted(models))}. "
            "Predict all of the photos with one of them"
        )


def refuse_changed_photos(folder: Path, images: Path) -> None:
    """Refuse photos under `images` that are not those whose instances `folder` holds."""
    changed = [
        images / source.name
        for source, result in _recorded(folder, "instances")
        if result.recipe and source.digest and source.digest != digest_of(images / source.name)
    ]
    advice = "Predict them again with --overwrite"
    refuse_if_any(changed, f"photos have changed since {folder} got their labels. {advice}")


def _recorded(folder: Path, kind: str) -> list[tuple[Source, Result]]:
    is_recorded = kind in OUTPUTS and (folder / RECORD_FILE).is_file()
    return list(Ledger(folder).of_kind(kind)) if is_recorded else []


def _source(row: tuple[Any, ...]) -> Source:
    return Source(row[0], os.fsdecode(row[1]), os.fsdecode(row[2]), *row[3:])
