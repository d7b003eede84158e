"""Other solvers' interfaces over fastdp's methods; see docs/drop-in.md.

The adapters are `mdptoolbox`, `hiive`, `quantecon` and `bettermdptools`.
"""
