def count_black_pixels(images):
    return (images[..., 0] == 0).sum((1, 2))


def test_cutout_with_a_fixed_size_fills_a_square_clipped_at_the_border(apply_transform, make_noise):
    areas = count_black_pixels(apply_transform(make_noise(300, 32, 32), type="Cutout", size=0.5, fill=(0, 0, 0)))
    assert 8 * 8 <= areas.min() < areas.max() == 16 * 16


def test_cutout_with_a_size_interval_samples_every_side(apply_transform, make_noise):
    areas = count_black_pixels(apply_transform(make_noise(300, 32, 32), type="Cutout", size=(0, 0.5), fill=(0, 0, 0)))
    assert {side * side for side in range(16)} <= set(areas.tolist())
