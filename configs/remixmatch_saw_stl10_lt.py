_base_ = ["remixmatch_stl10_lt.py", "_base_/methods/saw_paper.py"]

# The authors disable distribution alignment with SAW.
model = dict(align=False)
