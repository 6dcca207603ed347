import ast
import importlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import streamhier
from streamhier.core.kernels import precompiling
from streamhier.core.kernels.cache import sources

PACKAGE = Path(streamhier.__file__).parent


def test_a_kernel_is_compiled_again_if_and_only_if_one_of_its_sources_changes_or_its_file_is_damaged(tmp_path):
    files = {
        "streamhier_deep.py": "STEP = 1\n",
        "streamhier_middle.py": "from streamhier_deep import (\n    STEP,\n)\n",
        "streamhier_apart.py": "",
        "streamhier_top.py": "from streamhier.core.kernels.compiling import kernel\n"
        "from streamhier_middle import STEP\n"
        "@kernel\ndef step(x):\n    return x + STEP\n",
    }
    for name, source in files.items():
        (tmp_path / name).write_text(source)

    def run():
        code = "import streamhier_apart; from streamhier_top import step; print(step(10), len(step.stats.cache_hits))"
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        command = [sys.executable, "-B", "-c", code]
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, check=True).stdout.split()

    assert run() == [b"11", b"0"]
    (tmp_path / "streamhier_apart.py").write_text("CHANGED = True\n")
    assert run() == [b"11", b"1"]
    (tmp_path / "streamhier_deep.py").write_text("STEP = 2\n")
    assert run() == [b"12", b"0"]
    (stored,) = tmp_path.glob("cache/*/*")
    for damaged in (b"", stored.read_bytes()[:-1]):
        stored.write_bytes(damaged)
        assert run() == [b"12", b"0"]
    assert run() == [b"12", b"1"]
    # Permissions do not bind every user, but any attempt to write would change the folder's time.
    stored.parent.chmod(0o555)
    os.utime(stored.parent, ns=(10**9, 10**9))
    assert run() == [b"12", b"1"] and stored.parent.stat().st_mtime_ns == 10**9
    stored.parent.chmod(0o755)


def test_with_the_compiler_switched_off_a_command_says_why_it_cannot_run(stock):
    command = [sys.executable, "-m", "streamhier", "predict", "-", "--model", stock.path]
    done = subprocess.run(command, input=b"a\n", env=os.environ | {"NUMBA_DISABLE_JIT": "1"}, capture_output=True)
    assert done.returncode == 2
    assert b"NUMBA_DISABLE_JIT is set" in done.stderr


def parsed_imports(node):
    """Those that can give a module a global."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        assert not node.level
        yield from (node.module, *(f"{node.module}.{alias.name}" for alias in node.names))
    elif not isinstance(node, ast.FunctionDef) and getattr(getattr(node, "test", None), "id", "") != "TYPE_CHECKING":
        for child in ast.iter_child_nodes(node):
            yield from parsed_imports(child)


def test_the_quick_search_finds_every_import_that_a_parser_does():
    found = set()
    for path in PACKAGE.rglob("*.py"):
        if b"from streamhier.core.kernels.compiling import" in path.read_bytes():
            module = ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
            found.update(sources(importlib.import_module(module).__name__))
    assert "streamhier.core.kernels.lanes" in found
    assert "streamhier.cli.main" not in found
    for module in found:
        names = parsed_imports(ast.parse(Path(sys.modules[module].__file__).read_bytes()))
        assert {name for name in names if name.startswith("streamhier") and name in sys.modules} <= {*sources(module)}


def test_the_list_of_kernels_names_their_types():
    for signatures in json.loads(precompiling.LISTING.read_bytes()).values():
        for signature in signatures:
            assert [precompiling.spelled(precompiling.parsed(kind)) for kind in signature] == signature


def test_a_missing_kernel_has_the_listed_ones_compiled_by_other_processes(tmp_path):
    copy = shutil.copytree(PACKAGE, tmp_path / "streamhier", ignore=shutil.ignore_patterns("__pycache__"))
    listed = json.loads(precompiling.LISTING.read_bytes())
    names = [f"streamhier.corpus.records:{name}" for name in ("find_starts", "gather")]
    (copy / precompiling.LISTING.relative_to(PACKAGE)).write_text(json.dumps({name: listed[name] for name in names}))
    code = """
import numpy as np
from streamhier.core.kernels import compiling
from streamhier.core.kernels import precompiling
from streamhier.corpus.records import find_starts, gather
precompiling.enable("2GB", 2)
data = np.ones(3, np.uint32)
print(len(gather(data, find_starts(data))), compiling.has_compiled())
"""
    paths = os.pathsep.join([str(tmp_path), str(PACKAGE.parent / "store")])
    environment = os.environ | {"PYTHONPATH": paths, "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.stdout.split() == ["3", "False"], done.stderr
