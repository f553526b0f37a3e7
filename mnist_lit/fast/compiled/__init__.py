"""The step of a dense network, as machine code.

`trace` records what the layers and the optimizer compute, `plan` turns that into calls of a few
`kernels`, and `machine` compiles them with Numba, keeps them on disk and runs them on the cores.
"""
