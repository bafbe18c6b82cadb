"""Writing files so that a failure leaves the earlier file whole, and telling which code wrote them."""

import hashlib
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path beside `path`, which takes its place once the block ends without error."""
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.with_name(f".{uuid.uuid4().hex[:8]}-{target.name}")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def source_digest(*patterns: str) -> str:
    """A hash of the package's modules that match these globs, less editors' hidden lock files."""
    found = (path for pattern in patterns for path in sorted(Path(__file__).parents[1].glob(f"{pattern}.py")))
    return hashlib.sha256(b"".join(path.read_bytes() for path in found if path.name[0] != ".")).hexdigest()
