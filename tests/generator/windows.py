"""Windows, for reduce-window, select-and-scatter and convolution."""

from dataclasses import dataclass


@dataclass
class Window:
    """Along one dimension."""

    size: int = 1
    stride: int = 1
    low: int = 0
    high: int = 0
    base_dilation: int = 1
    dilation: int = 1
    is_reversed: bool = False

    def positions(self, extent):
        padded = self.low + extent + max(extent - 1, 0) * (self.base_dilation - 1) + self.high
        return max((padded - (self.size - 1) * self.dilation - 1) // self.stride + 1, 0)

    def reads_padding(self):
        return self.low > 0 or self.high > 0 or self.base_dilation > 1


def some_window(c, extent, is_plain=False):
    """A plain window has no dilations, and never lies wholly in the padding."""
    choice = c.random.choice
    window = Window(size=choice([1, 2, 2, 3, 3, 3, 4, 5, 7]), stride=choice([1, 1, 1, 2, 2, 3]))
    if c.chance(0.2):
        window.stride = window.size
    if c.chance(0.6):
        window.low, window.high = c.random.randrange(window.size), c.random.randrange(window.size)
    if not is_plain and c.chance(0.35):
        window.base_dilation, window.dilation = choice([1, 1, 2, 3]), choice([1, 1, 2, 3])
        window.low, window.high = choice([window.low, -1, 4]), choice([window.high, -1, 3])
    is_valid = extent + min(window.low, 0) + min(window.high, 0) >= 0
    return window if is_valid and (window.positions(extent) or c.chance(c.program.empty_share)) else Window()


def window_sizes(windows, extents):
    return [window.positions(extent) for window, extent in zip(windows, extents, strict=True)]


def window_text(windows):
    fields = {
        "size": [window.size for window in windows],
        "stride": [window.stride for window in windows],
        "pad": [f"{window.low}_{window.high}" for window in windows],
        "lhs_dilate": [window.base_dilation for window in windows],
        "rhs_dilate": [window.dilation for window in windows],
        "rhs_reversal": [int(window.is_reversed) for window in windows],
    }
    return (
        "{" + " ".join(f"{key}={'x'.join(map(str, items))}" for key, items in fields.items() if items) + "}"
    )
