"""From a model to a certified result. Outer loops are Python; inner ones are in `kernels`."""
