"""The exceptions and warnings that fastdp raises."""


class ModelError(ValueError):
    """The input does not describe a Markov decision process."""


class UnboundedError(ModelError):
    """At γ = 1, the total reward of some loop grows or swings for ever."""


class ConvergenceWarning(RuntimeWarning):
    """A run ended short of `tol`, and not by a stopping rule that the caller chose."""
