"""Counter-based random numbers: each value is a function of a seed and a position, not of earlier calls.

Checkpoints therefore hold no generator state, and the data do not depend on how a batch is
divided among processes or on how many steps are augmented at once.
"""

import hashlib

import numpy as np

_GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)  # SplitMix64's increment.


def derive_seed(*keys: int | str) -> int:
    """Return a 63-bit hash of `keys`. Changing a key changes the results of seeded runs."""
    digest = hashlib.blake2b("/".join(map(str, keys)).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little") >> 1


def _mix_bits(x: np.ndarray) -> np.ndarray:
    """Apply SplitMix64's output function (Steele, Lea and Flood, 2014)."""
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


class SampleRNG:
    """One independent random sequence per image. Each method returns a NumPy array `[N]` with one value per image.

    Args:
        seed: Identifies the use of the numbers, such as one view in one run. See `derive_seed`.
        positions: Integers `[N]` that identify the images. An image's sequence depends only on `seed`
            and its position.
    """

    def __init__(self, seed: int, positions: np.ndarray) -> None:
        self._state = _mix_bits(np.uint64(seed) + np.asarray(positions).astype(np.uint64) * _GOLDEN_GAMMA)

    def bits(self) -> np.ndarray:
        """Return uniform uint64 values, for example to seed one generator per image."""
        self._state = self._state + _GOLDEN_GAMMA
        return _mix_bits(self._state)

    def uniform(self, low: float = 0.0, high: float = 1.0) -> np.ndarray:
        """Return uniform floats in [low, high)."""
        return low + (high - low) * ((self.bits() >> np.uint64(11)) * 2.0**-53)

    def integers(self, count: int) -> np.ndarray:
        """Return uniform integers in [0, count)."""
        return self.uniform(0, count).astype(np.int64)
