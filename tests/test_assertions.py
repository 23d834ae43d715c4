"""`fusee check` on files that state their own results."""

import subprocess

import pytest
from command import FUSEE


def case(name, assertion):
    return f"""func.func @{name}() {{
      %x = stablehlo.constant dense<[1.0, 2.0, 0x7FC00000]> : tensor<3xf32>
      %y = stablehlo.add %x, %x : tensor<3xf32>
      %near = stablehlo.constant dense<[2.0, 4.000001, 0x7FC00000]> : tensor<3xf32>
      {assertion}
      func.return
    }}\n"""


def outcome(tmp_path, text, target="cpu"):
    (tmp_path / "a.mlir").write_bytes(text.encode())
    done = subprocess.run(
        [FUSEE, "check", "--target", target, tmp_path / "a.mlir"], capture_output=True, text=True
    )
    assert done.stdout.splitlines()[-1] == ("0 passed, 1 failed" if done.returncode else "1 passed, 0 failed")
    return done.stderr


TYPES = "tensor<3xf32>, tensor<3xf32>"
RIGHT = "check.expect_eq_const %y, dense<[2.0, 4.0, 0x7FC00000]> : tensor<3xf32>"
WRONG = "check.expect_eq %y, %near : tensor<3xf32>"


@pytest.mark.parametrize("target", ["cpu", "cuda-sim", "reference"])
@pytest.mark.parametrize(
    ("assertion", "holds"),
    [
        (RIGHT, True),
        (WRONG, False),
        ("check.expect_almost_eq %y, %near : tensor<3xf32>", True),
        ("check.expect_almost_eq %y, %near, tolerance = 1.0e-7 : tensor<3xf32>", False),
        ("check.expect_almost_eq_const %y, dense<[2.0, 4.0, 0.0]> : tensor<3xf32>", False),
        (f"check.expect_close %y, %near, max_ulp_difference = 2 : {TYPES}", True),
        (f"check.expect_close %y, %near, max_ulp_difference = 1 : {TYPES}", False),
        (
            f"stablehlo.custom_call @check.expect_close(%y, %near) : ({TYPES}) -> ()",
            True,
        ),
        (
            f"stablehlo.custom_call @check.expect_eq(%y, %y) {{has_side_effect = true}} : ({TYPES}) -> ()",
            True,
        ),
    ],
)
def test_each_assertion(tmp_path, assertion, holds, target):
    cause = outcome(tmp_path, case("main", assertion), target)
    assert cause == "" if holds else "a.mlir:5:7: check.expect_" in cause and " fails: element " in cause


@pytest.mark.parametrize("divider", ["", "// -----\n", "// -----\r\n"])
def test_every_test_in_a_file_runs(tmp_path, divider):
    assert outcome(tmp_path, divider.join(case(name, RIGHT) for name in "abc")) == ""
    cause = outcome(tmp_path, divider.join([case("a", RIGHT), case("b", RIGHT), case("c", WRONG)]))
    assert f"a.mlir:{21 if divider else 19}:7: check.expect_eq fails: element 1 of f32[3] is 4," in cause
