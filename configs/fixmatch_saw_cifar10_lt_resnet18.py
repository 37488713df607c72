# fixmatch_saw_cifar10_lt on timm's ResNet-18, with a stem for 32 px images.
_base_ = "fixmatch_saw_cifar10_lt.py"

model = dict(backbone=dict(name="resnet18", small_stem=True))
