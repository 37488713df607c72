_base_ = ["fixmatch_stl10_lt.py", "_base_/methods/saw_paper.py"]

# On STL-10 the authors also multiply the weak view's probabilities by the weights.
model = dict(weigh_pseudo_labels=True)
