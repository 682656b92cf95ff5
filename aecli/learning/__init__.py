"""Training, scoring and applying models. This package works on arrays, and opens no input file.

targets      turns a label or column into classes or a number; `classes` orders the classes
tasks/       classification and regression, each with its calibration, scores and verdicts
splits       which hits train, and which are held out
inputs       which features a model may use, and their scaling; `families` picks the default ones
selection/   the feature selectors
models/      the kinds of model, which `aecli.settings.commands.MODELS` lists
training     fits a model and its `baselines` to the training hits
predictor    applies a model; `familiarity` and `applicability` decide when it abstains
evaluation/  scores a model on hits that did not train it
clustering   groups hits that have no labels
"""
