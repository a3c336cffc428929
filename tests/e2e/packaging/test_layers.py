"""The check of layers finds what it is there to find."""

import runpy

from support import ROOT

CHECK = runpy.run_path(str(ROOT / "scripts" / "check_layers.py"))


def test_only_an_include_from_a_lower_layer_passes(tmp_path):
    includes = {"low": ["low", "left"], "left": ["low", "right"], "right": ["low"], "stray": []}
    for folder, others in includes.items():
        (tmp_path / "src" / folder).mkdir(parents=True)
        (tmp_path / "src" / folder / "a.c").write_text("".join(f'#include "{each}/a.h"\n' for each in others))
    assert list(CHECK["find_wrong_includes"](tmp_path / "src", ["low", "left right"])) == [
        "src/left/a.c includes right/a.h, but right/ is not below left/",
        "src/low/a.c includes left/a.h, but left/ is not below low/",
        "src/stray/ is in no layer",
    ]


def test_a_circle_is_found_through_any_number_of_files():
    uses = {"a": {"b": ["f"], "c": ["g"]}, "b": {"c": ["g"]}}
    assert not list(CHECK["find_circles"](uses))
    [circle] = CHECK["find_circles"]({"a": {"b": ["f"]}, "b": {"c": ["g"]}, "c": {"a": ["h"]}})
    assert sorted(circle.splitlines()[1:]) == ["  a uses b: f", "  b uses c: g", "  c uses a: h"]
