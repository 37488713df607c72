"""A custom transform. Put this file beside your config, and add this line to the config:

custom_imports = dict(imports=["my_transform"])

Any pipeline can then contain `dict(type="RandomGrey", prob=0.2)`.
"""

from sawtk.registry import TRANSFORMS
from sawtk.transforms import per_image


@TRANSFORMS.register_module(name="RandomGrey")
@per_image
def apply_random_grayscale(image, rng, prob=0.2):
    """Convert `image`, a uint8 RGB array [H, W, 3], to grayscale with the probability `prob`.

    All random numbers must come from `rng`, so that a run is reproducible and resumes exactly.
    """
    if rng.random() < prob:
        image[:] = (image @ [0.299, 0.587, 0.114]).round()[..., None]
    return image
