"""The dataset, backbone, configs and assertions that the tests share."""

from toy.assertions import assert_same_run, read_run_state
from toy.configs import (
    ADAPTER_NAMES,
    ALGORITHM_NAMES,
    ALL_METHOD_OVERRIDES,
    BALANCER_NAMES,
    BASE_CONFIG,
    get_adapter_overrides,
    get_balancer_overrides,
    list_builtin_entries,
    make_config,
    write_config_file,
)
from toy.entries import CLASS_COLORS, SignalHook, Toy, make_images, write_images
from toy.runs import (
    ROOT,
    build_encoder,
    build_runner,
    build_runner_and_batch,
    make_environment,
    run_subprocess,
    train_and_collect,
    train_until_signal,
)
