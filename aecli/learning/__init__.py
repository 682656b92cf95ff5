"""From labelled hits to models, their scores and their verdicts. Arrays in, arrays out.

targets      a label or column as classes or as a number; `classes` orders the classes
tasks/       what differs between the two: outputs, calibration, scores and verdicts
splits       which hits train, and which are held out
inputs       which features a model may use, and their scaling; `families` picks the default ones
selection/   the feature selectors
models/      the kinds of model, which `aecli.settings.models` lists
training     from a recipe and its training hits to a model, with its `baselines`
predictor    a model applied to batches of hits; `familiarity` and `applicability` make it abstain
evaluation/  a model scored on hits that did not train it
clustering   groups of hits without labels
"""
