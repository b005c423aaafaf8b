"""Prints, as JSON, what the classes of the official Python SDK say about each token.

Reads their source instead of importing them, which would take ten times as long.
"""

import ast
import importlib.util
import json
import re
from pathlib import Path


def properties(cls: ast.ClassDef) -> dict[str, str]:
    """The wire name of each property, by its Python name."""
    found = {}
    for method in (node for node in cls.body if isinstance(node, ast.FunctionDef)):
        for decorator in map(ast.unparse, method.decorator_list):
            if getter := re.fullmatch(r"pulumi\.getter(?:\(name='(.*)'\))?", decorator):
                found[method.name] = getter[1] or method.name
    return found


def arguments(cls: ast.ClassDef) -> dict[str, list[str]]:
    names = properties(cls)
    init = next(node.args for node in cls.body if isinstance(node, ast.FunctionDef) and node.name == "__init__")
    required = [names[arg.arg] for arg, default in zip(init.kwonlyargs, init.kw_defaults, strict=True) if not default]
    return {"inputs": sorted(names.values()), "required": required}


def classes(file: Path) -> dict[str, ast.ClassDef]:
    body = ast.parse(file.read_text()).body if file.exists() else []
    return {node.name: node for node in body if isinstance(node, ast.ClassDef)}


def resource(file: Path, name: str) -> dict[str, list[str]]:
    found = classes(file)
    return {
        **arguments(found.get(f"{name}InitArgs") or found[f"{name}Args"]),
        "outputs": sorted(properties(found[name]).values()),
        "aliases": re.findall(r'Alias\(type_="([^"]+)"', file.read_text()),
    }


def main() -> None:
    spec = importlib.util.find_spec("pulumi_kubernetes")
    assert spec and spec.origin
    root = Path(spec.origin).parent
    modules = json.loads(Path(spec.origin).read_text().split('resource_modules="""')[1].split('"""')[0])
    resources, types = {}, {}
    modules.append({"mod": "index", "fqn": "pulumi_kubernetes", "classes": {}})
    for module in modules:
        folder = root.joinpath(*module["fqn"].split(".")[1:])
        for token, name in module["classes"].items():
            resources[token] = resource(folder / f"{name}.py", name)
        for name, cls in classes(folder / "_inputs.py").items():
            if name.endswith("Args"):
                types[f"kubernetes:{module['mod']}:{name.removesuffix('Args')}"] = arguments(cls)
    provider = resource(root / "provider.py", "Provider")
    print(json.dumps({"resources": resources, "types": types, "provider": provider}))


main()
