"""Seeded changes to a project's code, data and configuration."""

from __future__ import annotations

import ast
import contextlib
import dataclasses
import random
from collections.abc import Iterator
from pathlib import Path

_SWAPS = {
    ast.Add: ast.Sub,
    ast.Sub: ast.Add,
    ast.Mult: ast.Add,
    ast.And: ast.Or,
    ast.Or: ast.And,
    ast.Eq: ast.NotEq,
    ast.NotEq: ast.Eq,
    ast.Lt: ast.GtE,
    ast.Gt: ast.LtE,
    ast.LtE: ast.Gt,
    ast.GtE: ast.Lt,
    ast.Is: ast.IsNot,
    ast.IsNot: ast.Is,
    ast.In: ast.NotIn,
    ast.NotIn: ast.In,
}
_REMOVABLE = (ast.Expr, ast.Assign, ast.AugAssign, ast.Return, ast.Raise, ast.ImportFrom)
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_SETTINGS = ("filterwarnings = error", "xfail_strict = true", "python_functions = test_a*")
_VARIABLES = ({"TZ": "JST-9"}, {"PYTHONOPTIMIZE": "2"}, {"LC_ALL": "POSIX"}, {"COLUMNS": "20"})


@dataclasses.dataclass(frozen=True)
class Mutation:
    """``kind`` is function, import, data or configuration. Without ``content``, the file goes."""

    kind: str
    description: str
    file: Path | None = None
    content: bytes | None = None
    variables: dict[str, str] = dataclasses.field(default_factory=dict)

    @contextlib.contextmanager
    def applied(self) -> Iterator[None]:
        former = self.file.read_bytes() if self.file and self.file.exists() else None
        self._put(self.content)
        try:
            yield
        finally:
            self._put(former)

    def _put(self, content: bytes | None) -> None:
        if self.file is None:
            return
        self.file.unlink(missing_ok=True)
        if content is not None:
            self.file.write_bytes(content)
        # Two versions can have the same size and second, which is all that Python compares.
        for cached in self.file.parent.glob(f"__pycache__/{self.file.stem}.*"):
            cached.unlink()


def _replacement(node: ast.AST) -> str | None:
    match node:
        case ast.Constant(value=bool() as value):
            return repr(not value)
        case ast.Constant(value=int() | float() as value):
            return repr(value + 1)
        case ast.Constant(value=str() as value) if "\n" not in value:
            return repr(f"X{value}")
        case ast.Compare(ops=[operator]) if type(operator) in _SWAPS:
            changed = ast.Compare(node.left, [_SWAPS[type(operator)]()], node.comparators)
        case ast.BinOp(op=operator) if type(operator) in _SWAPS:
            changed = ast.BinOp(node.left, _SWAPS[type(operator)](), node.right)
        case ast.BoolOp(op=operator):
            changed = ast.BoolOp(_SWAPS[type(operator)](), node.values)
        case _:
            return "pass" if isinstance(node, _REMOVABLE) and not _is_docstring(node) else None
    return f"({ast.unparse(changed)})"


def _is_docstring(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _sites(tree: ast.AST, in_function: bool = False) -> Iterator[tuple[ast.AST, bool]]:
    for node in ast.iter_child_nodes(tree):
        is_inside = in_function or (isinstance(tree, _FUNCTIONS) and node in tree.body)
        if not isinstance(node, ast.JoinedStr):
            if _replacement(node):
                yield node, is_inside
            yield from _sites(node, is_inside)


class Mutator:
    """Draws from the files below ``folders``. Three in four changes to code are outside tests."""

    def __init__(self, project: Path, folders: list[str], seed: int) -> None:
        self._project, self._random = project, random.Random(seed)
        found = (file for folder in folders for file in (project / folder).rglob("*"))
        files = sorted(file for file in found if file.is_file() and "__pycache__" not in file.parts)
        self._data = [file for file in files if file.suffix not in (".py", ".pyi", ".so", ".typed")]
        self._contents = {file: file.read_bytes() for file in self._data}
        self._sites: dict[tuple[bool, bool], list[tuple[Path, ast.AST]]] = {}
        for file in (file for file in files if file.suffix == ".py"):
            is_test = "tests" in file.relative_to(project).parts
            for node, is_inside in _sites(ast.parse(file.read_bytes())):
                self._sites.setdefault((is_test, is_inside), []).append((file, node))

    def restore_data(self) -> None:
        """Mutated code can overwrite a data file, which would change all later runs."""
        for file, content in self._contents.items():
            if not file.exists() or file.read_bytes() != content:
                file.write_bytes(content)

    def any(self) -> Mutation:
        kind = self._random.choices(["function", "import", "data", "setting"], [65, 22, 10, 3])[0]
        if kind == "setting":
            return self._setting()
        if kind == "data" and self._data:
            return self._of_data()
        return self.of_code(is_test=self._random.random() < 0.25, in_function=kind != "import")

    def of_code(self, is_test: bool, in_function: bool) -> Mutation:
        file, node = self._random.choice(self._sites[is_test, in_function])
        lines, text = file.read_bytes().splitlines(keepends=True), _replacement(node)
        before = b"".join(lines[: node.lineno - 1]) + lines[node.lineno - 1][: node.col_offset]
        after = lines[node.end_lineno - 1][node.end_col_offset :] + b"".join(
            lines[node.end_lineno :]
        )
        description = f"{file.relative_to(self._project)}:{node.lineno} to {text[:60]}"
        kind = "function" if in_function else "import"
        return Mutation(kind, description, file, before + text.encode() + after)

    def _of_data(self) -> Mutation:
        file = self._random.choice(self._data)
        action, file, content = self._random.choice(
            [
                ("changed", file, b"X" + file.read_bytes()),
                ("emptied", file, b""),
                ("removed", file, None),
                ("added", file.with_stem("new"), b"X"),
            ]
        )
        return Mutation("data", f"{file.relative_to(self._project)} {action}", file, content)

    def _setting(self) -> Mutation:
        choice = self._random.choice([*_SETTINGS, *_VARIABLES])
        if isinstance(choice, dict):
            return Mutation("configuration", str(choice), variables=choice)
        file = self._project / "pytest.ini"
        return Mutation("configuration", choice, file, f"[pytest]\n{choice}\n".encode())
