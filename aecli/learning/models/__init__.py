"""The kinds of model. `interface` says what each module provides."""
