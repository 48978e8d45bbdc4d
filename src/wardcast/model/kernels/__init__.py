"""Fused CPU kernels, each with its backward pass. The tests hold a plain reference for every one."""
