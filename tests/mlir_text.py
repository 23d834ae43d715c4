"""Runs MLIR text through the command."""

import re
import shutil

import numpy as np
from command import output_of


def type_of(array):
    name = {"bool": "i1", "complex64": "complex<f32>", "complex128": "complex<f64>"}.get(array.dtype.name)
    name = name or re.sub("(?<=f|i)(loat|nt)", "", array.dtype.name)
    name = re.sub("_(.*)", lambda match: match[1].upper(), name)
    return f"tensor<{''.join(f'{size}x' for size in array.shape)}{name}>"


def run(folder, text, *inputs, target="cpu"):
    (folder / "program.mlir").write_bytes(text.encode() if isinstance(text, str) else text)
    options = ["--target", target, "--output", folder / "results"]
    for number, array in enumerate(inputs):
        is_foreign = array.dtype.type.__module__ != "numpy"
        np.save(folder / f"{number}.npy", array.view(f"V{array.itemsize}") if is_foreign else array)
        options += ["--input", folder / f"{number}.npy"]
    shutil.rmtree(folder / "results", ignore_errors=True)
    output_of("run", folder / "program.mlir", *options)
    return [np.load(path) for path in sorted((folder / "results").iterdir(), key=lambda path: int(path.stem))]


def apply(folder, op, *operands, attributes="", like=None, target="cpu"):
    """The op's result, whose type is that of `like`, or else of the first operand."""
    like = operands[0] if like is None else like
    types = [type_of(operand) for operand in operands]
    names = [f"%{number}" for number in range(len(operands))]
    parameters = ", ".join(map(": ".join, zip(names, types, strict=True)))
    text = f"""func.func @main({parameters}) -> {type_of(like)} {{
      %result = "{op}"({", ".join(names)}) {{{attributes}}} : ({", ".join(types)}) -> {type_of(like)}
      return %result : {type_of(like)}
    }}"""
    return run(folder, text, *(operand.copy() for operand in operands), target=target)[0].view(like.dtype)
