"""A program gives the same result however it was saved."""

import numpy as np
import pytest
from command import output_of

PROGRAMS = {
    "hlo": """HloModule NAME, buffer_donor={(0, {})}
NAME_sum { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) } // NAME
ENTRY main {
  %NAME = f32[2,3] parameter(0), metadata={op_name="NAME" source_file="/NAME/a.py"}
  zero = f32[] constant(0)
  ROOT sums = f32[2] reduce(%NAME, zero), dimensions={1}, to_apply=NAME_sum
}
""",
    "mlir": """// NAME
module @"NAME" {
  func.func @main(%NAME: tensor<2x3xf32> loc("/NAME/a.py":1:2)) -> tensor<2xf32> {
    %sums = call @NAME(%NAME) : (tensor<2x3xf32>) -> tensor<2xf32>
    return %sums : tensor<2xf32>
  }
  func.func private @NAME(%x: tensor<2x3xf32>) -> tensor<2xf32> {
    %zero = stablehlo.constant dense<0.0> : tensor<f32>
    %sums = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [1]
        : (tensor<2x3xf32>, tensor<f32>) -> tensor<2xf32>
    return %sums : tensor<2xf32>
  }
}
""",
}
CHANGES = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "mark": lambda text: "\ufeff" + text,
    "tabs": lambda text: text.replace(" ", "\t"),
    "unended": str.rstrip,
    "names": lambda text: text.replace("NAME", "größe_重み"),
}


@pytest.mark.parametrize("kind", PROGRAMS)
@pytest.mark.parametrize("changes", [*([name] for name in CHANGES), list(CHANGES)], ids="-".join)
def test_the_result_is_the_same(tmp_path, kind, changes):
    folder, text = tmp_path / "données 重み", PROGRAMS[kind]
    for change in changes:
        text = CHANGES[change](text)
    folder.mkdir()
    (folder / "é").write_bytes(text.encode())
    np.save(folder / "ü.npy", np.asfortranarray(np.arange(6, dtype=np.float32).reshape(2, 3)))
    output_of("run", folder / "é", "--input", folder / "ü.npy", "--output", folder)
    assert np.load(folder / "0.npy").tolist() == [3, 12]
