"""The commands that go from hits to located events and their moment tensors."""
