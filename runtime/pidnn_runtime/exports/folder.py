"""Writing an export's folder without losing anything that a person wrote there."""

import hashlib
from pathlib import Path

from pidnn_kernel.errors import InputError
from pidnn_kernel.files.disk import check_writable, read_bytes, write_file
from pidnn_runtime.exports.design import Files

MANIFEST = "pidnn.sha256"


def write_folder(files: Files, folder: Path) -> tuple[Path, ...]:
    """Replace only what an earlier export left, unchanged. The manifest, as `sha256sum` writes it, tells."""
    contents = {name: _encoded(content) for name, content in files.items()}
    manifest = folder / MANIFEST
    check_writable(manifest)
    lines = read_bytes(manifest).decode(errors="replace").splitlines() if manifest.exists() else []
    digests = {line[66:]: line[:64] for line in lines}
    for name, content in contents.items():
        path = folder / name
        check_writable(path)
        if path.exists() and _digest(read_bytes(path)) not in (digests.get(name), _digest(content)):
            raise InputError(
                f"{path}: it was edited, or no export wrote it, so nothing was written. "
                "Move or delete it, or export to another folder."
            )
    for name, content in contents.items():
        write_file(folder / name, content)
        digests[name] = _digest(content)
    write_file(manifest, "".join(f"{digest}  {name}\n" for name, digest in sorted(digests.items())))
    return (*(folder / name for name in sorted(contents)), manifest)


def write_scratch(files: Files, folder: Path) -> None:
    """Sources for a build in a temporary folder."""
    for name, content in files.items():
        (folder / name).write_bytes(_encoded(content))


def _encoded(content: str | bytes) -> bytes:
    return content.encode() if isinstance(content, str) else content


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
