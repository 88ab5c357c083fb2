"""A hash of the source that a file's kernels can be compiled from, in whichever package it lies."""

import ast
import functools
import hashlib
import importlib.util
import sys
from collections.abc import Iterator
from pathlib import Path

_TRUNDLE = Path(__file__).parents[1]


def digest(path: Path) -> str:
    """Of `path` and all that it imports outside functions, directly or not."""
    files, total = [path] if path.is_file() else [], hashlib.sha256()
    listed, package = set(files), _installed_package(path)
    for file in files:
        # Another library is too large to follow, and is changed only by installing it again.
        if _installed_package(file) not in (None, _TRUNDLE, package):
            total.update(str(file.stat().st_mtime_ns).encode())
            continue
        total.update(source := file.read_bytes())
        files += (new := [other for other in _imports(file, source) if other not in listed])
        listed.update(new)
    return total.hexdigest()[:16]


@functools.cache
def _installed_package(file: Path) -> Path | None:
    return next((part for part in (file, *file.parents) if part.parent.name.endswith("-packages")), None)


@functools.cache
def _imports(path: Path, source: bytes) -> list[Path]:
    found: list[Path] = []
    for node in _import_statements(ast.parse(source)):
        if isinstance(node, ast.Import):  # `import a.b` gives the names of `a` too.
            dotted = [alias.name.split(".") for alias in node.names]
            found += [place for parts in dotted for end in range(len(parts)) for place in _places(*parts[: end + 1])]
            continue
        parts = node.module.split(".") if node.module else []
        for place in [path.parents[node.level - 1].joinpath(*parts)] if node.level else _places(*parts):
            found += [place, *(place / alias.name for alias in node.names)]
    files = (file for place in found for file in (place.with_name(f"{place.name}.py"), place / "__init__.py"))
    return [file for file in dict.fromkeys(files) if file.is_file()]


def _import_statements(parent: ast.AST) -> Iterator[ast.Import | ast.ImportFrom]:
    for node in ast.iter_child_nodes(parent):
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield node
        elif not isinstance(node, ast.FunctionDef | ast.expr):
            for_types = isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING")
            yield from () if for_types else _import_statements(node)


def _places(top: str, *rest: str) -> list[Path]:
    """Where a module may lie, as paths without a suffix. Nothing is imported."""
    try:
        spec = None if top in sys.stdlib_module_names else importlib.util.find_spec(top)
    except ValueError:  # It was made in memory, as `__main__` can be.
        return []
    if spec and spec.submodule_search_locations:
        return [Path(root, *rest) for root in spec.submodule_search_locations]
    return [Path(spec.origin).with_suffix("")] if spec and spec.origin else []
