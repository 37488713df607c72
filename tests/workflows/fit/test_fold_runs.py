import timm
import torch
import toy

from sawtk.workflows.fit.budget import TimeBudget
from sawtk.workflows.fit.fold_runs import FoldTrainer


def test_fold_is_cached_until_the_weights_file_changes(tmp_path):
    backbone = dict(_delete_=True, type="TimmBackbone", name="wrn_28_1", weights=tmp_path / "weights.pth")
    overrides = {"model.backbone": backbone, "train_cfg": dict(max_epochs=1, iters_per_epoch=1)}
    cached_fold_counts = []
    for weights_seed in (1, 1, 2):
        torch.manual_seed(weights_seed)
        torch.save(timm.create_model("wrn_28_1").state_dict(), backbone["weights"])
        runner = toy.build_runner(tmp_path / "run", overrides)
        trainer = FoldTrainer(runner.device_config, tmp_path / "folds", TimeBudget(60, 0, tmp_path / "plan.json"))
        trainer.predict_fold(runner.config, runner.source, runner.source.splits)
        cached_fold_counts.append(len(list(trainer.cache_directory.glob("*.json"))))
    assert cached_fold_counts == [1, 1, 2]
