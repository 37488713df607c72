_base_ = [
    "_base_/datasets/stl10_lt.py",
    "_base_/models/remixmatch.py",
    "_base_/schedules/adam_250k.py",
    "_base_/default_runtime.py",
]

# On STL-10, the authors' ReMixMatch augments the labeled images strongly and excludes them from the pool.
data = dict(pool_includes_labeled=False)
model = dict(labeled_view="strong")
