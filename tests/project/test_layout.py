"""The rules of the layout: where code runs, what may import what, and who takes a session."""

import graphlib
import re

import pytest
import tomllib

from harness import ROOT

MANIFESTS = [
    path
    for top in ["kernel", "cluster"]
    for path in sorted((ROOT / top).rglob("Cargo.toml"))
    if "kit" not in path.parts
]
CRATES = {tomllib.loads(path.read_text())["package"]["name"]: path.parent for path in MANIFESTS}


def code_of(path):
    """Without comments, and without the unit tests at the end."""
    return re.sub(r"//.*", "", path.read_text().split("#[cfg(test)]\nmod tests {")[0])


def heads(tree):
    """The first name of each path in `a::b` or `{a::b, c::{d, e}}`."""
    if not tree.startswith("{"):
        return re.findall(r"^\w+", tree)
    depth, level = 0, ""
    for letter in tree:
        depth += (letter == "{") - (letter == "}")
        if depth == 0:
            break
        level += letter if depth == 1 else ""
    return re.findall(r"[{,]\s*(\w+)", level)


def imports(crate):
    """For each top-level module, the others that it names, directly or through a re-export."""
    source = crate / "src"
    root = "".join(code_of(path) for path in source.glob("*.rs") if path.stem in ("lib", "main"))
    graph = {name: set() for name in re.findall(r"(?<!test\)\]\n)^(?:pub )?mod (\w+);", root, re.M)}
    homes = {name: name for name in graph}
    for module, items in re.findall(r"\buse (\w+)::([^;]*);", root):
        homes |= {item: module for item in re.findall(r"\w+", items) if module in graph}
    homes |= {name: name for name in graph}
    for path in source.rglob("*.rs"):
        module, *below = path.relative_to(source).with_suffix("").parts
        if module in graph and path.stem != "tests":
            code = code_of(path)
            starts = r"\b(?:crate|super)::" if below in ([], ["mod"]) else r"\bcrate::"
            named = {it for found in re.finditer(starts, code) for it in heads(code[found.end() :])}
            graph[module] |= {homes[name] for name in named & set(homes)} - {module}
    return graph


@pytest.mark.parametrize("name", CRATES)
def test_no_modules_import_each_other(name):
    graphlib.TopologicalSorter(imports(CRATES[name])).prepare()


def dependencies(name):
    return set(
        tomllib.loads((CRATES[name] / "Cargo.toml").read_text()).get("dependencies", {})
    ) & set(CRATES)


def place(name):
    top, part = CRATES[name].relative_to(ROOT).parts[:2]
    return part if top == "cluster" else top


def test_no_crates_import_each_other():
    graph = {name: dependencies(name) for name in CRATES}
    assert "haloscope-job" in graph["haloscope-session"]
    graphlib.TopologicalSorter(graph).prepare()


@pytest.mark.parametrize("name", CRATES)
def test_a_crate_uses_only_its_own_place_and_what_is_shared(name):
    assert {place(other) for other in dependencies(name)} <= {place(name), "shared"}


def test_only_magics_and_the_sessions_own_code_take_a_session():
    sources = [path for crate in CRATES.values() for path in crate.rglob("*.rs")]
    takers = [
        path for path in sources if re.search(r"&(mut )?Session\b|impl Session\b", code_of(path))
    ]
    homes = {
        "/".join(path.relative_to(ROOT).parts[:4]) for path in takers if "hipcc" not in path.parts
    }
    assert homes == {"kernel/session/src/magics", "kernel/session/src/session"}
