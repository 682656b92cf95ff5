"""aeon's MiniRocket on the windows in one .npz file. It runs in an environment of its own."""

import sys

import numpy as np
from aeon.classification.convolution_based import MiniRocketClassifier

if __name__ == "__main__":
    given = np.load(sys.argv[1])
    model = MiniRocketClassifier(class_weight="balanced", random_state=0, n_jobs=2)
    np.save(sys.argv[2], model.fit(given["train"], given["y"]).predict(given["test"]))
