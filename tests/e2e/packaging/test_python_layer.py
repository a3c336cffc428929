"""The Python layer agrees with the C headers, and its packages keep to their layers."""

import json
import os
import re
import sys
from pathlib import Path

from support import ROOT, call, python, trainguard

# Binding a function also shows that the library exports it.
DUMP = """
    import json, struct
    from trainguard._core import ffi
    assert all(getattr(ffi, name) for name in ffi.FUNCTIONS)
    numbers = {name: value for name, value in vars(ffi).items() if name.startswith("TG_")}
    numbers.update({f"sizeof({name})": struct.calcsize(form) for name, form in ffi.STRUCTURES.items()})
    print(json.dumps({"functions": ffi.FUNCTIONS, "numbers": numbers}))
"""


def table():
    done = trainguard("run", "--", *python(DUMP))
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def type_in_table(declaration):
    if "*" in declaration:
        return "text" if re.match(r"(const )?char \*", declaration) else "pointer"
    return declaration.split()[0].removesuffix("_t")


def signatures_in_headers():
    text = " ".join(word for path in (ROOT / "src" / "job").rglob("*.h") for word in path.read_text().split())
    found = {}
    for result, name, parameters in re.findall(r"TG_EXPORT ([^;(]*?)(\w+)\(([^;]*)\);", text):
        types = [type_in_table(each.strip()) for each in parameters.split(",") if each != "void"]
        found[name] = f"{type_in_table(result)}({', '.join(types)})"
    return found


def test_each_function_has_the_signature_of_its_header():
    functions, declared = table()["functions"], signatures_in_headers()
    ours = {
        name: text.removeprefix("blocking ").replace("object", "pointer") for name, text in functions.items()
    }
    assert ours == {name: declared.get(name) for name in ours}


def test_each_number_is_that_of_its_header():
    numbers = table()["numbers"]
    defines = re.compile(rf"(enum {{[^}}]*|#define )\b({'|'.join(filter(str.isupper, numbers))})\b")
    headers = [path for path in sorted((ROOT / "src").rglob("*.h")) if defines.search(path.read_text())]
    lines = [f'#include "{path}"' for path in headers]
    lines += [f'_Static_assert({name} == {value}, "{name}");' for name, value in numbers.items()]
    Path("numbers.c").write_text("\n".join(lines))
    done = call(os.environ.get("CC", "cc"), "-fsyntax-only", "-I", ROOT / "src", "numbers.c", check=False)
    assert done.returncode == 0, done.stderr


def test_the_table_has_just_what_the_layer_uses():
    text = " ".join(path.read_text() for path in (ROOT / "python").rglob("*.py"))
    found = table()
    listed = {*found["functions"], *(name for name in found["numbers"] if name.startswith("TG_"))}
    assert set(re.findall(r"\bffi\.((?:tg|TG)_\w+)", text)) == listed


def check_imports(files):
    for name, text in files.items():
        Path("trainguard", name).parent.mkdir(parents=True, exist_ok=True)
        Path("trainguard", name).write_text(text)
    done = call(sys.executable, ROOT / "scripts" / "check_imports.py", ".", check=False)
    assert done.returncode == bool(done.stderr)
    return done.stderr


def test_the_check_of_imports_finds_a_circle_through_a_function():
    files = {"_core/__init__.py": "", "_core/a.py": "from trainguard._core import b", "_core/b.py": ""}
    assert check_imports(files) == ""
    assert "in a circle" in check_imports({"_core/b.py": "def late():\n    from .a import name"})


def test_the_check_of_imports_finds_an_import_from_above_and_a_package_without_a_layer():
    faults = check_imports({"_core/a.py": "import trainguard._loop.b", "_loop/b.py": "", "_new/c.py": ""})
    assert "_core may not import trainguard._loop.b" in faults
    assert "_new has no row" in faults
