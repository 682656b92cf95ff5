#!/bin/sh
# How the simulated files beside this script were made, at schema 1. They are never made again:
# a later schema gets a folder of its own.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
cd "$(mktemp -d)"
aecli simulate . --specimens 2 --hits 25
for file in recordings/*; do
    name=$(basename "$file" .flac)
    aecli acquire "$file" -o "raw/$name.h5"
    aecli detect-hits "raw/$name.h5" -o hits.h5 --config aecli.toml
    aecli label hits.h5 -o "hits/$name.h5" --manifest manifest.csv
    aecli extract "hits/$name.h5" -o "features/$name.h5"
done
small="--target material --fold-networks 1 --whole-networks 1"
aecli select features/* -o selection.h5 --target material --keep 5
aecli train-svm features/* -o svm.h5 --selection selection.h5
aecli train-mlp features/* -o mlp.h5 $small --hidden-width 8
aecli train-cnn hits/* -o cnn.h5 $small --widths 4,4 --lstm-width 4
aecli evaluate svm.h5 features/* -o evaluation.h5
cp raw/sim_hard_1.h5 recording.h5
cp hits/sim_hard_1.h5 hits.h5
cp features/sim_hard_1.h5 features.h5
aecli predict svm.h5 features.h5 -o svm-predictions.h5
aecli predict mlp.h5 features.h5 -o mlp-predictions.h5
aecli predict cnn.h5 hits.h5 -o cnn-predictions.h5
cp ./*.h5 "$here"
