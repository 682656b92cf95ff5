"""The parts of `monitor`: its source, the steps it stands for, its outputs and its status."""
