"""A model in a temporary folder, which lasts as long as the object does and travels inside its pickle."""

from typing import Any

from streamhier.api.model import Model, train
from streamhier_store.scratch import Scratch


class TemporaryModel(Model):
    def __init__(self, folder: Scratch, encoder: Any) -> None:
        super().__init__(folder.path, encoder=encoder)
        self._folder = folder  # Last, so that the model's files are closed first: Windows cannot delete open ones.

    @classmethod
    def trained(cls, source: Any, **options: Any) -> "TemporaryModel":
        folder = Scratch()
        try:
            train(source, folder.path, **options)
        except BaseException:
            folder.remove()  # The traceback would keep it for as long as anyone keeps the error.
            raise
        return cls(folder, options.get("encoder"))

    def __reduce__(self) -> tuple[Any, ...]:
        files = [path for path in sorted(self.path.rglob("*")) if path.is_file()]
        return _unpacked, ({path.relative_to(self.path).as_posix(): path.read_bytes() for path in files}, self._encoder)


def _unpacked(files: dict[str, bytes], encoder: Any = None) -> TemporaryModel:
    folder = Scratch()
    for name, content in files.items():
        (folder.path / name).parent.mkdir(parents=True, exist_ok=True)
        (folder.path / name).write_bytes(content)
    return TemporaryModel(folder, encoder)
