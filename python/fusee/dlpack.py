"""Makes `from_dlpack(copy=True)` work. jaxlib asks for that copy in a way that it refuses to any plugin."""

from typing import Any

import jax
from jax._src.lib import _jax

from fusee import is_fusee


def allow_copies() -> None:
    stock = _jax.dlpack_managed_tensor_to_buffer

    def import_tensor(tensor: Any, device: Any, stream: Any, copy: bool | None = None, *rest: Any) -> Any:
        if copy and is_fusee(device.client):
            return jax.device_put(stock(tensor, device, stream, None, *rest), device, may_alias=False)
        return stock(tensor, device, stream, copy, *rest)

    _jax.dlpack_managed_tensor_to_buffer = import_tensor
