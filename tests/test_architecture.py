"""The import rules of docs/architecture.md, including function-level and type-only imports."""

import ast
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

from eigendoubt import pipeline

SOURCE_DIRECTORY = Path(__file__).parents[1] / "src"
# A module may import from its own layer and from earlier ones. `settings` redacts with `utils`.
LAYERS = (
    "errors limits utils settings schema measures text models checking answers decision pipeline "
    "files evaluation keywords client jobs service cli __main__"
).split()
PATHS = {
    ".".join(path.relative_to(SOURCE_DIRECTORY).with_suffix("").parts).removesuffix(
        ".__init__"
    ): path
    for path in SOURCE_DIRECTORY.glob("eigendoubt/**/*.py")
}


def list_imports(module):
    """Yield the module and the name of each import in `module`."""
    path = PATHS[module]
    package = module if path.name == "__init__.py" else module.rpartition(".")[0]
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from ((alias.name, None) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                submodule = f"{source}.{alias.name}"
                yield (submodule, None) if submodule in PATHS else (source, alias.name)


IMPORTS = [(module, *item) for module in PATHS for item in list_imports(module)]
INTERNAL_IMPORTS = [item for item in IMPORTS if item[1] in PATHS]


def get_layer(module):
    """Return the layer's index. The root package exports the public names, so it comes last."""
    return LAYERS.index(module.split(".")[1]) if "." in module else len(LAYERS)


def test_no_module_imports_from_a_later_layer():
    assert {(a, b) for a, b, _ in INTERNAL_IMPORTS if get_layer(b) > get_layer(a)} == set()


def test_there_is_no_import_cycle():
    sorter = TopologicalSorter(dict.fromkeys(PATHS, ()))
    for module, source, _ in INTERNAL_IMPORTS:
        sorter.add(module, source)
    assert set(sorter.static_order()) == set(PATHS)  # A cycle raises CycleError, which lists it.


def test_other_packages_import_only_the_public_names_of_the_pipeline():
    layer = get_layer(pipeline.__name__)
    private_imports = [
        (module, source, name)
        for module, source, name in INTERNAL_IMPORTS
        if get_layer(source) == layer != get_layer(module)
        and not (source == pipeline.__name__ and name in pipeline.__all__)
    ]
    assert private_imports == []


def test_only_the_local_models_import_torch():
    modules = {module for module, source, _ in IMPORTS if source.split(".")[0] == "torch"}
    assert modules
    assert {name for name in modules if not name.startswith("eigendoubt.models.local")} == set()
