"""The parts of `monitor`: its source, the steps that it runs, its outputs and its status."""
