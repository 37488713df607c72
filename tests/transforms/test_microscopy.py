import numpy as np

from sawtk.randomness import SampleRNG
from sawtk.transforms.microscopy import STAIN_MATRIX


def test_dihedral_gives_the_eight_symmetries(apply_transform, make_noise):
    image = make_noise(1, 6, 6)
    results = apply_transform(image.repeat(100, 1, 1, 1), type="RandomDihedral").numpy()
    expected = {np.rot90(image[0].numpy()[::step], count).tobytes() for step in (1, -1) for count in range(4)}
    assert {result.tobytes() for result in results} == expected


def test_stain_jitter_matches_the_formula(apply_transform, make_noise):
    images = make_noise(1)
    rng = SampleRNG(0, np.arange(1))
    noise = np.concatenate([rng.uniform(-0.2, 0.2) for _ in range(6)])
    concentrations = -np.log(images.numpy() / 255) @ np.linalg.inv(STAIN_MATRIX) * (1 + noise[:3]) + noise[3:]
    expected = np.minimum(255 * np.exp(-concentrations @ STAIN_MATRIX), 255)
    np.testing.assert_allclose(apply_transform(images, type="StainJitter", sigma=0.2), expected, atol=0.51)
